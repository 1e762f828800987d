// The sizes that follow from a Hopper kernel's tile. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/weight_tiles.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// The depth of a k-tile, which is also the span of the swizzle.
inline constexpr int k_tile_bytes = 128;
inline constexpr int wgmma_rows = 64;
inline constexpr int warp_rows = 16;
inline constexpr int max_stages = 24;
/// The depth of a k-tile of f32 that is cut into pieces, and how many of its lines are skipped at once past an edge.
inline constexpr int cut_depth = k_tile_bytes / 2;
inline constexpr int chunk_lines = 32;

/// The rows of A or the columns of B in one stage, and how the blocks that share them split the loading.
///
/// If k is contiguous they are `lines` rows of k_tile_bytes. If not, they are groups of as many lines as fill such a
/// row, each group with a row for each value of k. Either way the rows are swizzled in eights.
struct OperandTile {
  int lines;
  bool is_k_major;
  int multicast_blocks;
  int group_lines = wgmma_rows;

  [[nodiscard]] constexpr int groups() const { return (lines + group_lines - 1) / group_lines; }
  [[nodiscard]] constexpr int bytes() const { return (is_k_major ? lines : groups() * group_lines) * k_tile_bytes; }
  /// The rows of k_tile_bytes in one TMA box.
  [[nodiscard]] constexpr int box_rows() const {
    if (is_k_major) return lines / multicast_blocks;
    return groups() % multicast_blocks == 0 ? group_lines : group_lines / multicast_blocks;
  }
  [[nodiscard]] constexpr int boxes_per_block() const {
    if (is_k_major) return 1;
    return groups() % multicast_blocks == 0 ? groups() / multicast_blocks : groups();
  }
};

constexpr int count_bits(int bits) { return bits == 0 ? 0 : bits % 2 + count_bits(bits / 2); }

enum MainLoop : unsigned char {
  plain,        ///< The tensor cores sum the whole of k.
  in_pieces,    ///< The inputs are f32 numbers cut into three bf16 pieces. A k-tile takes a stage for each piece.
  promoted,     ///< Each k-tile is summed apart, then scaled and added in f32.
  mixed_input,  ///< A holds narrow weights, which are widened in registers. A k-tile is twice as long.
  transposing,  ///< As plain, but A is tf32 whose k is not contiguous, and passes through registers.
  cutting,      ///< As in_pieces, but the producer cuts f32 inputs. A stage has all three pieces.
};

/// How the weights of a mixed-input loop lie: packed or as lines of bytes, and either along k or along m.
enum WeightForm : unsigned char { packed_weights, plain_weights, transposed_weights, plain_transposed_weights };
constexpr bool is_plain(int form) { return form == plain_weights || form == plain_transposed_weights; }
constexpr bool is_transposed(int form) { return form == transposed_weights || form == plain_transposed_weights; }

enum Input : unsigned char { no_input, input_a, input_b };

/// The values that `tile_n` may take in the launches of one compiled kernel: from the least to the most, in steps.
struct Widths {
  short least;
  short most;
  short step;

  [[nodiscard]] constexpr bool vary() const { return least != most; }
};

/// A kernel is compiled with the shape of its widest tile.
struct Shape {
  int tile_m;
  int tile_n;
  int consumers;  ///< Warpgroups that multiply.
  int k_slices;   ///< Parts of the block's k. If there are several, each has a producer and one consumer.
  int cluster_m;
  int cluster_n;
  int cluster_k;  ///< Blocks that each sum a part of k for one tile. It divides four.
  int stages;
  int store_buffers;  ///< For each warp.
  int max_subtile_columns;
  int d_bytes;
  int cached_auxiliaries;  ///< A bit for each of the formula's auxiliary operands that is kept in shared memory.
  int weight_bits;         ///< Of A, if it is decoded.
  int cutters;             ///< The producer's threads, in a cutting loop.
  MainLoop main_loop;
  bool is_pingpong;            ///< Consumers take whole tiles in turn, rather than each a part of every tile.
  bool reallocates_registers;  ///< The producer is a whole warpgroup, so that it can hand its registers to the
                               ///< consumers.
  bool a_is_k_major;
  bool b_is_k_major;
  bool d_is_transposed;  ///< The store buffers are laid out for a column-major D.
  // Auxiliary operands with an element for each of D's, of the same size, that pass through shared memory as D does.
  unsigned char staged_inputs;
  unsigned char staged_outputs;
  WeightForm weight_form;
  /// The input that comes twice, for the gates and then for the values. The tile's sizes are those of D.
  Input gated;
  bool is_interleaved;  ///< B's gates and values alternate, and are loaded as one matrix.
  Input gathered;
  // How many scales of each input a promoted loop finds in a stage: none, or one for each of some equal runs of lines.
  short a_scale_lines;
  short b_scale_lines;
  short groups;  ///< Their ends are kept in shared memory. Not compiled in.
  Widths widths;
  /// If the widths vary, what each launch shares out among the stages and the reduction buffer.
  unsigned char pool_kibibytes;

