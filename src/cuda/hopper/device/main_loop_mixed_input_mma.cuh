// The main loop for packed integer weights and few columns. With mma.sync a fragment's registers are free at once, so
// half as many warps again fit on a multiprocessor to hide the latency of decoding.
#pragma once

#include "cuda/common/device/mma.cuh"
#include "cuda/hopper/device/packed_weights.cuh"

namespace gemmsmith::detail::cuda::hopper {

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  constexpr int b_tile_bytes = shape.b().bytes();
  constexpr int pair_bytes = 64;  // Of a column of B, for two fragments.
  clear(accumulators);
  if (assignment.tile.first_k_tile == assignment.tile.last_k_tile) return all_issued();
  Decoder decoder = decoder_for(assignment);
  decoder.start();
  const unsigned own_place = swizzled<k_tile_bytes>(threadIdx.x % 8 * k_tile_bytes + threadIdx.x / 8 % 4 * 16);

  Barrier previous{};
#pragma unroll 1
  for (unsigned k_tile = assignment.tile.first_k_tile; k_tile < assignment.tile.last_k_tile;
       ++k_tile, pipeline.advance()) {
    decoder.advance();
    pipeline.wait_until_full();
    const Weights weights(pipeline, assignment);
    if (k_tile != assignment.tile.first_k_tile) release(previous);
#pragma unroll
    for (int pair = 0; pair < Decoder::fragments_per_k_tile / 2; ++pair) {
      unsigned a[2][4];
      weights.decode(a[0], decoder, 2 * pair);
      weights.decode(a[1], decoder, 2 * pair + 1);
      const unsigned place = pipeline.b_tile() + pair / 2 * b_tile_bytes + (own_place ^ (pair % 2U * pair_bytes));
#pragma unroll
      for (int block = 0; block < variant::tile_n / 8; ++block) {
        unsigned b[4];
        load_matrices(b, place + block * 8 * k_tile_bytes);
        multiply_halves<variant::b_type>(accumulators + 4 * block, a[0], b);
        multiply_halves<variant::b_type>(accumulators + 4 * block, a[1], b + 2);
      }
    }
    previous = pipeline.empty();
  }
  all_issued();
  if constexpr (reduced_parts > 1) return;  // Nothing is loaded after this tile.
  fence_for_tma();
  __syncwarp();
  release(previous);
}

}  // namespace gemmsmith::detail::cuda::hopper
