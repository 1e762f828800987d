// The ends of groups and the indices of gathered rows, as routers leave them and as careless callers do.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::oracle {

enum class Spread : std::uint8_t {
  balanced,  ///< The groups fill the extent, and each is within 30% of their mean size.
  /// Some are empty, one has a single line, one is far the largest, and the last lines are in none. Those hold NaN.
  skewed,
  all_in_one,
  malformed,  ///< Ends decrease, are negative, and run past the extent. Indices name rows outside A.
  with_nans,  ///< Balanced, but one group's factors hold NaN, which must not reach its neighbours.
};

/// Consecutive rows, columns or steps.
struct Slice {
  std::int64_t first = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - first; }
};

/// The extent that a problem's groups cut.
std::int64_t grouped_extent(const Problem& problem);

std::vector<std::int32_t> draw_group_ends(const Problem& problem, Spread spread, std::uint64_t seed);
std::vector<std::int32_t> draw_row_indices(const Problem& problem, Spread spread, std::uint64_t seed);

/// What the ends mean: each group starts where the one before it ended, and none is negative or passes the extent.
std::vector<Slice> slices_of(std::span<const std::int32_t> ends, std::int64_t extent);

}  // namespace gemmsmith::oracle
