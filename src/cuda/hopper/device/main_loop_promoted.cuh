// The main loop for 8-bit factors whose sums reach f32 after every step: FP8, of which the tensor cores keep only about
// 14 bits, and any with scales along k. While one consumer adds, the other has the tensor cores.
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
void multiply(Sums& sums, Ring& ring, const Assignment& assignment, Callback all_issued) {
  // B's scale either covers the whole tile, or is fetched for each of the lane's columns.
  constexpr int columns = variant::scales_each_column != 0 ? sums_per_slice / 2 : 1;
  const auto& [parameters, auxiliaries, first_step, last_step, row_in_tile, row, column] = assignment;
  clear(sums);
  if (first_step == last_step) return all_issued();
  const auto row_at = [&](int line) {
    return min(assignment.row + line / 2 * slice_rows + row_of(2 * line), assignment.parameters.m - 1);
  };
  const auto column_at = [&](int line) {
    return min(assignment.column + (columns == 1 ? 0 : column_of(line / 2 * 4 + line % 2)),
               assignment.parameters.n - 1);
  };
  StepTable<role_a_scale, WideScale, 2 * slices> of_a(auxiliaries, parameters.k, row_at, first_step);
  StepTable<role_b_scale, WideScale, columns> of_b(auxiliaries, parameters.k, column_at, first_step);
  of_a.start();
  of_b.start();
  of_a.advance(0);
  of_b.advance(0);

  Stored<is_integer(variant::a_type) ? s32 : f32> of_step[sums_per_slice] = {};
#pragma unroll 1
  for (unsigned step = first_step; step < last_step; ++step, ring.advance()) {
    const Descriptor<true> a(ring.a_tile() + row_in_tile * step_bytes);
    const Descriptor<true> b(ring.b_tile());
    float a_scales[2 * slices];
    float b_scales[columns];
#pragma unroll
    for (int line = 0; line < 2 * slices; ++line) a_scales[line] = of_a.at(line);
#pragma unroll
    for (int line = 0; line < columns; ++line) b_scales[line] = of_b.at(line);
    ring.wait_until_full();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      pin(of_step);
      begin_group();
      WGMMA(of_step, 0, a.at(slice, 0), b.at(0, 0), 0);
#pragma unroll
      for (int quarter = 1; quarter < 4; ++quarter) WGMMA(of_step, 0, a.at(slice, quarter), b.at(0, quarter), 1);
      commit_group();
      // The tables move on while the tensor cores work.
      if (slice == 0) {
        of_a.advance(step + 1 - first_step);
        of_b.advance(step + 1 - first_step);
      }
      wait_for_groups<0>();
      pin(of_step);
      if (slice == slices - 1) release(ring.empty());
#pragma unroll
      for (int index = 0; index < sums_per_slice; ++index) {
        const float scale = a_scales[2 * slice + index / 2 % 2] * b_scales[(index / 4 * 2 + index % 2) % columns];
        float& sum = sums[slice * sums_per_slice + index];
        sum = multiply_add(static_cast<float>(of_step[index]), scale, sum);
      }
    }
  }
  all_issued();
}

}  // namespace gemmsmith::detail::cuda::hopper
