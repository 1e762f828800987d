// The sizes that follow from a Hopper kernel's tile. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/weight_tiles.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// One step of k, which is also the span of the swizzle.
inline constexpr int step_bytes = 128;
/// The rows of one WGMMA, and the width of a box of an operand whose k is not contiguous.
inline constexpr int slice_rows = 64;
inline constexpr int warp_rows = 16;
inline constexpr int max_stages = 24;

/// The rows of A or the columns of B in one stage, and how the blocks that share them split the loading.
///
/// If k is contiguous they are `lines` rows of step_bytes. If not, they are groups of 64 lines, each group holding 64
/// steps of k as rows of step_bytes. Either way the rows are swizzled in eights.
struct OperandTile {
  int lines;
  bool is_k_major;
  int sharers;

  [[nodiscard]] constexpr int groups() const { return (lines + slice_rows - 1) / slice_rows; }
  [[nodiscard]] constexpr int bytes() const { return (is_k_major ? lines : groups() * slice_rows) * step_bytes; }
  /// The rows of step_bytes in one TMA box.
  [[nodiscard]] constexpr int box_rows() const {
    if (is_k_major) return lines / sharers;
    return groups() % sharers == 0 ? slice_rows : slice_rows / sharers;
  }
  [[nodiscard]] constexpr int boxes_per_block() const { return bytes() / step_bytes / box_rows() / sharers; }
};

constexpr int count_bits(int bits) { return bits == 0 ? 0 : bits % 2 + count_bits(bits / 2); }

enum Method : unsigned char {
  direct,     ///< The tensor cores sum the whole of k.
  in_pieces,  ///< The factors are f32 numbers cut into three bf16 pieces. A step takes a stage for each piece.
  promoted,   ///< Each step is summed apart, then scaled and added in f32.
  decoded,    ///< A holds packed integer weights, which are widened in registers. A step is twice as long.
};

struct Shape {
  int tile_m;
  int tile_n;
  int consumers;  ///< Warpgroups that multiply.
  int block_k;    ///< Parts of the block's k. If there are several, each has a producer and one consumer.
  int cluster_m;
  int cluster_n;
  int cluster_k;  ///< Blocks that each sum a part of k for one tile. The other two are then 1.
  int stages;
  int store_buffers;  ///< For each warp.
  int max_slab_columns;
  int d_bytes;
  int cached_auxiliaries;  ///< A bit for each of the formula's auxiliary operands that is kept in shared memory.
  int weight_bits;         ///< Of A, if it is decoded.
  Method method;
  bool is_pingpong;      ///< Consumers take whole tiles in turn, rather than each a part of every tile.
  bool lends_registers;  ///< The producer is a whole warpgroup, so that it can hand its registers to the consumers.
  bool a_is_k_major;
  bool b_is_k_major;
  bool d_is_transposed;  ///< The store buffers are laid out for a column-major D.

  /// The blocks that share their loads.
  [[nodiscard]] constexpr int sharers() const { return cluster_m * cluster_n; }
  /// Those that load into a block: its row and its column of the cluster.
  [[nodiscard]] constexpr int suppliers() const { return cluster_m + cluster_n - 1; }
  [[nodiscard]] constexpr int cluster() const { return sharers() * cluster_k; }
  /// The parts of k that meet in shared memory. With several, a launch is one wave of tiles.
  [[nodiscard]] constexpr int joined_parts() const { return cluster_k * block_k; }
  [[nodiscard]] constexpr OperandTile a() const { return {tile_m, a_is_k_major, cluster_n}; }
  [[nodiscard]] constexpr OperandTile b() const { return {tile_n, b_is_k_major, cluster_m}; }
  [[nodiscard]] constexpr int a_bytes() const {
    return method == decoded ? tile_m * weight_tile_depth * weight_bits / 8 : a().bytes();
  }
  [[nodiscard]] constexpr int b_tiles_per_stage() const { return method == decoded ? 2 : 1; }
  [[nodiscard]] constexpr int stage_bytes() const { return a_bytes() + b_tiles_per_stage() * b().bytes(); }
  [[nodiscard]] constexpr int stages_per_step() const { return method == in_pieces ? 3 : 1; }

  [[nodiscard]] constexpr int consumers_per_tile() const { return is_pingpong || block_k > 1 ? 1 : consumers; }
  [[nodiscard]] constexpr int slices() const { return tile_m / consumers_per_tile() / slice_rows; }
  [[nodiscard]] constexpr int sums_per_thread() const { return slices() * tile_n / 2; }
  /// Whether its tiles may be split among workers. The code for that takes registers, which some have none of.
  [[nodiscard]] constexpr bool can_share_tiles() const {
    return joined_parts() == 1 && (method != promoted || sums_per_thread() < 96);
  }
  [[nodiscard]] constexpr int threads() const { return 128 * consumers + (lends_registers ? 128 : 32 * block_k); }

  /// Each warp writes D in slabs of warp_rows by this many columns.
  [[nodiscard]] constexpr int slab_columns() const {
    int columns = max_slab_columns;
    while (tile_n % columns != 0 || columns * d_bytes > step_bytes) columns /= 2;
    return columns;
  }
  [[nodiscard]] constexpr int slab_bytes() const { return warp_rows * slab_columns() * d_bytes; }
  [[nodiscard]] constexpr int slabs() const { return slices() * tile_n / slab_columns(); }

  /// Of one cached auxiliary operand, and of all those of one consumer.
  [[nodiscard]] constexpr int vector_length() const {
    return tile_n > slices() * slice_rows ? tile_n : slices() * slice_rows;
  }
  [[nodiscard]] constexpr int cache_bytes() const { return count_bits(cached_auxiliaries) * vector_length() * 4; }

  // Shared memory holds the stages, the store buffers, the other parts of k, the cached auxiliary operands and the
  // barriers.
  [[nodiscard]] constexpr int buffers_offset() const { return stages * stage_bytes(); }
  [[nodiscard]] constexpr int inbox_offset() const {
    return buffers_offset() + 4 * consumers * store_buffers * slab_bytes();
  }
  [[nodiscard]] constexpr int inbox_bytes() const { return (joined_parts() - 1) * tile_m * tile_n * 4; }
  [[nodiscard]] constexpr int cache_offset() const { return inbox_offset() + inbox_bytes(); }
  [[nodiscard]] constexpr int barriers_offset() const { return cache_offset() + consumers * cache_bytes(); }
  [[nodiscard]] constexpr int shared_bytes() const { return barriers_offset() + 8 * (2 * stages + 3); }
};

}  // namespace gemmsmith::detail::cuda::hopper
