// The sizes that follow from a multistage kernel's tile. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"
#include "cuda/common/device/tile_scheduler.hpp"

namespace gemmsmith::detail::cuda::multistage {

/// What multiplies.
enum Unit : unsigned char {
  fma_unit,       ///< The ordinary floating-point units: f32 and c64.
  half_mma_unit,  ///< Tensor cores on f16, bf16 or 8-bit integers.
  word_mma_unit,  ///< Tensor cores on tf32, f64 or c128.
};

/// The rows of A, or the columns of B, in one stage: rows of steps if it is k-major, else rows of lines.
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

/// A warp's results pass through shared memory this many rows at a time.
inline constexpr int slab_rows = 32;

struct Shape {
  Tile tile;
  Unit unit;
  unsigned char element_bytes;
  unsigned char weight_bits;  ///< Unless 0, A holds packed integer weights, and the depth is that of their tiles.
  bool a_is_k_major;          ///< In global memory.
  bool b_is_k_major;

  [[nodiscard]] constexpr int threads() const { return 32 * (tile.m / tile.warp_m) * (tile.n / tile.warp_n); }

  /// Tensor cores read either orientation. The ordinary units want neighbouring lines side by side, so copies
  /// transpose.
  [[nodiscard]] constexpr Panel panel(int lines, bool source_is_k_major) const {
    if (unit == fma_unit) return {lines, tile.depth, false, element_bytes, 16, false};
    if (unit == half_mma_unit) return {lines, tile.depth, source_is_k_major, element_bytes, 16, true};
    return {lines, tile.depth, source_is_k_major, element_bytes, source_is_k_major ? 4 * element_bytes : 32, true};
  }
  [[nodiscard]] constexpr Panel a() const { return panel(tile.m, a_is_k_major); }
  [[nodiscard]] constexpr Panel b() const { return panel(tile.n, b_is_k_major); }
  [[nodiscard]] constexpr int a_bytes() const {
    return weight_bits == 0 ? a().bytes() : tile.m * tile.depth * weight_bits / 8;
  }
  [[nodiscard]] constexpr int stage_bytes() const { return a_bytes() + b().bytes(); }

  [[nodiscard]] constexpr int sum_bytes() const { return element_bytes < 4 ? 4 : element_bytes; }
  [[nodiscard]] constexpr int slab_pitch() const { return tile.warp_n + 1; }
  [[nodiscard]] constexpr int shared_bytes() const {
    const int slabs = threads() / 32 * slab_rows * slab_pitch() * sum_bytes();
    return slabs > tile.stages * stage_bytes() ? slabs : tile.stages * stage_bytes();
  }
};

struct Parameters {
  StridedProduct product;
  Schedule schedule;  ///< Only its order of tiles, and its counts of them and of steps, are used.
  unsigned parts;     ///< Of k. Each is a block's work.
  void* partial_sums;
  unsigned* counters;
};

}  // namespace gemmsmith::detail::cuda::multistage
