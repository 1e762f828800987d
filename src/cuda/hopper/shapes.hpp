// Fits a variant of the Hopper kernel to a task, and to the shared memory.
#pragma once

#include <optional>

#include "cuda/hopper/variants.hpp"
#include "cuda/runtime/hardware.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// With as many stages as the shared memory holds, and store buffers in what is left. Nothing if the variant does not
/// suit the task.
std::optional<Shape> make_shape(const Task& task, MainLoop main_loop, const Variant& variant, const Hardware& hardware);

}  // namespace gemmsmith::detail::cuda::hopper
