#pragma once

#include "core/task.hpp"
#include "cuda/compiler.hpp"
#include "cuda/kernels/hopper/shape.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// The variant of the Hopper kernel for a product's types and a shape.
KernelSource source_for(const Geometry& geometry, const Shape& shape);

}  // namespace gemmsmith::detail::cuda::hopper
