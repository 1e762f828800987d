// The sizes that follow from a multistage kernel's tile. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/lead.hpp"
#include "cuda/common/device/partial_sums.hpp"
#include "cuda/common/device/tile_scheduler.hpp"

namespace gemmsmith::detail::cuda::multistage {

/// What multiplies.
enum Unit : unsigned char {
  fma_unit,       ///< The ordinary floating-point units: f32 and c64.
  half_mma_unit,  ///< Tensor cores on f16, bf16, FP8 or 8-bit integers.
  word_mma_unit,  ///< Tensor cores on tf32, f64 or c128.
  pieces_unit,    ///< Tensor cores on f32 or c64, cut into bf16 pieces in registers.
};

/// The rows of A, or the columns of B, in one stage. Its own rows run along k if it is k-major.
///
/// A warp reads `piece_bytes` from each of several rows at once, and they must lie on different banks. Rows that are
/// whole multiples of 128 bytes have their pieces swizzled, which keeps copies fast. Others are padded by one piece.
struct Panel {
  int lines;
  int depth;
  bool is_k_major;
  int element_bytes;
  int piece_bytes;
  bool may_swizzle;

  /// In bytes, as is all that follows.
  [[nodiscard]] constexpr int row_bytes() const { return (is_k_major ? depth : lines) * element_bytes; }
  [[nodiscard]] constexpr bool is_swizzled() const { return may_swizzle && row_bytes() % 128 == 0; }
  [[nodiscard]] constexpr int pitch() const { return row_bytes() + (is_swizzled() ? 0 : piece_bytes); }
  [[nodiscard]] constexpr int bytes() const { return (is_k_major ? lines : depth) * pitch(); }
};

struct Tile {
  short m;
  short n;
  short warp_m;
  short warp_n;
  short depth;
  short stages;
};

/// How an input lies in global memory.
struct Source {
  bool is_k_major;
  unsigned char copy_bytes;  ///< 16, or as many as its alignment allows.

  /// cp.async copies no fewer than four bytes. Such rows are copied from the aligned address before them.
  [[nodiscard]] constexpr bool is_shifted() const { return copy_bytes < 4; }
};

/// The input that has both gates and values. Its panel holds the gates' lines and then the values', unless they are
/// interleaved in memory and stay so. Either way a thread sums both for the same elements of D.
enum Gated : unsigned char { ungated, gated_a, gated_b, interleaved_b };

struct Shape {
  Tile tile;  ///< Of the sums. With a gate, half of them make up a tile of D.
  Unit unit;
  unsigned char element_bytes;
  unsigned char weight_bits;  ///< Unless 0, A holds packed weights, and the depth is that of their tiles.
  Source a_source;
  Source b_source;
  Gated gated;

  [[nodiscard]] constexpr int halves() const { return gated == ungated ? 1 : 2; }
  /// How many rows, or columns, of D so many of the sums make.
  [[nodiscard]] constexpr int rows_in_d(int rows) const { return gated == gated_a ? rows / 2 : rows; }
  [[nodiscard]] constexpr int columns_in_d(int columns) const { return gated >= gated_b ? columns / 2 : columns; }

  [[nodiscard]] constexpr int threads() const { return 32 * (tile.m / tile.warp_m) * (tile.n / tile.warp_n); }

  /// Whether a k-tile's copies are spread among its multiplications. A scheduler often has only one or two warps of
  /// f64 or c128, which the barrier keeps in step, so the tensor cores would idle through a burst of copies.
  [[nodiscard]] constexpr bool spreads_copies() const { return unit == word_mma_unit && element_bytes >= 8; }

  /// Tensor cores read either orientation. The ordinary units want neighbouring lines side by side, so copies
  /// transpose.
  [[nodiscard]] constexpr Panel panel(int lines, Source source) const {
    if (unit == fma_unit) return {lines, tile.depth, false, element_bytes, 16, false};
    if (unit == half_mma_unit) return {lines, tile.depth, source.is_k_major, element_bytes, 16, !source.is_shifted()};
    return {lines, tile.depth, source.is_k_major, element_bytes, source.is_k_major ? 4 * element_bytes : 32, true};
  }
  [[nodiscard]] constexpr Panel a() const { return panel(tile.m, a_source); }
  [[nodiscard]] constexpr Panel b() const { return panel(tile.n, b_source); }
  [[nodiscard]] constexpr int a_bytes() const {
    return weight_bits == 0 ? a().bytes() : tile.m * tile.depth * weight_bits / 8;
  }
  [[nodiscard]] constexpr int stage_bytes() const { return a_bytes() + b().bytes(); }

  // The accumulators of a row of warps pass through shared memory a subtile at a time, those of any gates first. The
  // padding keeps the stores off shared banks.
  [[nodiscard]] constexpr int accumulator_bytes() const { return element_bytes < 4 ? 4 : element_bytes; }
  [[nodiscard]] constexpr int subtile_rows() const { return unit == fma_unit ? 32 : 16; }
  [[nodiscard]] constexpr int subtile_pitch() const {
    return columns_in_d(tile.n) + (unit == fma_unit ? 4 : element_bytes == 16 ? 1 : 8);
  }

  /// Whether a lane's runs of accumulators are 16 bytes as they will lie in D. Those of four lanes then fill two
  /// sectors.
  [[nodiscard]] constexpr bool holds_runs_of_d(int d_bytes) const {
    return (unit == fma_unit || element_bytes == 8) && d_bytes == element_bytes;
  }

  /// The sums that change blocks together where a cluster adds up the parts of k: four from each lane of a warp.
  [[nodiscard]] constexpr int parcel_bytes() const { return 4 * 32 * accumulator_bytes(); }
  [[nodiscard]] constexpr int parcels() const { return tile.m * tile.n / (4 * 32); }
  [[nodiscard]] constexpr unsigned parcels_of_block(unsigned parts) const {
    return (static_cast<unsigned>(parcels()) + parts - 1) / parts;
  }
  /// A block's parcels from every part.
  [[nodiscard]] constexpr int cluster_reduction_bytes(int parts) const {
    return parts * static_cast<int>(parcels_of_block(static_cast<unsigned>(parts))) * parcel_bytes();
  }

  /// A short k leaves stages unused, and so room for more blocks.
  [[nodiscard]] constexpr int shared_bytes(long long k_tiles) const {
    const int subtiles = tile.m / tile.warp_m * halves() * subtile_rows() * subtile_pitch() * accumulator_bytes();
    const int stages = (k_tiles < tile.stages ? static_cast<int>(k_tiles) : tile.stages) * stage_bytes();
    return subtiles > stages ? subtiles : stages;
  }
};

/// How many neighbours in a row of D one store writes, if the row is aligned to them.
constexpr int stored_vector_length(int d_bytes) { return d_bytes == 1 ? 8 : 16 / d_bytes; }

/// What the layout of D allows. Each allows what those before it do.
enum Stores : unsigned char { of_elements, of_vectors, of_sectors };

struct Parameters {
  StridedProduct product;
  Schedule schedule;         ///< Only its order of tiles, and its counts of them and of k-tiles, are used.
  PartialMatrices partials;  ///< Each part of k is a block's work. A single one goes straight to D.
  long long to_values;       ///< In bytes, from the gates, with which a gated input starts.
  Stores stores;
  SkipFlagArgument skip_flag;
  Lead lead;
};

}  // namespace gemmsmith::detail::cuda::multistage
