// With interleaved weights, a lane's neighbouring accumulators are the gate and the value of one column. The epilogue
// wants the gates of a block of rows and then its values, each arranged as a product of their own would have them.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Every lane must call it.
inline void separate_gates(Accumulators& accumulators) {
  constexpr int per_half = variant::tile_n / 2;
  // Of eight columns, a lane has q and q + 4, where q is its place among four neighbours. It needs 2q and 2q + 1.
  const unsigned place = lane() % 4;
  const unsigned source = lane() / 4 * 4 + place % 2 * 2 + place / 2;
  Accumulators separate;
#pragma unroll
  for (int first = 0; first < row_blocks * 2 * per_half; first += 8) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const Accumulator low = accumulators[first + part];
      const Accumulator high = accumulators[first + 4 + part];
      const Accumulator one = from_lane(place % 2 == 0 ? low : high, source);
      const Accumulator other = from_lane(place % 2 == 0 ? high : low, source ^ 1U);
      const int index = (first / (2 * per_half) * 2 + part % 2) * per_half + first % (2 * per_half) / 2 + part / 2 * 2;
      separate[index] = place < 2 ? one : other;
      separate[index + 1] = place < 2 ? other : one;
    }
  }
#pragma unroll
  for (int index = 0; index < row_blocks * 2 * per_half; ++index) accumulators[index] = separate[index];
}

}  // namespace gemmsmith::detail::cuda::hopper
