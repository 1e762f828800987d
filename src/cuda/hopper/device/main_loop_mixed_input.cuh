// The main loop for packed integer weights. Each half of a step is widened while the half before it is multiplied.
#pragma once

#include "cuda/hopper/device/packed_weights.cuh"

namespace gemmsmith::detail::cuda::hopper {

template <class Callback>
void multiply(Sums& sums, Ring& ring, const Assignment& assignment, Callback all_issued) {
  constexpr int b_tile_bytes = shape.b().bytes();
  const unsigned first_step = assignment.first_step;
  const unsigned last_step = assignment.last_step;
  clear(sums);
  if (first_step == last_step) return all_issued();
  Decoder decoder = decoder_for(assignment);
  decoder.start();

  unsigned fragments[Decoder::fragments_per_step][4];
  Barrier previous{};
#pragma unroll 1
  for (unsigned step = first_step; step < last_step; ++step, ring.advance()) {
    decoder.advance();
    ring.wait_until_full();
    const Weights weights(ring, assignment);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      wait_for_groups<1>();  // This half's registers are free again.
      if (half == 1 && step != first_step) release(previous);
#pragma unroll
      for (int fragment = 4 * half; fragment < 4 * half + 4; ++fragment) {
        weights.decode(fragments[fragment], decoder, fragment);
        pin(fragments[fragment]);
      }
      const Descriptor<true> b(ring.b_tile() + half * b_tile_bytes);
      begin_group();
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) WGMMA(sums, 0, fragments[4 * half + quarter], b.at(0, quarter), 1);
      commit_group();
    }
    previous = ring.empty();
  }
  all_issued();
  wait_for_groups<0>();
  pin(sums);
  release(previous);
}

}  // namespace gemmsmith::detail::cuda::hopper
