// Measures what one CPU core can do at best.
#pragma once

#include "gemmsmith/layout.hpp"

namespace gemmsmith::cli {

/// f32 operations a second, in a loop of the widest fused multiply-adds.
double measure_core_operations();

/// The rate of this CPU's fastest exact instructions for these types, over that for f32.
double peak_over_f32(DType a, DType b);

/// Bytes a second that `threads` threads together read from main memory.
double measure_memory_bandwidth(int threads);

}  // namespace gemmsmith::cli
