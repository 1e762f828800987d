// The arrays that gemmsmith.matmul() takes, and where each goes in a problem and in its operands.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "gemmsmith/plan.hpp"
#include "python/native/shapes.hpp"

namespace gemmsmith::python {

/// A table may also be a number, and broadcasts as a matrix does. Indices are a tight vector of int32.
enum class Use : std::uint8_t { matrix, table, written, amax, indices };

struct Role {
  std::string_view name;
  Over over;
  Use use;
  /// Null for the inputs of post-ops, which Operands lists in their order.
  void (*attach)(Operands& operands, GateOperands& gate, void* memory, std::optional<double> number);
  /// Null if the problem does not describe it, or if its twin does.
  void (*describe)(Problem& problem, const Table& table, PostOp* post_op);
  std::string_view group_keyword{};
  std::string_view twin{};  ///< The argument whose type and strides it must have.
};

/// The first four are a, b, out and c, and the last two a post-op's operand and its condition.
std::span<const Role> roles();

}  // namespace gemmsmith::python
