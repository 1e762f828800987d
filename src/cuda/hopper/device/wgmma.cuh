// The tensor cores' instruction and its operands. The host writes the macros that issue it, whose operands depend on
// the tile.
#pragma once

#include "cuda/hopper/device/scheduler.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int row_blocks = shape.row_blocks();
inline constexpr int halves = shape.halves();
inline constexpr int accumulator_count = shape.accumulators_per_thread();
inline constexpr int accumulators_per_wgmma = variant::wgmma_columns / 2;
/// The instructions that cover a consumer's part of the tile.
inline constexpr int wgmma_blocks = accumulator_count / accumulators_per_wgmma;

/// How far from the consumer's first rows of A those of a block lie, in units of 64 rows.
constexpr int row_block_of(int block) {
  return variant::gated == input_a ? block * (variant::tile_m / wgmma_rows) : block;
}

/// A thread's accumulators, one block of rows after another. With a gate, a block has its gates and then its values.
using Accumulator = Stored<variant::accumulator_type>;
using Accumulators = Accumulator[accumulator_count];

/// Changes no sum that it is added to.
inline constexpr auto nothing = static_cast<Accumulator>(-0.0);

/// How many fours of its accumulators a thread uses in a launch. Each is its part of eight columns.
inline int used_quads(const Parameters& parameters) {
  // With several blocks of rows, unused ones would lie between the others.
  static_assert(!narrows || wgmma_blocks == 1 || (reduced_parts == 1 && !shape.can_share_tiles()));
  return narrows ? parameters.eighth_of_tile_n : accumulator_count / 4;
}
constexpr bool is_used(int quad, int used) { return !narrows || 8 * quad < variant::least_width || quad < used; }
/// Which one to fetch for this quad. No element of D comes from the others, so they may get anything.
constexpr int used_or_first(int quad, int used) { return is_used(quad, used) ? quad : 0; }

/// As held(), for a value that is the same in the whole warp. It pays where a k-tile may be short, and there is room.
inline unsigned held_in_common(unsigned value) {
  return variant::main_loop == plain && accumulator_count <= 128 ? from_lane(value, 0) : value;
}
inline unsigned width_choice_of(const Parameters& parameters) {
  if constexpr (!narrows) return 0;
  return held_in_common(static_cast<unsigned>(tile_width(parameters) - variant::least_width) / variant::width_step);
}
/// Where accumulator `index` of a row block lies among the warp's sixteen rows, and among the tile's columns.
inline int row_of(int index) { return lane() / 4 + 8 * (index / 2 % 2); }
inline int column_of(int index) { return 8 * (index / 4) + 2 * (lane() % 4) + index % 2; }

/// Tells WGMMA where a swizzled operand lies. All distances are in units of 16 bytes.
template <bool IsKMajor>
struct Descriptor {
  unsigned low;

  explicit Descriptor(unsigned address) {
    constexpr unsigned to_next_group = IsKMajor ? 1 : wgmma_rows * k_tile_bytes / 16;
    low = ((address & 0x3FFFFU) / 16) | (to_next_group << 16U);
  }

  /// For one block of rows and one quarter of the k-tile.
  [[nodiscard]] unsigned long long at(int row_block, int quarter) const {
    constexpr unsigned long long swizzle_128_bytes = 1ULL << 62U;
    constexpr unsigned long long to_next_eight_rows = (8ULL * k_tile_bytes / 16) << 32U;
    constexpr int quarter_bytes = (IsKMajor ? 1 : wgmma_rows) * k_tile_bytes / 4;
    return swizzle_128_bytes | to_next_eight_rows |
           (low + (row_block * wgmma_rows * k_tile_bytes + quarter * quarter_bytes) / 16);
  }
};

/// Keeps the compiler from moving a use of these registers across this point, where WGMMA may be using them.
template <class Value, int Count>
void fence_operands(Value (&values)[Count]) {
#pragma unroll
  for (Value& value : values) {
    if constexpr (Value(0.5) != 0) {  // NOLINT(bugprone-branch-clone): the kinds of register differ.
      asm volatile("" : "+f"(value)::"memory");
    } else {
      asm volatile("" : "+r"(value)::"memory");
    }
  }
}

inline void clear(Accumulators& accumulators) {
#pragma unroll
  for (Accumulator& accumulator : accumulators) accumulator = 0;
  fence_operands(accumulators);
}

inline void begin_group() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
void wait_for_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Lines that were gathered or cut are not written as TMA writes, and WGMMA is sure to see them only after a fence.
inline void wait_for_stage(const Pipeline& pipeline) {
  pipeline.wait_until_full();
  if constexpr (gathers || variant::main_loop == cutting) fence_for_tma();
}

inline void release(Barrier empty) {
  if constexpr (multicast_blocks == 1) {
    if (lane() == 0) empty.arrive();
  } else {
    if (lane() < multicast_blocks) empty.arrive_remotely();
  }
}

/// For a stage whose scales every lane has read.
inline void release_after_reads(Barrier empty) {
  if constexpr (variant::a_scale_lines + variant::b_scale_lines != 0) __syncwarp();
  release(empty);
}

/// What a main loop is to multiply. Each sets its accumulators to the product of the tile's k-tiles.
struct Assignment {
  const WorkTile& tile;
  const Auxiliaries& auxiliaries;
  unsigned row_in_tile;   ///< The warpgroup's first.
  int row;                ///< The warp's first, in D.
  unsigned width_choice;  ///< The steps from the kernel's least width to the tile's.
};

}  // namespace gemmsmith::detail::cuda::hopper
