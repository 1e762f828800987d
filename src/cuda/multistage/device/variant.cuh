// The shape and types of this variant of the multistage kernel, and each warp's place in the tile.
#pragma once

#include "cuda/common/device/elements.cuh"
#include "cuda/common/device/shared_memory.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/multistage/device/shape.hpp"

namespace gemmsmith::detail::cuda::multistage {

using Element = Stored<variant::b_type>;
using Accumulator = Stored<variant::accumulator_type>;

inline constexpr Shape shape{
    {variant::tile_m, variant::tile_n, variant::warp_m, variant::warp_n, variant::depth, variant::stages},
    static_cast<Unit>(variant::unit),
    sizeof(Element),
    variant::weight_bits,
    {variant::a_is_k_major != 0, variant::a_copy_bytes},
    {variant::b_is_k_major != 0, variant::b_copy_bytes},
    static_cast<Gated>(variant::gated)};
inline constexpr int threads = shape.threads();
inline constexpr bool has_fp8 = variant::b_type == e4m3 || variant::b_type == e5m2;

inline int warp() { return static_cast<int>(threadIdx.x / 32); }
// A block's and a warp's parts of D.
inline constexpr int tile_rows = shape.rows_in_d(variant::tile_m);
inline constexpr int tile_columns = shape.columns_in_d(variant::tile_n);
inline constexpr int warp_rows = shape.rows_in_d(variant::warp_m);
inline constexpr int warp_columns = shape.columns_in_d(variant::warp_n);
inline constexpr int warps_down = tile_rows / warp_rows;

inline int warp_row(int number = warp()) { return number % warps_down * warp_rows; }
inline int warp_column(int number = warp()) { return number / warps_down * warp_columns; }

/// A block's work. Loaders, the main loop and the epilogue take their bounds from it.
struct WorkTile {
  unsigned matrix;
  unsigned part;
  int row;
  int column;
  int first_k;
  // From there to the edges of the matrix, which may be beyond the tile, and to the end of the part.
  int rows;
  int columns;
  int depth;

  [[nodiscard]] unsigned first_k_tile() const { return static_cast<unsigned>(first_k) / variant::depth; }
  [[nodiscard]] unsigned k_tiles() const { return static_cast<unsigned>(depth + variant::depth - 1) / variant::depth; }
};

/// Where one input lies in a stage, in bytes.
template <bool IsA>
struct InStage {
  static constexpr Panel panel = IsA ? shape.a() : shape.b();
  static constexpr bool is_k_major = panel.is_k_major;
  /// Whether the first half of the panel's lines are gates.
  static constexpr bool has_halves = variant::gated == (IsA ? gated_a : gated_b);
  /// The panel's lines for each of D's, unless it has halves.
  static constexpr int spread = !IsA && variant::gated == interleaved_b ? 2 : 1;

  /// Of element (line, step) of the block's panel.
  static constexpr int offset(int line, int step) {
    constexpr int start = IsA ? 0 : shape.a_bytes();
    constexpr int pitch = panel.pitch();
    constexpr int piece = panel.piece_bytes;
    const int row = is_k_major ? line : step;
    const int within = (is_k_major ? step : line) * static_cast<int>(sizeof(Element));
    return start + row * pitch + (is_swizzled ? within ^ (row * piece % 128) : within);
  }

  /// Of the element that lies `lines` and `steps` on from the one at `from`, neither sum carrying a bit. Given
  /// constants, this costs a load no instruction of its own.
  static constexpr int moved(int from, int lines, int steps) {
    const int distance = offset(lines, steps) - offset(0, 0);
    return is_swizzled ? (from ^ (distance % 128)) + distance / 128 * 128 : from + distance;
  }

  static int warp_line() { return IsA ? warp_row() : spread * warp_column(); }
  /// How far one of a warp's lines lies from its first. It has the same share of both halves.
  static constexpr int in_panel(int line) {
    constexpr int share = IsA ? warp_rows : warp_columns;
    return has_halves ? line / share * (IsA ? tile_rows : tile_columns) + line % share : line;
  }

 private:
  static constexpr bool is_swizzled = panel.is_swizzled();
};

/// An element as the product uses it.
template <bool IsA, class Value>
Value conjugated_if_asked(Value value) {
  if constexpr (is_complex(variant::b_type) && (IsA ? variant::conjugates_a : variant::conjugates_b) != 0)
    value.imaginary = -value.imaginary;
  return value;
}

}  // namespace gemmsmith::detail::cuda::multistage
