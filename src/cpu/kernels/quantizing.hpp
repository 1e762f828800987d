// Turns blocks of A into integers, for Math::int8.
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

inline constexpr int float_block_bytes = quantized_block * sizeof(float);

/// The largest magnitude of a block of f32. A NaN counts as larger than any number.
[[gnu::always_inline]] static inline float largest_in_block(const std::byte* block) {
  std::int32_t largest = 0;
  for (int step = 0; step < quantized_block; ++step) {
    const auto magnitude = static_cast<std::int32_t>(load<std::uint32_t>(block + 4 * step) & 0x7FFFFFFFU);
    largest = magnitude > largest ? magnitude : largest;
  }
  return float_of_bits(static_cast<unsigned>(largest));
}

/// One whose inverse is finite. An infinity or a NaN becomes the scale, and so reaches every result of its row.
[[gnu::always_inline]] static inline float scale_for(float largest, float largest_code) {
  const float wanted = largest / largest_code;
  return wanted < 0x1p-126F ? 0x1p-126F : wanted;
}

/// To the nearest integers, for magnitudes below 2^22.
template <class Floats>
[[gnu::always_inline]] static inline auto rounded(Floats values) {
  constexpr float whole_numbers = 0x1.8p23F;  // After adding this, the low bits hold the integer.
  using Words = Vector<std::uint32_t, sizeof values>;
  return __builtin_bit_cast(Words, values + whole_numbers) - __builtin_bit_cast(std::uint32_t, whole_numbers);
}

/// Calls `visit.operator()<Rows>(first_row)` for tiles of `TileRows` rows, and then for smaller ones. Meanwhile it
/// fetches the weights of the next panel, whose columns are too short for the hardware to foresee.
template <int TileRows, class Visit>
[[gnu::always_inline]] static inline void for_each_tile(const QuantizedTiles& tiles, Visit visit) {
  const std::int64_t share = tiles.next.columns * TileRows / tiles.rows + 1;
  std::int64_t fetched = 0;
  std::int64_t row = 0;
  for (; row + TileRows <= tiles.rows; row += TileRows) {
    for (const std::int64_t end = least(fetched + share, tiles.next.columns); fetched < end; ++fetched) {
      for (std::int64_t done = 0; done < tiles.next.bytes + 63; done += 64)
        __builtin_prefetch(tiles.next.data + fetched * tiles.next.stride + least(done, tiles.next.bytes - 1), 0, 2);
    }
    visit.template operator()<TileRows>(row);
  }
  for (; TileRows > 2 && row + 2 <= tiles.rows; row += 2) visit.template operator()<2>(row);
  if (row < tiles.rows) visit.template operator()<1>(row);
}

}  // namespace gemmsmith::detail::cpu
