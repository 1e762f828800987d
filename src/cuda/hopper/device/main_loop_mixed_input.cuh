// The main loop for packed integer weights. Each half of a k-tile is widened while the half before it is multiplied.
#pragma once

#include "cuda/hopper/device/packed_weights.cuh"

namespace gemmsmith::detail::cuda::hopper {

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  constexpr int b_tile_bytes = shape.b().bytes();
  const unsigned first_k_tile = assignment.tile.first_k_tile;
  const unsigned last_k_tile = assignment.tile.last_k_tile;
  clear(accumulators);
  if (first_k_tile == last_k_tile) return all_issued();
  Decoder decoder = decoder_for(assignment);
  decoder.start();

  unsigned fragments[Decoder::fragments_per_k_tile][4];
  Barrier previous{};
#pragma unroll 1
  for (unsigned k_tile = first_k_tile; k_tile < last_k_tile; ++k_tile, pipeline.advance()) {
    decoder.advance();
    pipeline.wait_until_full();
    const Weights weights(pipeline, assignment);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      wait_for_groups<1>();  // This half's registers are free again.
      if (half == 1 && k_tile != first_k_tile) release(previous);
#pragma unroll
      for (int fragment = 4 * half; fragment < 4 * half + 4; ++fragment) {
        weights.decode(fragments[fragment], decoder, fragment);
        fence_operands(fragments[fragment]);
      }
      const Descriptor<true> b(pipeline.b_tile() + half * b_tile_bytes);
      begin_group();
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter)
        WGMMA(accumulators, 0, fragments[4 * half + quarter], b.at(0, quarter), 1);
      commit_group();
    }
    previous = pipeline.empty();
  }
  all_issued();
  wait_for_groups<0>();
  fence_operands(accumulators);
  release(previous);
}

}  // namespace gemmsmith::detail::cuda::hopper
