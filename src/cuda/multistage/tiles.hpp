// The tiles of the multistage kernel, for each unit and size of element.
#pragma once

#include <array>
#include <span>

#include "cuda/multistage/device/shape.hpp"

namespace gemmsmith::detail::cuda::multistage {

struct Variant {
  Tile tile;
  short blocks_per_multiprocessor;  ///< Sets the budget of registers.
  float efficiency;                 ///< The share of the unit's peak that its main loop reaches.
  bool tuning_only = false;
};

// A tile is {m, n, warp_m, warp_n, depth, stages}.
inline constexpr auto f32_variants = std::to_array<Variant>({
    {{128, 64, 64, 32, 16, 3}, 3, 0.81F},
    {{64, 64, 32, 32, 16, 3}, 4, 0.76F},
    {{128, 16, 32, 16, 32, 3}, 4, 0.45F},
    {{128, 256, 64, 64, 16, 3}, 1, 0.8F, true},
    {{128, 128, 64, 64, 8, 4}, 2, 0.8F, true},
    {{128, 128, 64, 64, 16, 3}, 2, 0.8F, true},
});

inline constexpr auto c64_variants = std::to_array<Variant>({
    {{128, 128, 64, 32, 16, 3}, 1, 0.93F},
    {{64, 64, 32, 32, 8, 3}, 3, 0.82F},
    {{64, 16, 32, 16, 16, 3}, 4, 0.8F},
    {{128, 128, 64, 32, 8, 3}, 1, 0.9F, true},
});

inline constexpr auto half_variants = std::to_array<Variant>({
    {{128, 256, 64, 64, 32, 3}, 1, 0.9F},
    {{128, 128, 64, 64, 32, 3}, 2, 0.85F},
    {{64, 64, 32, 32, 64, 3}, 3, 0.5F},
    {{128, 16, 32, 16, 64, 4}, 2, 0.25F},
    {{128, 256, 64, 64, 64, 3}, 1, 0.9F, true},
    {{128, 64, 64, 32, 64, 3}, 2, 0.7F, true},
});

inline constexpr auto byte_variants = std::to_array<Variant>({
    {{128, 256, 64, 64, 64, 3}, 1, 0.9F},
    {{128, 128, 64, 64, 64, 3}, 2, 0.85F},
    {{64, 64, 32, 32, 128, 3}, 3, 0.5F},
    {{128, 16, 32, 16, 128, 4}, 2, 0.25F},
});

inline constexpr auto weight_variants = std::to_array<Variant>({
    {{256, 64, 32, 64, 128, 2}, 1, 0.7F},
    {{128, 64, 32, 64, 128, 3}, 2, 0.7F},
    {{128, 16, 32, 16, 128, 3}, 3, 0.3F},
    {{64, 16, 32, 16, 128, 3}, 4, 0.3F},
});

inline constexpr auto tf32_variants = std::to_array<Variant>({
    {{128, 128, 64, 64, 16, 4}, 2, 0.7F},
    {{64, 64, 32, 32, 32, 3}, 3, 0.45F},
    {{128, 16, 32, 16, 32, 4}, 2, 0.2F},
    {{128, 256, 64, 64, 16, 3}, 1, 0.7F, true},
});

inline constexpr auto f64_variants = std::to_array<Variant>({
    {{128, 128, 64, 32, 16, 3}, 1, 0.97F},
    {{64, 64, 32, 32, 16, 3}, 2, 0.93F},
    {{128, 16, 32, 16, 16, 4}, 2, 0.5F},
    {{128, 128, 32, 64, 16, 4}, 1, 0.97F, true},
    {{128, 64, 32, 32, 16, 4}, 1, 0.95F, true},
});

inline constexpr auto c128_variants = std::to_array<Variant>({
    {{64, 64, 32, 32, 8, 4}, 2, 0.98F},
    {{64, 32, 32, 16, 8, 3}, 3, 0.94F},
    {{128, 64, 32, 32, 8, 4}, 1, 0.97F, true},
});

inline std::span<const Variant> variants_for(Unit unit, int element_bytes) {
  using Variants = std::span<const Variant>;
  if (unit == fma_unit) return element_bytes == 4 ? Variants(f32_variants) : c64_variants;
  if (unit == half_mma_unit) return element_bytes == 1 ? Variants(byte_variants) : half_variants;
  if (element_bytes == 4) return tf32_variants;
  return element_bytes == 8 ? Variants(f64_variants) : c128_variants;
}

}  // namespace gemmsmith::detail::cuda::multistage
