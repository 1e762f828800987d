// The main loop for 8-bit inputs whose accumulators reach f32 after every k-tile: FP8, of which the tensor cores keep
// only about 14 bits, and any with scales along k. While one consumer adds, the other has the tensor cores.
#pragma once

#include "cuda/hopper/device/group_edges.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// A stage has a scale for each of the input's lines, one for them all, or none. `half` is 0 for gates and 1 for
/// values.
template <bool IsA>
unsigned place_of_scale(const Pipeline& pipeline, int half, int line) {
  constexpr int lines = IsA ? variant::a_scale_lines : variant::b_scale_lines;
  return pipeline.scales<IsA>() + 4 * ((shape.copies_of(IsA) == 2 ? half * lines : 0) + (lines == 1 ? 0 : line));
}

/// The factors of the lane's two rows in a block, with B's scale if one covers the tile.
inline float2 scales_of_rows(const Pipeline& pipeline, const Assignment& assignment, int block) {
  const int half = block % halves;
  const int row = assignment.row - assignment.tile.row + block / halves * wgmma_rows + row_of(0);
  const auto read = [](unsigned address) { return float_of_bits(load_shared_word(address)); };
  float2 scales{1, 1};
  if constexpr (variant::a_scale_lines != 0) scales.x = scales.y = read(place_of_scale<true>(pipeline, half, row));
  if constexpr (variant::a_scale_lines > 1) scales.y = read(place_of_scale<true>(pipeline, half, row + 8));
  if constexpr (variant::b_scale_lines == 1) {
    const float of_b = read(place_of_scale<false>(pipeline, half, 0));
    scales = {scales.x * of_b, scales.y * of_b};
  }
  return scales;
}

inline constexpr bool scales_each_column = variant::b_scale_lines > 1;
using KTileSums = Stored<is_integer(variant::a_type) ? s32 : f32>[accumulators_per_wgmma];

/// Adds one block's sums of a k-tile to its accumulators.
inline void promote(Accumulators& accumulators, const KTileSums& of_k_tile, const Pipeline& pipeline, int block,
                    float2 of_rows) {
  float* const sums = accumulators + block * accumulators_per_wgmma;
#pragma unroll
  for (int first = 0; first < accumulators_per_wgmma; first += 4) {
    float2 of_columns{1, 1};
    if constexpr (scales_each_column)
      of_columns = load_shared_pair(place_of_scale<false>(pipeline, block % halves, column_of(first)));
#pragma unroll
    for (int index = first; index < first + 4; ++index) {
      const float scale = (index % 4 < 2 ? of_rows.x : of_rows.y) * (index % 2 == 0 ? of_columns.x : of_columns.y);
      sums[index] = multiply_add(static_cast<float>(of_k_tile[index]), scale, sums[index]);
    }
  }
}

inline void prefetch_tables(const Assignment& /*assignment*/) {}

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  constexpr int b_tile_bytes = shape.b().bytes();
  clear(accumulators);
  KTileSums of_k_tile = {};
#pragma unroll 1
  for (unsigned k_tile = assignment.tile.first_k_tile; k_tile < assignment.tile.last_k_tile;
       ++k_tile, pipeline.advance()) {
    wait_for_stage(pipeline);
    keep_to_group(pipeline, assignment, k_tile);
    const Descriptor<true> a(pipeline.a_tile() + assignment.row_in_tile * k_tile_bytes);
#pragma unroll
    for (int block = 0; block < wgmma_blocks; ++block) {
      const Descriptor<true> b(pipeline.b_tile() + (variant::gated == input_b ? block % halves * b_tile_bytes : 0));
      const int row_block = variant::gated == input_b ? block / halves : row_block_of(block);
      fence_operands(of_k_tile);
      begin_group();
      WGMMA(of_k_tile, 0, a.at(row_block, 0), b.at(0, 0), 0);
#pragma unroll
      for (int quarter = 1; quarter < 4; ++quarter) WGMMA(of_k_tile, 0, a.at(row_block, quarter), b.at(0, quarter), 1);
      commit_group();
      const float2 of_rows = scales_of_rows(pipeline, assignment, block);
      wait_for_groups<0>();
      fence_operands(of_k_tile);
      if (!scales_each_column && block == wgmma_blocks - 1) release_after_reads(pipeline.empty());
      promote(accumulators, of_k_tile, pipeline, block, of_rows);
    }
    if constexpr (scales_each_column) release_after_reads(pipeline.empty());
  }
  all_issued();
}

}  // namespace gemmsmith::detail::cuda::hopper
