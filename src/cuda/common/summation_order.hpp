// The orders of summation that several CUDA families share, and their accuracy.
#pragma once

#include <string_view>

#include "backend/family.hpp"
#include "backend/long_sums.hpp"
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

}  // namespace gemmsmith::detail::cuda
