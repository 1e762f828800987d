// What the host can say about the groups of a product, whose ends only the device knows.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "problem/task.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {

/// However the groups cut the product. Exact for one without groups, or with groups along k.
inline std::int64_t most_tiles(const Geometry& geometry, int tile_m, int tile_n) {
  const std::int64_t count = geometry.batch.count();
  const auto along = [&](Grouping axis, std::int64_t extent, int tile) {
    if (geometry.grouping != axis) return divide_up(extent, tile);
    const std::int64_t used = std::min(count, extent);
    return used + (extent - used) / tile;
  };
  return along(Grouping::m, geometry.m, tile_m) * along(Grouping::n, geometry.n, tile_n) *
         geometry.batch_of_d().count();
}

/// For estimates: a batch of equal matrices, as many as the groups that are likely to have any line if each line picks
/// its group at random. A product without groups stays as it is.
inline Geometry typical_matrices(const Geometry& geometry) {
  Geometry typical = geometry;
  if (geometry.grouping == Grouping::none || geometry.is_empty()) return typical;
  std::int64_t& extent = geometry.grouping == Grouping::m   ? typical.m
                         : geometry.grouping == Grouping::n ? typical.n
                                                            : typical.k;
  const auto count = static_cast<double>(geometry.batch[0]);
  if (geometry.grouping != Grouping::k)
    typical.batch = Batch{std::llround(count * (1 - std::pow(1 - 1 / count, static_cast<double>(extent))))};
  extent = divide_up(extent, typical.batch[0]);
  typical.grouping = Grouping::none;
  typical.a_stored_rows = typical.b_stored_columns = 0;
  typical.a.batch_strides[0] = typical.b.batch_strides[0] = typical.d.batch_strides[0] = max_alignment;
  return typical;
}

/// Groups differ in size, so on average each ends in a tile that is half empty, but has at least one.
inline std::int64_t likely_tiles(const Geometry& geometry, int tile_m, int tile_n) {
  const Geometry typical = typical_matrices(geometry);
  const auto along = [&](Grouping axis, std::int64_t extent, int tile) {
    if (geometry.grouping != axis) return static_cast<double>(divide_up(extent, tile));
    const double even = static_cast<double>(extent) / tile + 0.5;
    return std::sqrt(std::sqrt(1 + even * even * even * even));
  };
  const double tiles = along(Grouping::m, typical.m, tile_m) * along(Grouping::n, typical.n, tile_n);
  return std::min<std::int64_t>(std::llround(tiles * static_cast<double>(typical.batch.count())),
                                most_tiles(geometry, tile_m, tile_n));
}

/// Of A and B, in a product without groups.
inline double input_bytes(const Geometry& geometry) {
  const auto lines_bits =
      static_cast<double>(geometry.m * facts(geometry.a.type).bits + geometry.n * facts(geometry.b.type).bits);
  return lines_bits / 8 * static_cast<double>(geometry.k) * static_cast<double>(geometry.batch.count());
}

}  // namespace gemmsmith::detail::cuda
