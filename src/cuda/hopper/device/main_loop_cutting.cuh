// The main loop for f32 inputs that the producer cuts into pieces.
#pragma once

#include "cuda/hopper/device/cutter.cuh"
#include "cuda/hopper/device/stage_products.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Sets the accumulators to the product of a stage that holds f32, with plain multiply-adds.
inline void multiply_uncut(Accumulators& accumulators, const Pipeline& pipeline, const Assignment& assignment) {
  static_assert(row_blocks == 1);
  clear(accumulators);
  const int row = assignment.row - assignment.tile.row + row_of(0);
  // Half of the columns at a time, or B's values would take too many registers.
#pragma unroll
  for (int half = 0; half < accumulator_count; half += accumulator_count / 2) {
#pragma unroll 1
    for (int step = 0; step < cut_depth; ++step) {
      const unsigned of_a = pipeline.a_tile() + uncut_offset<true>(row, step);
      const unsigned of_b = pipeline.b_tile() + uncut_offset<false>(column_of(0), step);
      const float a[2] = {float_of_bits(load_shared_word(of_a)),
                          float_of_bits(load_shared_word(of_a + uncut_offset<true>(8, 0)))};
#pragma unroll
      for (int first = half; first < half + accumulator_count / 2; first += 4) {
        const float2 b = load_shared_pair(of_b + uncut_offset<false>(2 * first, 0));
#pragma unroll
        for (int index = first; index < first + 4; ++index)
          accumulators[index] = multiply_add(a[index / 2 % 2], index % 2 == 0 ? b.x : b.y, accumulators[index]);
      }
    }
  }
}

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  clear(accumulators);
  Accumulators of_k_tile = {};
#pragma unroll 1
  for (unsigned left = assignment.tile.k_tiles(); left != 0; --left, pipeline.advance()) {
    wait_for_stage(pipeline);
    const bool is_uncut = from_lane(load_shared_word(pipeline.scales<true>()), 0) != 0;
    const auto piece = [&](unsigned number) {
      return StageInputs{pipeline.a_tile() + number * variant::tile_m * k_tile_bytes,
                         pipeline.b_tile() + number * variant::tile_n * k_tile_bytes};
    };
    // The tensor cores take an uncut stage too, since a branch around them would cost copies of the accumulators.
    sum_pieces(of_k_tile, piece(0), piece(1), piece(2), assignment.row_in_tile);
    if (is_uncut) [[unlikely]] {
      multiply_uncut(of_k_tile, pipeline, assignment);
      __syncwarp();
    }
    release(pipeline.empty());
#pragma unroll
    for (int index = 0; index < accumulator_count; ++index) accumulators[index] += of_k_tile[index];
  }
  all_issued();
}

}  // namespace gemmsmith::detail::cuda::hopper
