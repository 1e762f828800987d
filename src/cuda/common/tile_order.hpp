// The order in which a kernel's workers take the tiles of D.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "cuda/common/device/tile_scheduler.hpp"
#include "cuda/common/group_sizes.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda {

struct TileOrder {
  std::uint8_t raster_group = 0;  ///< Zero makes a wave as square as it can be.
  bool is_hilbert = false;

  bool operator==(const TileOrder&) const = default;
};

/// A schedule of whole tiles, without its k-tiles. Extents and the number of tiles must fit in 31 bits.
/// Groups along m or n may have fewer tiles than it says. For a triangle, `tile_m` must be a multiple of `tile_n`.
inline Schedule order_tiles(const Geometry& geometry, int tile_m, int tile_n, int workers, Triangle triangle,
                            TileOrder order = {}) {
  const auto count = [](std::int64_t extent, int tile) {
    return (static_cast<unsigned>(extent) + unsigned(tile) - 1) / unsigned(tile);
  };
  Schedule schedule{};
  schedule.tile_rows = count(geometry.m, tile_m);
  schedule.tile_columns = count(geometry.n, tile_n);
  schedule.workers = static_cast<unsigned>(workers);
  schedule.whole_tiles = schedule.tile_rows * schedule.tile_columns * static_cast<unsigned>(geometry.batch.count());

  if (triangle != Triangle::none) {
    schedule.tile_columns = schedule.tile_rows * static_cast<unsigned>(tile_m / tile_n);
    schedule.whole_tiles = schedule.tiles_in_triangle() * static_cast<unsigned>(geometry.batch.count());
    schedule.raster_group = std::max(
        1U, static_cast<unsigned>(std::sqrt(static_cast<float>(workers * tile_n) / static_cast<float>(tile_m))));
    return schedule;
  }

  if (geometry.grouping == Grouping::m || geometry.grouping == Grouping::n) {
    // The tiles of a group that share their weights run together.
    constexpr int raster_lines = 2048;
    schedule.whole_tiles = static_cast<unsigned>(most_tiles(geometry, tile_m, tile_n));
    schedule.groups_are_columns = geometry.grouping == Grouping::n;
    schedule.raster_group = static_cast<unsigned>(raster_lines / (schedule.groups_are_columns ? tile_n : tile_m));
    return schedule;
  }

  const auto height = static_cast<float>(tile_m);
  const auto width = static_cast<float>(tile_n);
  // The operand along the raster groups is read once for each of them, so they cut the shorter side.
  schedule.groups_are_columns =
      static_cast<float>(schedule.tile_columns) * width < static_cast<float>(schedule.tile_rows) * height;
  const unsigned across = std::max(1U, schedule.groups_are_columns ? schedule.tile_columns : schedule.tile_rows);
  if (order.raster_group != 0) {
    schedule.raster_group = std::min<unsigned>(order.raster_group, across);
  } else if (schedule.whole_tiles <= schedule.workers) {
    schedule.raster_group = across;
  } else {
    const float square =
        std::sqrt(static_cast<float>(workers) * (schedule.groups_are_columns ? height / width : width / height));
    const unsigned groups = std::max(1U, static_cast<unsigned>(static_cast<float>(across) / square + 0.4F));
    schedule.raster_group = (across + groups - 1) / groups;
  }
  if (order.is_hilbert) schedule.raster_group = std::bit_floor(schedule.raster_group);
  schedule.is_hilbert = order.is_hilbert;
  return schedule;
}

}  // namespace gemmsmith::detail::cuda
