// What the C and C++ forms of matmul share.
#pragma once

#include "gemmsmith/matmul.hpp"

namespace gemmsmith::detail {

/// Takes the problem's alignments from the addresses, plans, finds a workspace unless the operands bring one, and runs.
void plan_and_run(const Device& device, Problem problem, Operands operands, PlanOptions options,
                  const Allocator& allocator, const Stream& stream);

}  // namespace gemmsmith::detail
