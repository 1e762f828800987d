// The main loop for packed weights. Each half of a block's k-tile is widened while the half before it is multiplied.
#pragma once

#include "cuda/hopper/device/weights.cuh"

namespace gemmsmith::detail::cuda::hopper {

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  constexpr int b_tile_bytes = shape.b().bytes();
  const unsigned first_k_tile = assignment.tile.first_k_tile;
  const unsigned last_k_tile = assignment.tile.last_k_tile;
  clear(accumulators);
  if (first_k_tile == last_k_tile) return all_issued();
  auto blocks = weights_for<variant::weight_form>(assignment);
  blocks.for_each([](auto& weights, int /*block*/) { weights.start(); });

  unsigned fragments[fragments_per_k_tile][4];
  Barrier previous{};
#pragma unroll 1
  for (unsigned k_tile = first_k_tile; k_tile < last_k_tile; ++k_tile, pipeline.advance()) {
    blocks.for_each([](auto& weights, int /*block*/) { weights.advance(); });
    wait_for_stage(pipeline);
#pragma unroll
    for (int turn = 0; turn < 2 * wgmma_blocks; ++turn) {
      const int block = turn / 2;
      const int half = turn % 2;
      if (half == 0) blocks[block].load(pipeline.a_tile() + weights_offset(assignment, block));
      wait_for_groups<1>();  // This half's registers are free again.
      if (turn == 1 && k_tile != first_k_tile) release(previous);
#pragma unroll
      for (int fragment = 4 * half; fragment < 4 * half + 4; ++fragment) {
        blocks[block].decode(fragments[fragment], fragment);
        fence_operands(fragments[fragment]);
      }
      const Descriptor<true> b(pipeline.b_tile() + half * b_tile_bytes);
      begin_group();
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter)
        WGMMA(accumulators, block * accumulators_per_wgmma, fragments[4 * half + quarter], b.at(0, quarter), 1);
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
