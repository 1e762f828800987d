// The one table of auxiliary operands. The GPU back ends pass its keys on to their kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "gemmsmith/plan.hpp"
#include "problem/features.hpp"

namespace gemmsmith::detail {

enum class Role : std::uint8_t {
  a_scale,
  b_scale,
  a_zero_point,
  b_zero_point,
  a_group_sums,  ///< Only in integer products. With them, B's zero points are applied to the accumulator and not to B.
  b_group_sums,
  a_row_sums,
  b_column_sums,
  bias,
  d_scale,
  d_zero_point,
  pre_activation,
  amax,
  post_op_input,
  old_d,  ///< The input of a sum that names none.
};

/// The matrix that an auxiliary operand lies over.
enum class Over : std::uint8_t { a, b, d, rows_of_d, columns_of_d, nothing };

struct RoleFacts {
  Role role;
  const char* key;    ///< In tuning keys, and in the names of kernels' constants.
  const char* prose;  ///< In messages.
  Over over;
  Role partner;  ///< What it becomes when A and B are swapped.
  Feature feature;
  /// Where a run gives it. Null for the inputs of post-ops, which come as a list.
  TableData (*data)(const Operands&);
};

template <auto Member>
TableData member_of(const Operands& operands) {
  return operands.*Member;
}

inline constexpr auto role_facts = [] {
  using enum Role;
  constexpr Feature quantization = Feature::quantization;
  constexpr Feature epilogue = Feature::epilogue;
  constexpr Feature output = Feature::extra_outputs;
  return std::to_array<RoleFacts>({
      {a_scale, "a_scale", "A's scale", Over::a, b_scale, quantization, member_of<&Operands::a_scale>},
      {b_scale, "b_scale", "B's scale", Over::b, a_scale, quantization, member_of<&Operands::b_scale>},
      {a_zero_point, "a_zero_point", "A's zero point", Over::a, b_zero_point, quantization,
       member_of<&Operands::a_zero_point>},
      {b_zero_point, "b_zero_point", "B's zero point", Over::b, a_zero_point, quantization,
       member_of<&Operands::b_zero_point>},
      {a_group_sums, "a_group_sums", "A's group sums", Over::a, b_group_sums, quantization,
       member_of<&Operands::a_group_sums>},
      {b_group_sums, "b_group_sums", "B's group sums", Over::b, a_group_sums, quantization,
       member_of<&Operands::a_group_sums>},
      {a_row_sums, "a_row_sums", "A's row sums", Over::rows_of_d, b_column_sums, output,
       member_of<&Operands::a_row_sums>},
      {b_column_sums, "b_column_sums", "B's column sums", Over::columns_of_d, a_row_sums, output,
       member_of<&Operands::b_column_sums>},
      {bias, "bias", "the bias", Over::d, bias, epilogue, member_of<&Operands::bias>},
      {d_scale, "d_scale", "D's scale", Over::d, d_scale, epilogue, member_of<&Operands::d_scale>},
      {d_zero_point, "d_zero_point", "D's zero point", Over::d, d_zero_point, epilogue,
       member_of<&Operands::d_zero_point>},
      {pre_activation, "pre_activation", "the pre-activation", Over::d, pre_activation, output,
       member_of<&Operands::pre_activation>},
      {amax, "amax", "amax", Over::nothing, amax, output, member_of<&Operands::amax>},
      {post_op_input, "input", "a post-op's input", Over::d, post_op_input, epilogue, nullptr},
      {old_d, "old_d", "D", Over::d, old_d, epilogue, member_of<&Operands::d>},
  });
}();

constexpr const RoleFacts& facts(Role role) { return role_facts[static_cast<std::size_t>(role)]; }
static_assert(std::ranges::all_of(role_facts, [](const RoleFacts& row) {
  return &facts(row.role) == &row && facts(row.partner).partner == row.role;
}));

constexpr const char* name_of(Role role) { return facts(role).prose; }
constexpr bool describes_an_input(Role role) { return facts(role).over == Over::a || facts(role).over == Over::b; }
constexpr bool is_input_scale(Role role) { return role == Role::a_scale || role == Role::b_scale; }
constexpr bool is_output(Role role) { return facts(role).feature == Feature::extra_outputs; }

}  // namespace gemmsmith::detail
