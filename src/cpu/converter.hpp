// repack() and quantize() on the CPU.
#pragma once

#include <memory>

#include "backend/family.hpp"
#include "cpu/kernel_set.hpp"
#include "problem/conversion.hpp"

namespace gemmsmith::detail::cpu {

std::unique_ptr<Kernel> make_converter(const Conversion& conversion, const ElementwiseKernels& elementwise);

/// For the adapter of output scales. It does not allocate.
void quantize_output(Conversion conversion, const ElementwiseKernels& elementwise);

}  // namespace gemmsmith::detail::cpu
