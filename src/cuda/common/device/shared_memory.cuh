// Instructions address shared memory by 32-bit offsets.
#pragma once

namespace gemmsmith::detail::cuda {

inline unsigned shared_address(const void* pointer) { return static_cast<unsigned>(__cvta_generic_to_shared(pointer)); }

/// The same place in the shared memory of another block of the cluster. From sm_90 on.
inline unsigned in_block(unsigned block, unsigned address) {
  unsigned twin = 0;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(twin) : "r"(address), "r"(block));
  return twin;
}

}  // namespace gemmsmith::detail::cuda
