// The shape and types of this variant of the staged kernel, and each warp's place in the tile.
#pragma once

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/shared_memory.cuh"
#include "cuda/kernels/staged/shape.hpp"

namespace gemmsmith::detail::cuda::staged {

using Element = Stored<variant::input_type>;
inline constexpr int sum_type = sizeof(Element) < 4 ? f32 : variant::input_type;
using Sum = Stored<sum_type>;

inline constexpr Shape shape{
    {variant::tile_m, variant::tile_n, variant::warp_m, variant::warp_n, variant::depth, variant::stages},
    static_cast<Unit>(variant::unit),
    sizeof(Element),
    variant::a_is_k_major != 0,
    variant::b_is_k_major != 0};
inline constexpr int threads = shape.threads();

inline int lane() { return static_cast<int>(threadIdx.x % 32); }
inline int warp() { return static_cast<int>(threadIdx.x / 32); }
inline int warp_row() { return warp() % (variant::tile_m / variant::warp_m) * variant::warp_m; }
inline int warp_column() { return warp() / (variant::tile_m / variant::warp_m) * variant::warp_n; }

/// Where one operand lies in a stage, in bytes.
template <bool IsA>
struct InStage {
  static constexpr Panel panel = IsA ? shape.a() : shape.b();
  static constexpr bool is_k_major = panel.is_k_major;
  static constexpr int start = IsA ? 0 : shape.a().bytes();
  static constexpr int line_stride = panel.line_stride();
  static constexpr int depth_stride = panel.depth_stride();

  /// `line` counts from the warp's first. Keep what differs between lanes in a call of its own, and add distance() for
  /// the rest: it then becomes part of the instruction.
  static int offset(int line, int step) { return start + distance((IsA ? warp_row() : warp_column()) + line, step); }
  static constexpr int distance(int lines, int steps) { return lines * line_stride + steps * depth_stride; }
};

/// An element as the product uses it.
template <bool IsA, class Value>
Value conjugated_if_asked(Value value) {
  if constexpr (is_complex(variant::input_type) && (IsA ? variant::conjugates_a : variant::conjugates_b) != 0)
    value.imaginary = -value.imaginary;
  return value;
}

}  // namespace gemmsmith::detail::cuda::staged
