// The last resort, which needs no memory at all.
#pragma once

#include "blas/gemm_call.hpp"

namespace gemmsmith::blas {

/// One matrix, summed in double precision.
void multiply_in_plain_loops(const GemmCall& call) noexcept;

}  // namespace gemmsmith::blas
