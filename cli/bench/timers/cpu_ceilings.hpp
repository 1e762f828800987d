// Measures what one CPU core can do at best.
#pragma once

namespace gemmsmith::cli {

/// f32 operations a second, in a loop of the widest fused multiply-adds.
double measure_core_operations();

/// Bytes a second that `threads` threads together read from main memory.
double measure_memory_bandwidth(int threads);

}  // namespace gemmsmith::cli
