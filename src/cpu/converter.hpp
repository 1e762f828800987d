// repack() and quantize() on the CPU.
#pragma once

#include <memory>

#include "core/conversion.hpp"
#include "core/family.hpp"
#include "cpu/kernel_set.hpp"

namespace gemmsmith::detail::cpu {

std::unique_ptr<Kernel> make_converter(const Conversion& conversion, const LineKernels& lines);

}  // namespace gemmsmith::detail::cpu