  /// The same kernel's shape in a launch with another of its widths.
  [[nodiscard]] constexpr Shape with_width(int columns) const {
    Shape other = *this;
    if (!widths.vary()) return other;
    other.tile_n = columns;
    const int fitting = (pool_bytes() - other.reduction_buffer_bytes()) / other.stage_bytes();
    other.stages = fitting < 0 ? 0 : fitting < max_stages ? fitting : max_stages;
    return other;
  }

  [[nodiscard]] constexpr int halves() const { return gated == no_input ? 1 : 2; }
  /// How many matrices of A, or of B, a stage has.
  [[nodiscard]] constexpr int copies_of(bool is_a) const {
    return gated == (is_a ? input_a : input_b) && !is_interleaved ? 2 : 1;
  }

  /// The blocks that share their loads.
  [[nodiscard]] constexpr int multicast_blocks() const { return cluster_m * cluster_n; }
  [[nodiscard]] constexpr int cluster() const { return multicast_blocks() * cluster_k; }
  /// The parts of k that meet in shared memory. With several, a launch is one wave of tiles.
  [[nodiscard]] constexpr int reduced_parts() const { return cluster_k * k_slices; }
  [[nodiscard]] constexpr OperandTile a() const {
    return {tile_m, a_is_k_major, cluster_n,
            k_tile_bytes / (main_loop == transposing   ? 4
                            : main_loop == mixed_input ? 1
                                                       : 2)};
  }
  [[nodiscard]] constexpr OperandTile b() const {
    return {is_interleaved ? 2 * tile_n : tile_n, b_is_k_major, cluster_m};
  }
  /// How many matrices stand for one input in a stage.
  [[nodiscard]] constexpr int pieces() const { return main_loop == cutting ? 3 : 1; }
  [[nodiscard]] constexpr int a_bytes() const {
    return pieces() * copies_of(true) *
           (main_loop == mixed_input ? tile_m * weight_tile_depth * weight_bits / 8 : a().bytes());
  }
  [[nodiscard]] constexpr int b_tiles_per_stage() const { return main_loop == mixed_input ? 2 : 1; }
  [[nodiscard]] constexpr int stage_bytes() const {
    return a_bytes() + pieces() * copies_of(false) * b_tiles_per_stage() * b().bytes();
  }
  [[nodiscard]] constexpr int stages_per_k_tile() const { return main_loop == in_pieces ? 3 : 1; }
  /// In elements of B.
  [[nodiscard]] constexpr int k_tile_depth(int b_bytes) const {
    return main_loop == cutting ? cut_depth : k_tile_bytes / b_bytes * b_tiles_per_stage() * stages_per_k_tile();
  }
  /// A cutting loop has a flag in the place of A's scales.
  [[nodiscard]] constexpr int scale_bytes(bool is_a) const {
    if (main_loop == cutting) return is_a ? 16 : 0;
    return (copies_of(is_a) * (is_a ? a_scale_lines : b_scale_lines) * 4 + 15) / 16 * 16;
  }
  /// The threads of each producer that copy what TMA cannot.
  [[nodiscard]] constexpr int copiers() const {
    if (gathered == no_input && a_scale_lines + b_scale_lines == 0) return 0;
    return reallocates_registers && k_slices == 1 ? 128 : 32;
  }

