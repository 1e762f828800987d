// Prefetches to L2. That is where all writes meet, so they are harmless to data that is still to be written.
#pragma once

#include "cuda/common/device/lead.hpp"

namespace gemmsmith::detail::cuda {

/// Both are multiples of 16. From sm_90 on.
inline void prefetch_bytes(const void* source, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes) : "memory");
}

/// Call it before take_turn().
inline void prefetch_lead([[maybe_unused]] const Lead& lead) {
#if __CUDA_ARCH__ >= 900
  if (blockIdx.x >= lead.blocks || threadIdx.x != 0) return;
#pragma unroll
  for (const auto& [start, bytes, piece_bytes] : lead.inputs) {
    if (const unsigned first = blockIdx.x * piece_bytes; first < bytes)
      prefetch_bytes(static_cast<const char*>(start) + first, static_cast<int>(min(piece_bytes, bytes - first)));
  }
#endif
}

}  // namespace gemmsmith::detail::cuda
