// Quantisers that work from registers, at the speed of memory. They take aligned f16, bf16 or f32 to FP8 or s8,
// without zero points.
#pragma once

#include <optional>

#include "cuda/runtime/gpu.hpp"
#include "problem/conversion.hpp"

namespace gemmsmith::detail::cuda {

/// For groups that one block's registers hold, if the result lies as the source does. Nothing if the kernel does not
/// take the conversion.
std::optional<KernelSource> team_quantizer_source(const Conversion& conversion);
void quantize_by_teams(const Function& function, const Conversion& conversion, void* stream);

/// For groups of 1x128, 128x1 and 128x128, in either layout. `second` may be null.
std::optional<KernelSource> tile_quantizer_source(const Conversion& first, const Conversion* second);
void quantize_tiles(const Function& function, const Conversion& first, const Conversion* second, void* stream);

/// For one scale over one matrix. It reads the matrix twice unless one cluster's registers hold it.
std::optional<KernelSource> matrix_quantizer_source(const Conversion& conversion);
void quantize_matrix(const Function& function, const Conversion& conversion, const Hardware& hardware,
                     CounterPool& counters, void* stream);

}  // namespace gemmsmith::detail::cuda
