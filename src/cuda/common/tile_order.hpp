// The order in which a kernel's workers take the tiles of D.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "cuda/common/device/tile_scheduler.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda {

struct TileOrder {
  std::uint8_t band = 0;  ///< Zero makes a wave as square as it can be.
  bool is_hilbert = false;
};

/// A schedule of whole tiles, without its steps. Extents and the number of tiles must fit in 31 bits.
inline Schedule order_tiles(const Geometry& geometry, int tile_m, int tile_n, int workers, TileOrder order = {}) {
  const auto count = [](std::int64_t extent, int tile) {
    return (static_cast<unsigned>(extent) + unsigned(tile) - 1) / unsigned(tile);
  };
  Schedule schedule{};
  schedule.tile_rows = count(geometry.m, tile_m);
  schedule.tile_columns = count(geometry.n, tile_n);
  schedule.workers = static_cast<unsigned>(workers);
  schedule.whole_tiles = schedule.tile_rows * schedule.tile_columns * static_cast<unsigned>(geometry.batch.count());

  const auto height = static_cast<float>(tile_m);
  const auto width = static_cast<float>(tile_n);
  // The operand along the bands is read once for each of them, so they cut the shorter side.
  schedule.bands_are_columns =
      static_cast<float>(schedule.tile_columns) * width < static_cast<float>(schedule.tile_rows) * height;
  const unsigned across = std::max(1U, schedule.bands_are_columns ? schedule.tile_columns : schedule.tile_rows);
  if (order.band != 0) {
    schedule.band = std::min<unsigned>(order.band, across);
  } else if (schedule.whole_tiles <= schedule.workers) {
    schedule.band = across;
  } else {
    const float square =
        std::sqrt(static_cast<float>(workers) * (schedule.bands_are_columns ? height / width : width / height));
    const unsigned bands = std::max(1U, static_cast<unsigned>(static_cast<float>(across) / square + 0.4F));
    schedule.band = (across + bands - 1) / bands;
  }
  if (order.is_hilbert) schedule.band = std::bit_floor(schedule.band);
  schedule.is_hilbert = order.is_hilbert;
  return schedule;
}

}  // namespace gemmsmith::detail::cuda
