// repack() and quantize() on a GPU.
#pragma once

#include <memory>

#include "backend/staging_adapter.hpp"
#include "cuda/runtime/gpu.hpp"
#include "problem/conversion.hpp"

namespace gemmsmith::detail::cuda {

KernelSource converter_source(const Conversion& conversion);
std::unique_ptr<Kernel> make_converter(Gpu& gpu, const Conversion& conversion);
/// For the adapter that writes output scales.
Quantizer load_quantizer(Gpu& gpu, Conversion planned);
/// Null unless one kernel can do both.
std::unique_ptr<Kernel> make_double_converter(Gpu& gpu, const Conversion& first, const Conversion& second);

}  // namespace gemmsmith::detail::cuda
