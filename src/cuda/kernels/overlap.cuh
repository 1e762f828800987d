// Programmatic dependent launch: a kernel sets itself up while the one before it in the stream ends.
#pragma once

namespace gemmsmith::detail::cuda {

/// Returns when all earlier work in the stream is complete and visible. The next kernel may then start setting up.
inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace gemmsmith::detail::cuda
