// Programmatic dependent launch: a kernel sets itself up while the one before it in the stream ends.
#pragma once

namespace gemmsmith::detail::cuda {

/// Returns when all earlier work in the stream is complete and visible.
inline void wait_for_prior_grids() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The next kernel may start setting up once a thread of every block has called this, or the block has ended.
inline void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Must come before a kernel's first access to global memory other than a prefetch, and may be repeated.
inline void take_turn() {
  wait_for_prior_grids();
  launch_dependents();
}

}  // namespace gemmsmith::detail::cuda
