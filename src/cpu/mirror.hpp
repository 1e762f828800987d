// Completes a D of which one triangle has been computed.
#pragma once

#include "cpu/epilogue/tile_epilogue.hpp"

namespace gemmsmith::detail::cpu {

/// Copies the task's triangle of each matrix, transposed, over the other one.
void mirror_triangle(const KernelContext& context, const Geometry& geometry, const Arguments& arguments, int threads);

}  // namespace gemmsmith::detail::cpu
