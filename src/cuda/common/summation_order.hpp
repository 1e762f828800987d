// The orders of summation that several CUDA families share, and their accuracy.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "backend/family.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {

inline constexpr SummationOrder fused_multiply_add_order = hash_bytes("one fused multiply-add for each value of k");

/// Why an f32 or c64 task cannot be multiplied in bf16 pieces, or nothing if it can. The products that are left out,
/// and the tensor cores' truncation, cost up to 20 units of f32's rounding, and f32's error bound has one for each
/// term.
inline std::string_view pieces_reject(const Task& task) {
  if (task.numerics.math == Math::ieee) return "the math mode ieee permits no bf16 pieces";
  return task.k < 32 ? "bf16 pieces keep to f32's error bound only if k is 32 or more" : "";
}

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

}  // namespace gemmsmith::detail::cuda
