// One configuration of the direct family, and what follows from it for a given product.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "cuda/direct/device/shape.hpp"
#include "problem/task.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::direct {

struct Settings {
  Shape shape;
  // These are not compiled in.
  int lanes;
  int parts;
  int max_blocks;
};

/// The order of items and threads. Neighbouring threads follow A's shorter stride, for A is the larger input.
struct Mapping {
  std::int64_t row_tiles;
  std::int64_t column_tiles;
  std::int64_t items;
  bool rows_are_fast;
  int neighbours = 1;
  std::int64_t part_length;

  Mapping(const Geometry& geometry, const Settings& settings)
      : row_tiles(divide_up(geometry.m, settings.shape.rows)),
        column_tiles(divide_up(geometry.n, settings.shape.columns)),
        items(row_tiles * column_tiles * settings.parts * geometry.batch.count()),
        rows_are_fast(geometry.m > 1 && geometry.k > 1 &&
                      std::abs(geometry.a.row_stride) < std::abs(geometry.a.column_stride)),
        // Parts start on cache lines, and on whole runs of k.
        part_length(round_up(divide_up(geometry.k, settings.parts), 64)) {
    if (!rows_are_fast) return;
    const auto tiles = static_cast<unsigned>(std::min<std::int64_t>(row_tiles * column_tiles, 32));
    neighbours = std::min(static_cast<int>(std::bit_ceil(tiles)), threads / settings.lanes);
  }

  [[nodiscard]] std::int64_t blocks(const Settings& settings) const {
    return divide_up(items * settings.lanes, threads);
  }
};

}  // namespace gemmsmith::detail::cuda::direct
