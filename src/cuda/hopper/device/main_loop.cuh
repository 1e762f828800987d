// The main loops whose factors both come straight from the stages, unscaled.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Starts on the product of one stage's A and another's B, for the rows from `first_row` of the tile.
template <bool Adds = true>
void issue(Sums& sums, const Ring& of_a, const Ring& of_b, unsigned first_row) {
  const Descriptor<variant::a_is_k_major != 0> a(of_a.a_tile() + first_row * step_bytes);
  const Descriptor<variant::b_is_k_major != 0> b(of_b.b_tile());
#pragma unroll
  for (int slice = 0; slice < slices; ++slice)
    WGMMA(sums, slice * sums_per_slice, a.at(slice, 0), b.at(0, 0), int{Adds});
#pragma unroll
  for (int quarter = 1; quarter < 4; ++quarter) {
#pragma unroll
    for (int slice = 0; slice < slices; ++slice)
      WGMMA(sums, slice * sums_per_slice, a.at(slice, quarter), b.at(0, quarter), 1);
  }
}

template <class Callback>
void multiply_directly(Sums& sums, Ring& ring, const Assignment& assignment, Callback all_issued) {
  const unsigned steps = assignment.last_step - assignment.first_step;
  clear(sums);
  Barrier previous{};
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step, ring.advance()) {
    ring.wait_until_full();
    begin_group();
    issue(sums, ring, ring, assignment.row_in_tile);
    commit_group();
    // This step stays in flight, so the stage that is now free is the one before it.
    wait_for_groups<1>();
    if (step != 0) release(previous);
    previous = ring.empty();
  }
  all_issued();
  wait_for_groups<0>();
  pin(sums);
  if (steps != 0) release(previous);
}

/// Of the nine products of pieces, the three that f32 could not show are left out. The tensor cores truncate, so each
/// step is summed apart, least products first, and then added with proper rounding.
template <class Callback>
void multiply_pieces(Sums& sums, Ring& ring, const Assignment& assignment, Callback all_issued) {
  clear(sums);
  const auto take_stage = [&] {
    const Ring stage = ring;
    stage.wait_until_full();
    ring.advance();
    return stage;
  };
  Sums of_step = {};
#pragma unroll 1
  for (unsigned step = assignment.first_step; step < assignment.last_step; ++step) {
    const Ring largest = take_stage();
    const Ring middle = take_stage();
    const Ring least = take_stage();
    pin(of_step);
    begin_group();
    issue<false>(of_step, least, largest, assignment.row_in_tile);
    issue(of_step, largest, least, assignment.row_in_tile);
    issue(of_step, middle, middle, assignment.row_in_tile);
    issue(of_step, middle, largest, assignment.row_in_tile);
    issue(of_step, largest, middle, assignment.row_in_tile);
    issue(of_step, largest, largest, assignment.row_in_tile);
    commit_group();
    wait_for_groups<0>();
    pin(of_step);
    release(largest.empty());
    release(middle.empty());
    release(least.empty());
#pragma unroll
    for (int index = 0; index < slices * sums_per_slice; ++index) sums[index] += of_step[index];
  }
  all_issued();
}

inline void prefetch_tables(const Assignment& /*assignment*/) {}

template <class Callback>
void multiply(Sums& sums, Ring& ring, const Assignment& assignment, Callback all_issued) {
  if constexpr (variant::method == in_pieces) {
    multiply_pieces(sums, ring, assignment, all_issued);
  } else {
    multiply_directly(sums, ring, assignment, all_issued);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
