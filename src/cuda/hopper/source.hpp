#pragma once

#include "cuda/hopper/settings.hpp"
#include "cuda/runtime/compiler.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// The variant of the Hopper kernel for a product's types and a shape.
KernelSource source_for(const Task& task, const Settings& settings);

}  // namespace gemmsmith::detail::cuda::hopper
