// The main loop for 8-bit factors whose sums reach f32 after every step: FP8, of which the tensor cores keep only about
// 14 bits, and any with scales along k. While one consumer adds, the other has the tensor cores.
#pragma once

#include "cuda/kernels/hopper/wgmma.cuh"
#include "cuda/kernels/step_table.cuh"

namespace gemmsmith::detail::cuda::hopper {

template <class Table, int Lines>
void take_scales(float (&scales)[Lines], Table& table, unsigned step) {
#pragma unroll
  for (int line = 0; line < Lines; ++line) {
    scales[line] = 1;
    if constexpr (Table::is_present) scales[line] = widen<Table::type>(table.code(line));
  }
  table.fetch(step + 1);
}

template <class Callback>
void multiply(Sums& sums, Ring& ring, const Assignment& assignment, Callback all_issued) {
  // B's scale either covers the whole tile, or is fetched for each of the lane's columns.
  constexpr int columns = variant::scales_each_column != 0 ? sums_per_slice / 2 : 1;
  const auto& [parameters, sides, first_step, last_step, row_in_tile, row, column] = assignment;
  clear(sums);
  if (first_step == last_step) return all_issued();
  // The four lanes that share their rows fetch one each, which spares registers.
  StepTable<role_a_scale, 1> of_a(sides, parameters.k, [&](int /*line*/) {
    return min(assignment.row + lane() / 2 % slices * slice_rows + row_of(2 * lane()), assignment.parameters.m - 1);
  });
  StepTable<role_b_scale, columns> of_b(sides, parameters.k, [&](int line) {
    return min(assignment.column + (columns == 1 ? 0 : column_of(line / 2 * 4 + line % 2)),
               assignment.parameters.n - 1);
  });
  of_a.fetch(first_step);
  of_b.fetch(first_step);
  // A large tile's step outlasts a fetch from memory.
  if constexpr (!shape.lends_registers) {
    of_a.prefetch(first_step + 1, last_step, 1);
    of_b.prefetch(first_step + 1, last_step, columns == 1 ? 32 : 1);
  }

  Stored<is_integer(variant::a_type) ? s32 : f32> of_step[sums_per_slice] = {};
#pragma unroll 1
  for (unsigned step = first_step; step < last_step; ++step, ring.advance()) {
    const Descriptor<true> a(ring.a_tile() + row_in_tile * step_bytes);
    const Descriptor<true> b(ring.b_tile());
    float fetched[1];
    float b_scales[columns];
    ring.wait_until_full();
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      pin(of_step);
      begin_group();
      WGMMA(of_step, 0, a.at(slice, 0), b.at(0, 0), 0);
#pragma unroll
      for (int quarter = 1; quarter < 4; ++quarter) WGMMA(of_step, 0, a.at(slice, quarter), b.at(0, quarter), 1);
      commit_group();
      if (slice == 0) {
        take_scales(fetched, of_a, step);
        take_scales(b_scales, of_b, step);
        if (columns == 1) fetched[0] *= b_scales[0];
      }
      float scales[2] = {fetched[0], fetched[0]};
      if constexpr (decltype(of_a)::is_present) {
        scales[0] = __shfl_sync(~0U, fetched[0], 2 * slice, 4);
        scales[1] = __shfl_sync(~0U, fetched[0], 2 * slice + 1, 4);
      }
      wait_for_groups<0>();
      pin(of_step);
      if (slice == slices - 1) release(ring.empty());
#pragma unroll
      for (int index = 0; index < sums_per_slice; ++index) {
        const float scale =
            scales[index / 2 % 2] * (columns == 1 ? 1 : b_scales[(index / 4 * 2 + index % 2) % columns]);
        float& sum = sums[slice * sums_per_slice + index];
        sum = multiply_add(static_cast<float>(of_step[index]), scale, sum);
      }
    }
  }
  all_issued();
}

}  // namespace gemmsmith::detail::cuda::hopper