  [[nodiscard]] constexpr int consumers_per_tile() const { return is_pingpong || k_slices > 1 ? 1 : consumers; }
  [[nodiscard]] constexpr int row_blocks() const { return tile_m / consumers_per_tile() / wgmma_rows; }
  [[nodiscard]] constexpr int accumulators_per_thread() const { return halves() * row_blocks() * widths.most / 2; }
  /// Whether its tiles may be split among workers. The code for that takes registers, which some have none of.
  [[nodiscard]] constexpr bool can_share_tiles() const {
    return reduced_parts() == 1 && (main_loop != promoted || accumulators_per_thread() < 96) &&
           (!widths.vary() || row_blocks() == 1);
  }
  [[nodiscard]] constexpr int threads() const {
    return 128 * consumers + (cutters != 0 ? cutters : reallocates_registers ? 128 : 32 * k_slices);
  }

  /// Each warp writes D in subtiles of warp_rows by this many columns.
  [[nodiscard]] constexpr int subtile_columns() const {
    int columns = max_subtile_columns;
    while (widths.most % columns != 0 || columns * d_bytes > k_tile_bytes) columns /= 2;
    return columns;
  }
  [[nodiscard]] constexpr int subtile_bytes() const { return warp_rows * subtile_columns() * d_bytes; }
  [[nodiscard]] constexpr int subtiles() const { return row_blocks() * widths.most / subtile_columns(); }

  /// Whether some staged inputs are loaded only once the first subtiles have left their buffers.
  [[nodiscard]] constexpr bool refills_buffers() const { return staged_inputs != 0 && subtiles() > store_buffers; }
  /// The fence before a store by TMA waits for the thread's loads and stores, so it must not stand among such.
  [[nodiscard]] constexpr bool may_store_by_tma() const { return staged_outputs == 0 && !refills_buffers(); }

  /// A store buffer has a subtile for each staged input, the first of which D replaces.
  [[nodiscard]] constexpr int buffer_bytes() const { return (staged_inputs > 1 ? staged_inputs : 1) * subtile_bytes(); }
  /// One warp's store buffers, then a subtile for each staged output.
  [[nodiscard]] constexpr int staging_bytes() const {
    return store_buffers * buffer_bytes() + staged_outputs * subtile_bytes();
  }

  /// Of one cached auxiliary operand, and of all those of one consumer.
  [[nodiscard]] constexpr int vector_length() const {
    return widths.most > row_blocks() * wgmma_rows ? widths.most : row_blocks() * wgmma_rows;
  }
  [[nodiscard]] constexpr int cache_bytes() const {
    return halves() * count_bits(cached_auxiliaries) * vector_length() * 4;
  }

  [[nodiscard]] constexpr int reduction_buffer_bytes() const {
    return (reduced_parts() - 1) * halves() * tile_m * tile_n * 4 / cluster_k;
  }
  /// The store buffers that follow are swizzled, and so start on a multiple of 1024 bytes.
  [[nodiscard]] constexpr int pool_bytes() const {
    return 1024 * (widths.vary() ? pool_kibibytes : (stages * stage_bytes() + reduction_buffer_bytes() + 1023) / 1024);
  }
  /// How many stages have barriers.
  [[nodiscard]] constexpr int most_stages() const { return with_width(widths.least).stages; }

  // Shared memory holds the stages, the other parts of k, the store buffers, the cached auxiliary operands, the
  // stages' scales, the barriers and the groups.
  [[nodiscard]] constexpr int cache_offset() const { return pool_bytes() + 4 * consumers * staging_bytes(); }
  [[nodiscard]] constexpr int scales_offset() const { return cache_offset() + consumers * cache_bytes(); }
  [[nodiscard]] constexpr int barriers_offset() const {
    return scales_offset() + stages * (scale_bytes(true) + scale_bytes(false));
  }
  [[nodiscard]] constexpr int groups_offset() const { return barriers_offset() + 8 * (2 * most_stages() + 3); }
  [[nodiscard]] constexpr int shared_bytes() const { return groups_offset() + 8 * groups; }
};

}  // namespace gemmsmith::detail::cuda::hopper
