// route() and combine() on the CPU.
#pragma once

#include <memory>

#include "backend/family.hpp"
#include "cpu/kernel_set.hpp"
#include "problem/routing.hpp"

namespace gemmsmith::detail::cpu {

std::unique_ptr<Kernel> make_router(const Routing& routing);
std::unique_ptr<Kernel> make_combiner(const Combination& combination, const ElementwiseKernels& elementwise);

}  // namespace gemmsmith::detail::cpu
