// The GPU's route() and combine().
#pragma once

#include <memory>

#include "backend/family.hpp"
#include "cuda/runtime/gpu.hpp"
#include "problem/routing.hpp"

namespace gemmsmith::detail::cuda {

KernelSource router_source(const Routing& routing);
std::unique_ptr<Kernel> make_router(Gpu& gpu, const Routing& routing);

KernelSource combiner_source(const Combination& combination);
std::unique_ptr<Kernel> make_combiner(Gpu& gpu, const Combination& combination);

}  // namespace gemmsmith::detail::cuda
