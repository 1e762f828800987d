// repack() and quantize() on a GPU.
#pragma once

#include <memory>

#include "backend/family.hpp"
#include "cuda/runtime/gpu.hpp"
#include "problem/conversion.hpp"

namespace gemmsmith::detail::cuda {

KernelSource converter_source(const Conversion& conversion);
std::unique_ptr<Kernel> make_converter(Gpu& gpu, const Conversion& conversion);

}  // namespace gemmsmith::detail::cuda
