// The tensor cores' instruction and its operands. The host writes the macro WGMMA, whose operands depend on the tile.
#pragma once

#include "cuda/hopper/device/pipeline.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int slices = shape.slices();
inline constexpr int sums_per_slice = variant::tile_n / 2;

/// A thread's accumulators, slice after slice.
using Sum = Stored<variant::sum_type>;
using Sums = Sum[slices * sums_per_slice];

inline int lane() { return static_cast<int>(threadIdx.x % 32); }
/// Where accumulator `index` of a slice lies among the warp's sixteen rows, and among the tile's columns.
inline int row_of(int index) { return lane() / 4 + 8 * (index / 2 % 2); }
inline int column_of(int index) { return 8 * (index / 4) + 2 * (lane() % 4) + index % 2; }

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

/// Keeps the compiler from moving a use of these registers across this point, where WGMMA may be using them.
template <class Value, int Count>
void pin(Value (&values)[Count]) {
#pragma unroll
  for (Value& value : values) {
    if constexpr (Value(0.5) != 0) {  // NOLINT(bugprone-branch-clone): the kinds of register differ.
      asm volatile("" : "+f"(value)::"memory");
    } else {
      asm volatile("" : "+r"(value)::"memory");
    }
  }
}

inline void clear(Sums& sums) {
#pragma unroll
  for (Sum& sum : sums) sum = 0;
  pin(sums);
}

inline void begin_group() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
void wait_for_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

inline void release(Barrier empty) {
  if constexpr (sharers == 1) {
    if (lane() == 0) empty.arrive();
  } else {
    if (lane() < suppliers) empty.arrive_in(supplier(threadIdx.x % 32));
  }
}

/// What a main loop is to multiply. Each sets its sums to the product of these steps, and calls `all_issued` as soon as
/// it needs no further stage. Its prefetch_tables() may be called before the kernel ahead has ended.
struct Assignment {
  const Parameters& parameters;
  const Auxiliaries& auxiliaries;
  unsigned first_step;
  unsigned last_step;
  unsigned row_in_tile;  ///< The warpgroup's first.
  int row;               ///< The warp's first, in D.
  int column;
};

}  // namespace gemmsmith::detail::cuda::hopper
