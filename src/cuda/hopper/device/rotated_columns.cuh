// A B whose k is not contiguous is loaded in groups of 64 columns, each row of which should be one cache line. If a
// tile is an odd number of half groups wide, every other tile starts in the middle of a line, and would take twice the
// requests. Such a tile is rotated: its first half group is loaded last, so that all the others are whole lines.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int half_group = wgmma_rows / 2;
/// More accumulators would spill, and their tiles are not short of loads.
inline constexpr bool may_rotate =
    variant::main_loop == plain && variant::b_is_k_major == 0 && variant::gated == no_input && !is_grouped &&
    variant::tile_n > wgmma_rows&& accumulator_count <= 128 && (narrows || variant::tile_n % wgmma_rows == half_group);

/// A tile across D's edge is not.
inline bool is_rotated(const Parameters& parameters, const WorkTile& tile) {
  const int width = tile_width(parameters);
  return may_rotate && width % wgmma_rows == half_group && tile.column % wgmma_rows == half_group &&
         tile.column_end - tile.column >= width;
}

/// Puts the accumulators in the order of the tile's columns.
inline void rotate_back(Accumulators& accumulators, const Parameters& parameters, const WorkTile& tile) {
  if (!is_rotated(parameters, tile)) return;
  // A thread's accumulators in a half group, and those before the last half group of the widest rotated tile.
  constexpr int moved = half_group / 2;
  constexpr int most_before = (variant::tile_n - half_group) / wgmma_rows * 2 * moved;
#pragma unroll
  for (int first = 0; first < accumulator_count; first += variant::tile_n / 2) {
#pragma unroll
    for (int index = first; index < first + moved; ++index) {
      Accumulator last = accumulators[index + most_before];
#pragma unroll
      for (int before = most_before - 2 * moved; 2 * (before + moved) >= variant::least_width; before -= 2 * moved)
        last = 4 * used_quads(parameters) == before + moved ? accumulators[index + before] : last;
#pragma unroll
      for (int place = index + most_before; place > index; place -= moved)
        accumulators[place] = accumulators[place - moved];
      accumulators[index] = last;
    }
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
