// The main loops whose inputs both come straight from the stages, unscaled.
#pragma once

#include "cuda/hopper/device/group_edges.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Starts on the product of one stage's A and another's B, for the rows from `first_row` of the tile.
template <bool Adds = true>
void issue(Accumulators& accumulators, const Pipeline& of_a, const Pipeline& of_b, unsigned first_row) {
  const Descriptor<variant::a_is_k_major != 0> a(of_a.a_tile() + first_row * k_tile_bytes);
  const Descriptor<variant::b_is_k_major != 0> b(of_b.b_tile());
#pragma unroll
  for (int block = 0; block < wgmma_blocks; ++block)
    WGMMA(accumulators, block * accumulators_per_wgmma, a.at(row_block_of(block), 0), b.at(0, 0), int{Adds});
#pragma unroll
  for (int quarter = 1; quarter < 4; ++quarter) {
#pragma unroll
    for (int block = 0; block < wgmma_blocks; ++block)
      WGMMA(accumulators, block * accumulators_per_wgmma, a.at(row_block_of(block), quarter), b.at(0, quarter), 1);
  }
}

template <class Callback>
void multiply_plainly(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment,
                      Callback all_issued) {
  const unsigned k_tiles = assignment.tile.k_tiles();
  clear(accumulators);
  Barrier previous{};
#pragma unroll 1
  for (unsigned k_tile = 0; k_tile < k_tiles; ++k_tile, pipeline.advance()) {
    wait_for_stage(pipeline);
    keep_to_group(pipeline, assignment, assignment.tile.first_k_tile + k_tile);
    begin_group();
    issue(accumulators, pipeline, pipeline, assignment.row_in_tile);
    commit_group();
    // This k-tile stays in flight, so the stage that is now free is the one before it.
    wait_for_groups<1>();
    if (k_tile != 0) release(previous);
    previous = pipeline.empty();
  }
  all_issued();
  wait_for_groups<0>();
  fence_operands(accumulators);
  if (k_tiles != 0) release(previous);
}

/// Of the nine products of pieces, the three that f32 could not show are left out. The tensor cores truncate, so each
/// k-tile is summed apart, least products first, and then added with proper rounding.
template <class Callback>
void multiply_pieces(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment,
                     Callback all_issued) {
  clear(accumulators);
  const auto take_stage = [&] {
    const Pipeline stage = pipeline;
    stage.wait_until_full();
    pipeline.advance();
    return stage;
  };
  Accumulators of_k_tile = {};
#pragma unroll 1
  for (unsigned k_tile = assignment.tile.first_k_tile; k_tile < assignment.tile.last_k_tile; ++k_tile) {
    const Pipeline largest = take_stage();
    const Pipeline middle = take_stage();
    const Pipeline least = take_stage();
    fence_operands(of_k_tile);
    begin_group();
    issue<false>(of_k_tile, least, largest, assignment.row_in_tile);
    issue(of_k_tile, largest, least, assignment.row_in_tile);
    issue(of_k_tile, middle, middle, assignment.row_in_tile);
    issue(of_k_tile, middle, largest, assignment.row_in_tile);
    issue(of_k_tile, largest, middle, assignment.row_in_tile);
    issue(of_k_tile, largest, largest, assignment.row_in_tile);
    commit_group();
    wait_for_groups<0>();
    fence_operands(of_k_tile);
    release(largest.empty());
    release(middle.empty());
    release(least.empty());
#pragma unroll
    for (int index = 0; index < accumulator_count; ++index) accumulators[index] += of_k_tile[index];
  }
  all_issued();
}

inline void prefetch_tables(const Assignment& /*assignment*/) {}

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  if constexpr (variant::main_loop == in_pieces) {
    multiply_pieces(accumulators, pipeline, assignment, all_issued);
  } else {
    multiply_plainly(accumulators, pipeline, assignment, all_issued);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
