// The tiles of the multistage kernel, for each unit and size of element.
#pragma once

#include <array>
#include <span>

#include "cuda/multistage/device/shape.hpp"

namespace gemmsmith::detail::cuda::multistage {

enum Use : unsigned char {
  for_all,
  for_unaligned,    ///< Aligned operands have better tiles, and planning is quicker without these.
  for_odd_pitches,  ///< Moving shifted rows into place lengthens a k-tile, so these have more warps or more depth.
  for_tuner,
};

struct Variant {
  Tile tile;
  short blocks_per_multiprocessor;  ///< Sets the budget of registers.
  Use use = for_all;
};

// A tile is {m, n, warp_m, warp_n, depth, stages}.
inline constexpr auto f32_variants = std::to_array<Variant>({
    {{128, 128, 64, 64, 8, 4}, 2},
    {{128, 64, 64, 32, 16, 3}, 3},
    {{64, 64, 32, 32, 16, 3}, 4},
    {{128, 32, 32, 32, 16, 3}, 4},
    {{128, 16, 32, 16, 32, 3}, 4},
    {{32, 32, 32, 16, 16, 3}, 10},
    {{128, 256, 64, 64, 16, 3}, 1, for_tuner},
    {{128, 128, 64, 64, 16, 3}, 2, for_tuner},
});

inline constexpr auto c64_variants = std::to_array<Variant>({
    {{128, 128, 64, 32, 16, 3}, 1},
    {{64, 64, 32, 32, 8, 3}, 3},
    {{64, 32, 32, 16, 8, 3}, 4},
    {{64, 16, 32, 16, 16, 3}, 4},
    {{32, 16, 32, 16, 8, 3}, 16},
    {{128, 128, 64, 32, 8, 3}, 1, for_tuner},
});

inline constexpr auto f32_pieces_variants = std::to_array<Variant>({
    {{64, 64, 32, 32, 32, 3}, 3},
    {{64, 32, 16, 32, 32, 3}, 4},
    {{32, 32, 16, 16, 32, 4}, 5},
    {{64, 16, 16, 16, 32, 4}, 4},
});

inline constexpr auto c64_pieces_variants = std::to_array<Variant>({
    {{64, 64, 32, 16, 16, 4}, 1},
    {{64, 32, 32, 16, 16, 4}, 2},
    {{32, 32, 16, 16, 16, 4}, 4},
    {{16, 16, 16, 16, 16, 3}, 12},
});

inline constexpr auto half_variants = std::to_array<Variant>({
    {{128, 256, 64, 64, 32, 3}, 1},
    {{128, 128, 64, 64, 32, 3}, 2},
    {{64, 128, 32, 64, 32, 3}, 3},
    {{64, 64, 32, 32, 64, 3}, 3},
    {{64, 64, 32, 32, 32, 3}, 5},
    {{128, 16, 32, 16, 64, 4}, 3},
    {{32, 32, 16, 16, 64, 3}, 6},
    {{32, 32, 32, 32, 32, 3}, 12},
    {{16, 16, 16, 16, 32, 3}, 24},
    {{16, 256, 16, 64, 32, 3}, 5, for_unaligned},
    {{16, 128, 16, 32, 32, 3}, 8, for_unaligned},
    {{32, 128, 32, 32, 32, 3}, 6, for_unaligned},
    {{128, 32, 32, 32, 32, 3}, 6, for_unaligned},
    {{16, 64, 16, 32, 32, 3}, 12, for_unaligned},
    {{32, 64, 32, 32, 32, 3}, 8, for_unaligned},
    {{128, 64, 32, 32, 32, 3}, 2, for_odd_pitches},
    {{64, 32, 16, 32, 32, 3}, 5, for_odd_pitches},
    {{32, 64, 16, 32, 32, 3}, 5, for_odd_pitches},
    {{64, 16, 16, 16, 32, 3}, 7, for_odd_pitches},
    {{64, 128, 32, 32, 64, 3}, 2, for_odd_pitches},
    {{16, 64, 16, 16, 64, 3}, 6, for_odd_pitches},
    {{64, 16, 16, 16, 64, 3}, 6, for_odd_pitches},
    {{16, 16, 16, 16, 64, 3}, 14, for_odd_pitches},
    {{128, 256, 64, 64, 64, 3}, 1, for_tuner},
    {{128, 64, 64, 32, 64, 3}, 2, for_tuner},
});

inline constexpr auto byte_variants = std::to_array<Variant>({
    {{128, 256, 64, 64, 64, 3}, 1},
    {{128, 128, 64, 64, 64, 3}, 2},
    {{64, 64, 32, 32, 128, 3}, 3},
    {{128, 16, 32, 16, 128, 4}, 2},
});

/// The depth is that of a block of scales.
inline constexpr auto fp8_variants = std::to_array<Variant>({
    {{128, 128, 64, 32, 128, 3}, 1},
    {{64, 64, 32, 32, 128, 3}, 2},
    {{128, 16, 32, 16, 128, 4}, 2},
});

inline constexpr auto weight_variants = std::to_array<Variant>({
    {{256, 64, 32, 64, 128, 2}, 1},
    {{128, 64, 32, 64, 128, 3}, 2},
    {{128, 16, 32, 16, 128, 3}, 3},
    {{64, 16, 32, 16, 128, 3}, 4},
});

inline constexpr auto tf32_variants = std::to_array<Variant>({
    {{128, 128, 64, 64, 16, 4}, 2},
    {{64, 64, 32, 32, 32, 3}, 3},
    {{128, 16, 32, 16, 32, 4}, 2},
    {{32, 32, 16, 16, 32, 4}, 6},
    {{128, 256, 64, 64, 16, 3}, 1, for_tuner},
});

inline constexpr auto f64_variants = std::to_array<Variant>({
    {{128, 128, 64, 32, 16, 3}, 1},
    {{128, 64, 64, 32, 16, 4}, 2},
    {{64, 64, 32, 32, 16, 3}, 3},
    {{64, 64, 32, 32, 16, 4}, 3},
    {{64, 64, 32, 16, 32, 3}, 2},
    {{128, 16, 32, 16, 16, 4}, 2},
    {{64, 32, 32, 16, 16, 4}, 4},
    {{64, 32, 32, 16, 32, 3}, 3},
    {{32, 32, 16, 16, 32, 4}, 3},
    {{32, 32, 16, 16, 16, 4}, 6},
    {{16, 16, 16, 16, 16, 3}, 16},
    {{16, 64, 16, 16, 16, 3}, 6},
    {{64, 16, 16, 16, 16, 3}, 6},
    {{32, 32, 16, 16, 32, 3}, 4, for_tuner},
    {{128, 128, 32, 64, 16, 4}, 1, for_tuner},
    {{128, 64, 32, 32, 16, 4}, 1, for_tuner},
});

inline constexpr auto c128_variants = std::to_array<Variant>({
    {{128, 64, 32, 32, 16, 4}, 1},
    {{64, 64, 32, 32, 8, 4}, 2},
    {{64, 32, 16, 32, 8, 4}, 3},
    {{64, 32, 16, 16, 16, 4}, 2},
    {{32, 32, 16, 16, 16, 3}, 4},
    {{32, 32, 16, 16, 8, 4}, 4},
    {{16, 16, 16, 16, 8, 3}, 16},
    {{64, 16, 16, 16, 8, 3}, 4},
    {{64, 16, 16, 16, 16, 3}, 3},
    {{64, 32, 32, 16, 8, 3}, 3, for_tuner},
});

inline std::span<const Variant> variants_for(Unit unit, int element_bytes) {
  using Variants = std::span<const Variant>;
  if (unit == fma_unit) return element_bytes == 4 ? Variants(f32_variants) : c64_variants;
  if (unit == pieces_unit) return element_bytes == 4 ? Variants(f32_pieces_variants) : c64_pieces_variants;
  if (unit == half_mma_unit) return element_bytes == 1 ? Variants(byte_variants) : half_variants;
  if (element_bytes == 4) return tf32_variants;
  return element_bytes == 8 ? Variants(f64_variants) : c128_variants;
}

}  // namespace gemmsmith::detail::cuda::multistage
