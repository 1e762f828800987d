// route() and combine() on the device.
#pragma once

#include <memory>

#include "backend/family.hpp"
#include "opencl/runtime/context.hpp"
#include "problem/routing.hpp"

namespace gemmsmith::detail::opencl {

std::unique_ptr<Kernel> make_router(Context& context, const Routing& routing);
std::unique_ptr<Kernel> make_combiner(Context& context, const Combination& combination);

}  // namespace gemmsmith::detail::opencl
