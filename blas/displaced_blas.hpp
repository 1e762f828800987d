// The thread limits that a program sets for the BLAS in front of which this one stands.
#pragma once

namespace gemmsmith::blas {

/// The least of the counts in the variables of OpenBLAS, MKL and BLIS, and of those that such libraries in the process
/// report now, which is where threadpoolctl sets its limits. INT_MAX if there is none, or GEMMSMITH_NUM_THREADS is set.
int displaced_thread_limit() noexcept;

}  // namespace gemmsmith::blas
