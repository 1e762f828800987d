// Sums a long k in chunks. That keeps the rounding error of floats small, and lets s32 microkernels serve s64 sums.
#pragma once

#include "cpu/packed/blocked_product.hpp"

namespace gemmsmith::detail::cpu {

bool is_summed_in_chunks(const Microkernel& kernel, const BlockedOperands& operands, std::int64_t depth);

/// As multiply_blocked(). The chunks depend on the region's depth alone.
void multiply_in_chunks(const Blocking& blocking, const ElementwiseKernels& elementwise,
                        const BlockedOperands& operands, const Region& region, std::byte* scratch);

}  // namespace gemmsmith::detail::cpu
