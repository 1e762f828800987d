// The main loop for narrow weights and few columns. With mma.sync a fragment's registers are free at once, so half as
// many warps again fit on a multiprocessor to hide the latency of decoding.
#pragma once

#include "cuda/hopper/device/weights.cuh"

namespace gemmsmith::detail::cuda::hopper {

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  clear(accumulators);
  if (assignment.tile.first_k_tile == assignment.tile.last_k_tile) return all_issued();
  auto blocks = weights_for<variant::weight_form>(assignment);
  blocks.for_each([](auto& weights, int /*block*/) { weights.start(); });

  Barrier previous{};
#pragma unroll 1
  for (unsigned k_tile = assignment.tile.first_k_tile; k_tile < assignment.tile.last_k_tile;
       ++k_tile, pipeline.advance()) {
    blocks.for_each([](auto& weights, int /*block*/) { weights.advance(); });
    pipeline.wait_until_full();
    blocks.for_each(
        [&](auto& weights, int block) { weights.load(pipeline.a_tile() + weights_offset(assignment, block)); });
    if (k_tile != assignment.tile.first_k_tile) release(previous);
    Accumulators of_k_tile = {};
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
        for (int block = 0; block < wgmma_blocks; ++block) {
          Accumulator* const sums =
              (Decoder::leaves_scales ? of_k_tile : accumulators) + block * accumulators_per_wgmma + 4 * eight;
          multiply_halves<variant::b_type>(sums, a[block][0], b);
          multiply_halves<variant::b_type>(sums, a[block][1], b + 2);
        }
      }
    }
#pragma unroll
    for (int index = 0; index < (Decoder::leaves_scales ? accumulator_count : 0); ++index) {
      const float scale = blocks[index / accumulators_per_wgmma].scale_of_sums(index / 2 % 2);
      accumulators[index] = multiply_add(of_k_tile[index], scale, accumulators[index]);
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
