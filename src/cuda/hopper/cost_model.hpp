#pragma once

#include "core/task.hpp"
#include "cuda/gpu.hpp"
#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// The time of one launch among others in a stream, with its operands not in L2.
double estimate_seconds(const Hardware& hardware, const Geometry& geometry, const Shape& shape,
                        const Schedule& schedule);

}  // namespace gemmsmith::detail::cuda::hopper
