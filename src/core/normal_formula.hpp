// Validates a problem's tables and epilogue.
#pragma once

#include <string_view>

#include "core/task.hpp"

namespace gemmsmith::detail {

/// `geometry` is the problem's own, already normal.
Formula normal_formula(const Problem& problem, const Geometry& geometry);

/// A table over a batch of matrices of `rows` x `columns`.
Side normal_side(const Subject& name, Role role, const Table& table, std::int64_t rows, std::int64_t columns,
                 const Batch& batch);

/// Throws unless both the zero points and the operand that they belong to are integers.
void check_zero_point(const Side& zero_point, DType operand);

}  // namespace gemmsmith::detail
