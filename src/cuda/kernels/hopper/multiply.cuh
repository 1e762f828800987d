// One consumer warpgroup's loop over k. The host writes the macro WGMMA, whose operand list depends on the tile.
#pragma once

#include "cuda/kernels/hopper/pipeline.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int slices = shape.slices();
inline constexpr int sums_per_slice = variant::tile_n / 2;

/// A thread's accumulators, slice after slice. Within a slice, number i is at row lane / 4 + 8 * (i / 2 % 2) of the
/// warp's sixteen, and at column 8 * (i / 4) + 2 * (lane % 4) + i % 2.
using Sums = float[slices * sums_per_slice];

/// Tells WGMMA where a swizzled operand lies. All distances are in units of 16 bytes.
template <bool IsKMajor>
struct Descriptor {
  unsigned low;

  explicit Descriptor(unsigned address) {
    constexpr unsigned to_next_group = IsKMajor ? 1 : slice_rows * step_bytes / 16;
    low = ((address & 0x3FFFFU) / 16) | (to_next_group << 16U);
  }

  /// For one slice of the rows and one quarter of the step.
  [[nodiscard]] unsigned long long at(int slice, int quarter) const {
    constexpr unsigned long long swizzle_128_bytes = 1ULL << 62U;
    constexpr unsigned long long to_next_eight_rows = (8ULL * step_bytes / 16) << 32U;
    constexpr int quarter_bytes = (IsKMajor ? 1 : slice_rows) * step_bytes / 4;
    return swizzle_128_bytes | to_next_eight_rows |
           (low + (slice * slice_rows * step_bytes + quarter * quarter_bytes) / 16);
  }
};

/// Keeps the compiler from moving a use of the accumulators across this point, where WGMMA may be writing them.
inline void pin(Sums& sums) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

inline void release(Barrier empty) {
  const unsigned lane = threadIdx.x % 32;
  if constexpr (cluster_size == 1) {
    if (lane == 0) empty.arrive();
  } else {
    if (lane < cluster_size) empty.arrive_in(lane);
  }
}

inline void clear(Sums& sums) {
#pragma unroll
  for (float& sum : sums) sum = 0;
  pin(sums);
}

/// Starts adding the product of one stage's A and another's B, for the rows from `first_row` of the tile.
inline void issue(Sums& sums, const Ring& of_a, const Ring& of_b, unsigned first_row) {
  const Descriptor<variant::a_is_k_major != 0> a(of_a.a_tile() + first_row * step_bytes);
  const Descriptor<variant::b_is_k_major != 0> b(of_b.b_tile());
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter) {
#pragma unroll
    for (int slice = 0; slice < slices; ++slice)
      WGMMA(sums, slice * sums_per_slice, a.at(slice, quarter), b.at(0, quarter));
  }
}

inline void begin_group() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
void wait_for_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Sets `sums` to the product of the next `steps` stages, for the rows from `first_row` of the tile. Calls
/// `all_issued` as soon as it needs no further stage.
template <class Callback>
void multiply(Sums& sums, Ring& ring, unsigned steps, unsigned first_row, Callback all_issued) {
  clear(sums);
  Barrier previous{};
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step, ring.advance()) {
    ring.wait_until_full();
    begin_group();
    issue(sums, ring, ring, first_row);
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

/// The same for factors in three pieces. Of the nine products, the three that f32 could not show are left out. The
/// tensor cores truncate, so each step is summed apart, least products first, and then added with proper rounding.
template <class Callback>
void multiply_pieces(Sums& sums, Ring& ring, unsigned steps, unsigned first_row, Callback all_issued) {
  clear(sums);
  const auto take_stage = [&] {
    const Ring stage = ring;
    stage.wait_until_full();
    ring.advance();
    return stage;
  };
#pragma unroll 1
  for (unsigned step = 0; step < steps; ++step) {
    Sums of_step;
    clear(of_step);
    const Ring largest = take_stage();
    const Ring middle = take_stage();
    const Ring least = take_stage();
    begin_group();
    issue(of_step, least, largest, first_row);
    issue(of_step, largest, least, first_row);
    issue(of_step, middle, middle, first_row);
    issue(of_step, middle, largest, first_row);
    issue(of_step, largest, middle, first_row);
    issue(of_step, largest, largest, first_row);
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

}  // namespace gemmsmith::detail::cuda::hopper
