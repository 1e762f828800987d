// The part of each row of D that a triangular product writes.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail::cpu {

constexpr Triangle opposite(Triangle triangle) {
  return triangle == Triangle::upper ? Triangle::lower : triangle == Triangle::lower ? Triangle::upper : triangle;
}

/// Columns from `first` up to `end`. It is empty if they are equal.
struct ColumnRange {
  std::int64_t first;
  std::int64_t end;

  [[nodiscard]] std::int64_t count() const { return end - first; }
};

/// Those of `columns` that any row from `top` to `bottom`, inclusive, writes. With the two rows exchanged, it gives
/// those that all of the rows write.
inline ColumnRange written_columns(Triangle triangle, std::int64_t top, std::int64_t bottom, ColumnRange columns) {
  if (triangle == Triangle::upper) columns.first = std::clamp(top, columns.first, columns.end);
  if (triangle == Triangle::lower) columns.end = std::clamp(bottom + 1, columns.first, columns.end);
  return columns;
}

}  // namespace gemmsmith::detail::cpu
