// The main loop for narrow weights and few columns. With mma.sync a fragment's registers are free at once, so half as
// many warps again fit on a multiprocessor to hide the latency of decoding.
#pragma once

#include "cuda/hopper/device/weights.cuh"

namespace gemmsmith::detail::cuda::hopper {

template <class Callback>
void multiply_weights(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, bool are_constant,
                      Callback begin) {
  clear(accumulators);
  if (assignment.tile.k_tiles() == 0) return begin();
  auto blocks = start_weights(assignment, are_constant);
  begin();

  Barrier previous{};
  for_each_k_tile(assignment.tile, [&](bool is_first) {
    blocks.for_each([](auto& weights, int /*block*/) { weights.advance(); });
    pipeline.wait_until_full();
    blocks.for_each(
        [&](auto& weights, int block) { weights.load(pipeline.a_tile() + weights_offset(assignment, block)); });
    if (!is_first) release(previous);
    Accumulators of_group = {};
#pragma unroll
    for (int pair = 0; pair < fragments_per_k_tile / 2; ++pair) {
      unsigned a[wgmma_blocks][2][4];
      blocks.for_each([&](const auto& weights, int block) {
        weights.decode(a[block][0], 2 * pair);
        weights.decode(a[block][1], 2 * pair + 1);
      });
#pragma unroll
      for (int eight = 0; eight < variant::tile_n / 8; ++eight) {
        unsigned b[4];
        decltype(blocks)::Weights::load_activations(b, pipeline.b_tile() + eight * 8 * k_tile_bytes, pair);
#pragma unroll
        for (int turn = 0; turn < 2 * wgmma_blocks; ++turn) {
          const int block = turn / 2;
          const int fragment = 2 * pair + turn % 2;
          const int first = block * accumulators_per_wgmma + 4 * eight;
          multiply_halves<variant::b_type>((Decoder::leaves_scales ? of_group : accumulators) + first,
                                           a[block][turn % 2], b + turn % 2 * 2);
          if (!Decoder::leaves_scales || (fragment + 1) % Decoder::fragments_per_group != 0) continue;
#pragma unroll
          for (int index = first; index < first + 4; ++index) {
            const float scale = blocks[block].scale_of_group(index / 2 % 2, fragment);
            accumulators[index] = multiply_add(of_group[index], scale, accumulators[index]);
            of_group[index] = 0;
          }
        }
      }
    }
    previous = pipeline.empty();
    pipeline.advance();
  });
  blocks.finish(accumulators);
  if constexpr (reduced_parts > 1) return;  // Nothing is loaded after this tile.
  fence_for_tma();
  __syncwarp();
  release(previous);
}

}  // namespace gemmsmith::detail::cuda::hopper
