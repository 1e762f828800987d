// The main loop for 8-bit inputs whose accumulators reach f32 after every k-tile: FP8, of which the tensor cores keep
// only about 14 bits, and any with scales along k. While one consumer adds, the other has the tensor cores.
#pragma once

#include "cuda/hopper/device/group_edges.cuh"

namespace gemmsmith::detail::cuda::hopper {

using KTileSums = Stored<is_integer(variant::a_type) ? s32 : f32>[accumulators_per_wgmma];

inline constexpr bool scales_each_column = variant::b_scale_lines == variant::tile_n;

/// A stage has none of an input's scales, or one for each of some equal runs of its lines. Those of the gates come
/// before those of the values.
template <bool IsA>
unsigned place_of_scale(const Pipeline& pipeline, int block, int run) {
  constexpr int runs = IsA ? variant::a_scale_lines : variant::b_scale_lines;
  return pipeline.scales<IsA>() + 4 * ((shape.copies_of(IsA) == 2 ? block % halves * runs : 0) + run);
}

/// The scales of one block in one k-tile, but for those of single columns, for which there are no registers.
struct HeldScales {
  static constexpr int runs = scales_each_column || variant::b_scale_lines == 0 ? 1 : variant::b_scale_lines;

  float of_rows[2] = {1, 1};
  float of_runs[runs] = {1};

  HeldScales() = default;
  HeldScales(const Pipeline& pipeline, const Assignment& assignment, int block) {
    const unsigned row = assignment.row - assignment.tile.row + block / halves * wgmma_rows + row_of(0);
#pragma unroll
    for (int line = 0; line < (variant::a_scale_lines == 0 ? 0 : 2); ++line) {
      const auto run = static_cast<int>((row + 8 * line) * variant::a_scale_lines / variant::tile_m);
      of_rows[line] = float_of_bits(load_shared_word(place_of_scale<true>(pipeline, block, run)));
    }
#pragma unroll
    for (int run = 0; run < (scales_each_column ? 0 : variant::b_scale_lines); ++run)
      of_runs[run] = float_of_bits(load_shared_word(place_of_scale<false>(pipeline, block, run)));
  }
};

/// Starts on one block's sums of the k-tile in a stage.
inline void issue(KTileSums& sums, const Pipeline& pipeline, const Assignment& assignment, int block) {
  constexpr int b_tile_bytes = shape.b().bytes();
  const Descriptor<true> a(pipeline.a_tile() + assignment.row_in_tile * k_tile_bytes);
  const Descriptor<true> b(pipeline.b_tile() + (variant::gated == input_b ? block % halves * b_tile_bytes : 0));
  const int row_block = variant::gated == input_b ? block / halves : row_block_of(block);
  fence_operands(sums);
  begin_group();
  WGMMA(sums, 0, a.at(row_block, 0), b.at(0, 0), 0);
#pragma unroll
  for (int quarter = 1; quarter < 4; ++quarter) WGMMA(sums, 0, a.at(row_block, quarter), b.at(0, quarter), 1);
  commit_group();
}

/// Waits for those sums, and adds them to the block's accumulators. The last block releases the stage.
inline void promote(Accumulators& accumulators, KTileSums& sums, const HeldScales& held, const Pipeline& pipeline,
                    int block) {
  constexpr int early_pairs = 6;
  const auto read_pair = [&](int first) {
    return load_shared_pair(place_of_scale<false>(pipeline, block, column_of(first)));
  };
  float2 early[early_pairs] = {};
#pragma unroll
  for (int pair = 0; scales_each_column && pair < early_pairs && 4 * pair < accumulators_per_wgmma; ++pair)
    early[pair] = read_pair(4 * pair);
  wait_for_groups<0>();
  fence_operands(sums);
  if (!scales_each_column && block == wgmma_blocks - 1) release_after_reads(pipeline.empty());
  float* const totals = accumulators + block * accumulators_per_wgmma;
#pragma unroll
  for (int first = 0; first < accumulators_per_wgmma; first += 4) {
    const float of_run = held.of_runs[first * HeldScales::runs / accumulators_per_wgmma];
    float2 of_columns{of_run, of_run};
    if constexpr (scales_each_column) of_columns = first / 4 < early_pairs ? early[first / 4] : read_pair(first);
#pragma unroll
    for (int index = first; index < first + 4; ++index) {
      const float scale = held.of_rows[index / 2 % 2] * (index % 2 == 0 ? of_columns.x : of_columns.y);
      totals[index] = multiply_add(static_cast<float>(sums[index]), scale, totals[index]);
    }
  }
  if (scales_each_column && block == wgmma_blocks - 1) release_after_reads(pipeline.empty());
}

/// While a block is multiplied, the consumer waits for the next one's stage and reads its scales. Nothing then stands
/// between adding the sums and starting on the next.
template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  const WorkTile& tile = assignment.tile;
  const auto enter = [&](const Pipeline& stage, unsigned k_tile) {
    wait_for_stage(stage);
    keep_to_group(stage, assignment, k_tile);
    return HeldScales(stage, assignment, 0);
  };
  clear(accumulators);
  KTileSums sums = {};
  HeldScales next;
  if (tile.k_tiles() != 0) next = enter(pipeline, tile.first_k_tile);
#pragma unroll 1
  for (unsigned k_tile = tile.first_k_tile; k_tile < tile.last_k_tile; ++k_tile) {
    const Pipeline stage = pipeline;
    pipeline.advance();
#pragma unroll
    for (int block = 0; block < wgmma_blocks; ++block) {
      issue(sums, stage, assignment, block);
      const HeldScales held = next;
      if (block + 1 < wgmma_blocks) {
        next = HeldScales(stage, assignment, block + 1);
      } else if (k_tile + 1 < tile.last_k_tile) {
        next = enter(pipeline, k_tile + 1);
      }
      promote(accumulators, sums, held, stage, block);
    }
  }
  all_issued();
}

}  // namespace gemmsmith::detail::cuda::hopper
