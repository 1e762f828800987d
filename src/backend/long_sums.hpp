// How a GPU cuts a long k.
#pragma once

#include <algorithm>

#include "backend/family.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail {

/// The error of a sum grows with its length, so a long k is cut into parts of this length, which are then added in
/// turn. It depends on n and k alone, as `invariant` needs. Zero if k is short enough to stay whole.
inline std::int64_t fixed_part_length(const Task& task) {
  constexpr std::int64_t max_parts = 256;
  if (task.k < 32768 || is_integer(compute_type(task))) return 0;
  // A wide product has enough tiles to fill the GPU, and its partial sums are costly.
  return std::max<std::int64_t>(task.n <= 512 ? 2048 : 8192, round_up(divide_up(task.k, max_parts), 256));
}

/// The order of such a cut, given that of each part. Applying it twice undoes it.
constexpr SummationOrder in_parts_of(std::int64_t length, SummationOrder order) {
  return order == varying_order ? order
                                : order ^ mix(hash_bytes("parts added in turn"), static_cast<std::uint64_t>(length));
}

}  // namespace gemmsmith::detail
