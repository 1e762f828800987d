// The bytes that a strided operand occupies, and whether two operands share any.
//
// The answers are exact, so two blocks of one matrix, whose rows interleave, do not overlap. Only for strides so
// tangled that a bounded search cannot decide is the answer "yes" without proof.
#pragma once

#include <cstdint>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail {

/// No extent may be zero.
struct Footprint {
  Layout layout;
  std::int64_t rows;
  std::int64_t columns;
  Batch batch;
};

/// What lies at an operand's address: its elements, the entries of its array of pointers, or its whole tiles.
Footprint footprint_at_address(const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch);

/// Byte offsets from an operand's first element: it lies within [begin, end).
struct Bounds {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

Bounds bounds_of(const Footprint& footprint);

/// `distance` is the address of the second's first element minus that of the first's.
constexpr bool bounds_meet(const Bounds& first, const Bounds& second, std::int64_t distance) {
  return distance < first.end - second.begin && distance > first.begin - second.end;
}

/// `distance` is as for bounds_meet, which must hold.
bool overlap(const Footprint& first, const Footprint& second, std::int64_t distance);

bool overlaps_itself(const Footprint& footprint);

}  // namespace gemmsmith::detail
