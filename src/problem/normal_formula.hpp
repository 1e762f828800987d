// Validates a problem's tables and epilogue.
#pragma once

#include <string_view>

#include "problem/task.hpp"

namespace gemmsmith::detail {

/// `geometry` is the problem's own, already normal.
Formula normal_formula(const Problem& problem, const Geometry& geometry);

/// A table over a batch of matrices of `rows` x `columns`.
Auxiliary normal_auxiliary(const Subject& name, Role role, const Table& table, std::int64_t rows, std::int64_t columns,
                           const Batch& batch);

/// Throws unless both the zero points and the operand that they belong to are integers.
void check_zero_point(const Auxiliary& zero_point, DType operand);

/// Throws unless scales that the library chooses can be stored in this type.
void check_chosen_scale(const char* operation, DType type, bool is_power_of_two);

}  // namespace gemmsmith::detail
