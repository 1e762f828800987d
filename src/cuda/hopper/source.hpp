#pragma once

#include "core/task.hpp"
#include "cuda/compiler.hpp"
#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// The variant of the Hopper kernel for a product's types and a shape.
KernelSource source_for(const Task& task, const Settings& settings);

}  // namespace gemmsmith::detail::cuda::hopper
