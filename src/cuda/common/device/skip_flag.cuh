// A flag on the device, by which one kernel decides whether later ones run, with no synchronising.
//
// Each block of the raising kernel writes a byte of its own, raised or not, so nothing has to clear the flag.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

/// Every thread of a grid of at most skip_flag_bytes blocks must call it, once.
inline void write_skip_flag(unsigned char* bytes, bool raises) {
  const bool is_raised = __syncthreads_or(static_cast<int>(raises)) != 0;
  for (unsigned index = blockIdx.x + threadIdx.x * gridDim.x; index < skip_flag_bytes; index += blockDim.x * gridDim.x)
    bytes[index] = is_raised ? 1 : 0;
}

/// Every lane of the warp must call it, after wait_for_prior_grids().
inline bool is_skipped(const SkipFlagArgument& flag) {
  static_assert(skip_flag_bytes == 2 * 32 * sizeof(uint4));
  if (flag.bytes == nullptr) return false;
  const uint4 first = __ldcg(static_cast<const uint4*>(flag.bytes) + threadIdx.x % 32);
  const uint4 second = __ldcg(static_cast<const uint4*>(flag.bytes) + threadIdx.x % 32 + 32);
  const unsigned bits = first.x | first.y | first.z | first.w | second.x | second.y | second.z | second.w;
  return __any_sync(~0U, bits != 0) ? flag.skips_if_raised : !flag.skips_if_raised;
}

}  // namespace gemmsmith::detail::cuda
