// Quantisers that work from registers, at the speed of memory. They take aligned f16, bf16 or f32 to FP8 or s8,
// without zero points.
#pragma once

#include <optional>

#include "cuda/runtime/gpu.hpp"
#include "problem/conversion.hpp"

namespace gemmsmith::detail::cuda {

/// For groups that are parts of the source's contiguous lines. Nothing if the kernel does not take the conversion.
/// The variant depends on neither the number of lines nor the batch.
std::optional<KernelSource> row_quantizer_source(const Conversion& conversion);
void quantize_rows(const Function& function, const Conversion& conversion, void* stream);

/// For groups of 1x128, 128x1 and 128x128, in either layout. `second` may be null.
std::optional<KernelSource> tile_quantizer_source(const Conversion& first, const Conversion* second);
void quantize_tiles(const Function& function, const Conversion& first, const Conversion* second, void* stream);

/// For one scale over one matrix. It reads the matrix twice. `counters` may be null, which is slow.
std::optional<KernelSource> matrix_quantizer_source(const Conversion& conversion);
void quantize_matrix(const Function& function, const Conversion& conversion, unsigned* counters, int multiprocessors,
                     void* stream);

}  // namespace gemmsmith::detail::cuda
