// The main loops whose inputs both come straight from the stages, unscaled.
#pragma once

#include "cuda/hopper/device/group_edges.cuh"
#include "cuda/hopper/device/stage_products.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Waits for the stage, and starts on its product as a group of its own.
inline void start_k_tile(Accumulators& accumulators, const Pipeline& pipeline, const Assignment& assignment,
                         [[maybe_unused]] unsigned k_tile) {
#ifdef WGMMA_GROUP
  const Descriptor<variant::a_is_k_major != 0> a(pipeline.a_tile() + assignment.row_in_tile * k_tile_bytes);
  const Descriptor<variant::b_is_k_major != 0> b(pipeline.b_tile());
  WGMMA_GROUP(accumulators, a, b, assignment.width_choice, pipeline.full().address, pipeline.phase());
#else
  wait_for_stage(pipeline);
  keep_to_group(pipeline, assignment, k_tile);
  begin_group();
  issue(accumulators, pipeline.a_tile(), pipeline.b_tile(), assignment.row_in_tile);
  commit_group();
#endif
}

template <class Callback>
void multiply_plainly(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment,
                      Callback all_issued) {
  const unsigned k_tiles = assignment.tile.k_tiles();
  clear(accumulators);
  Barrier previous{};
#pragma unroll 1
  for (unsigned k_tile = 0; k_tile < k_tiles; ++k_tile, pipeline.advance()) {
    start_k_tile(accumulators, pipeline, assignment, assignment.tile.first_k_tile + k_tile);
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
    const auto inputs = [](const Pipeline& stage) { return StageInputs{stage.a_tile(), stage.b_tile()}; };
    sum_pieces(of_k_tile, inputs(largest), inputs(middle), inputs(least), assignment.row_in_tile);
    release(largest.empty());
    release(middle.empty());
    release(least.empty());
#pragma unroll
    for (int index = 0; index < accumulator_count; ++index) accumulators[index] += of_k_tile[index];
  }
  all_issued();
}

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  if constexpr (variant::main_loop == in_pieces) {
    multiply_pieces(accumulators, pipeline, assignment, all_issued);
  } else {
    multiply_plainly(accumulators, pipeline, assignment, all_issued);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
