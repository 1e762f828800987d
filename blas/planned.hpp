// Products that go through the planner, and so may be threaded, tuned and recorded.
#pragma once

#include "blas/gemm_call.hpp"

namespace gemmsmith::blas {

/// Returns false, with C untouched, if the plan refuses the operands or lacks memory.
bool try_planned(const GemmCall& call) noexcept;

}  // namespace gemmsmith::blas
