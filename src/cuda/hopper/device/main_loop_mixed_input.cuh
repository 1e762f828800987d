// The main loop for packed weights. Each part of a block's k-tile is widened while those before it are multiplied.
#pragma once

#include "cuda/hopper/device/weights.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// The fragments that are widened and then multiplied at once. FP8 takes too long to widen in fours.
inline constexpr int together = variant::weight_bits == 8 ? 2 : 4;
inline constexpr int turns = fragments_per_k_tile / together;

template <class Callback>
void multiply_weights(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, bool are_constant,
                      Callback begin) {
  constexpr int b_tile_bytes = shape.b().bytes();
  clear(accumulators);
  if (assignment.tile.k_tiles() == 0) return begin();
  auto blocks = start_weights(assignment, are_constant);
  begin();

  unsigned fragments[fragments_per_k_tile][4];
  Barrier previous{};
  for_each_k_tile(assignment.tile, [&](bool is_first) {
    blocks.for_each([](auto& weights, int /*block*/) { weights.advance(); });
    wait_for_stage(pipeline);
#pragma unroll
    for (int turn = 0; turn < turns * wgmma_blocks; ++turn) {
      const int block = turn / turns;
      const int first = turn % turns * together;
      // FP4 is read again, or the compiler widens a whole k-tile ahead and runs out of registers.
      if (first == 0 || (variant::a_type == e2m1 && variant::weight_form == packed_weights))
        blocks[block].load(pipeline.a_tile() + weights_offset(assignment, block));
      if (turn == 1) {
        wait_for_groups<1>();
        if (!is_first) release(previous);
      } else {
        wait_for_groups<turns - 1>();  // This turn's registers are free again.
      }
#pragma unroll
      for (int fragment = first; fragment < first + together; ++fragment) {
        blocks[block].decode(fragments[fragment], fragment);
        fence_operands(fragments[fragment]);
      }
      const Descriptor<true> b(pipeline.b_tile() + first / 4 * b_tile_bytes);
      begin_group();
#pragma unroll
      for (int fragment = first; fragment < first + together; ++fragment)
        WGMMA(accumulators, block * accumulators_per_wgmma, fragments[fragment], b.at(0, fragment % 4), 1);
      commit_group();
    }
    previous = pipeline.empty();
    pipeline.advance();
  });
  wait_for_groups<0>();
  fence_operands(accumulators);
  release(previous);
  blocks.finish(accumulators);
}

}  // namespace gemmsmith::detail::cuda::hopper
