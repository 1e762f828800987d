// Programmatic dependent launch: a kernel sets itself up while the one before it in the stream ends.
#pragma once

namespace gemmsmith::detail::cuda {

/// Returns when all earlier work in the stream is complete and visible.
inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The next kernel may start setting up once a thread of every block has called this, or the block has ended.
inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace gemmsmith::detail::cuda
