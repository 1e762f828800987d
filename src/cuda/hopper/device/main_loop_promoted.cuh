// The main loop for 8-bit inputs whose accumulators reach f32 after every k-tile: FP8, of which the tensor cores keep
// only about 14 bits, and any with scales along k. While one consumer adds, the other has the tensor cores.
#pragma once

#include "cuda/common/device/scale_loader.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

struct WideScale {
  static float absent() { return 1; }
  template <int Type>
  static float of(Stored<Type> code) {
    // A mere copy would be put after the next fetch, and wait for it.
    float scale = widen<Type>(code);
    asm volatile("mul.f32 %0, %0, 0f3F800000;" : "+f"(scale));
    return scale;
  }
};

inline void prefetch_tables(const Assignment& /*assignment*/) {}

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  // B's scale either covers the whole tile, or is fetched for each of the lane's columns.
  constexpr int columns = variant::scales_each_column != 0 ? accumulators_per_wgmma / 2 : 1;
  const unsigned first_k_tile = assignment.tile.first_k_tile;
  const unsigned last_k_tile = assignment.tile.last_k_tile;
  clear(accumulators);
  if (first_k_tile == last_k_tile) return all_issued();
  const auto row_at = [&](int line) {
    return min(assignment.row + line / 2 * wgmma_rows + row_of(2 * line), assignment.tile.row_end - 1);
  };
  const auto column_at = [&](int line) {
    return min(assignment.tile.column + (columns == 1 ? 0 : column_of(line / 2 * 4 + line % 2)),
               assignment.tile.column_end - 1);
  };
  ScaleLoader<role_a_scale, WideScale, 2 * row_blocks> of_a(assignment.auxiliaries, assignment.tile.k_end, row_at,
                                                            first_k_tile);
  ScaleLoader<role_b_scale, WideScale, columns> of_b(assignment.auxiliaries, assignment.tile.k_end, column_at,
                                                     first_k_tile);
  of_a.start();
  of_b.start();
  of_a.advance(0);
  of_b.advance(0);

  Stored<is_integer(variant::a_type) ? s32 : f32> of_k_tile[accumulators_per_wgmma] = {};
#pragma unroll 1
  for (unsigned k_tile = first_k_tile; k_tile < last_k_tile; ++k_tile, pipeline.advance()) {
    const Descriptor<true> a(pipeline.a_tile() + assignment.row_in_tile * k_tile_bytes);
    const Descriptor<true> b(pipeline.b_tile());
    float a_scales[2 * row_blocks];
    float b_scales[columns];
#pragma unroll
    for (int line = 0; line < 2 * row_blocks; ++line) a_scales[line] = of_a.at(line);
#pragma unroll
    for (int line = 0; line < columns; ++line) b_scales[line] = of_b.at(line);
    pipeline.wait_until_full();
#pragma unroll
    for (int row_block = 0; row_block < row_blocks; ++row_block) {
      fence_operands(of_k_tile);
      begin_group();
      WGMMA(of_k_tile, 0, a.at(row_block, 0), b.at(0, 0), 0);
#pragma unroll
      for (int quarter = 1; quarter < 4; ++quarter) WGMMA(of_k_tile, 0, a.at(row_block, quarter), b.at(0, quarter), 1);
      commit_group();
      // The tables move on while the tensor cores work.
      if (row_block == 0) {
        of_a.advance(k_tile + 1 - first_k_tile);
        of_b.advance(k_tile + 1 - first_k_tile);
      }
      wait_for_groups<0>();
      fence_operands(of_k_tile);
      if (row_block == row_blocks - 1) release(pipeline.empty());
#pragma unroll
      for (int index = 0; index < accumulators_per_wgmma; ++index) {
        const float scale = a_scales[2 * row_block + index / 2 % 2] * b_scales[(index / 4 * 2 + index % 2) % columns];
        float& accumulator = accumulators[row_block * accumulators_per_wgmma + index];
        accumulator = multiply_add(static_cast<float>(of_k_tile[index]), scale, accumulator);
      }
    }
  }
  all_issued();
}

}  // namespace gemmsmith::detail::cuda::hopper
