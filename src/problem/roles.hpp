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
  a_tensor_scale,
  b_tensor_scale,
  group_ends,  ///< One entry for each matrix of the batch.
  a_row_indices,
  b_column_indices,
  saved_values,
  saved_gates,
  gate_gradients,
  output_scale,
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
  /// Where a run gives a gate's own, if it has one. See Formula::has_twin().
  TableData (*twin_data)(const Operands&) = nullptr;
};

template <auto Member>
TableData member_of(const Operands& operands) {
  return operands.*Member;
}

template <auto Member>
TableData gate_member_of(const Operands& operands) {
  return operands.gate->*Member;
}

inline constexpr auto role_facts = [] {
  using enum Role;
  constexpr Feature quantization = Feature::quantization;
  constexpr Feature epilogue = Feature::epilogue;
  constexpr Feature output = Feature::extra_outputs;
  return std::to_array<RoleFacts>({
      {a_scale, "a_scale", "A's scale", Over::a, b_scale, quantization, member_of<&Operands::a_scale>,
       gate_member_of<&GateOperands::b_scale>},
      {b_scale, "b_scale", "B's scale", Over::b, a_scale, quantization, member_of<&Operands::b_scale>,
       gate_member_of<&GateOperands::b_scale>},
      {a_zero_point, "a_zero_point", "A's zero point", Over::a, b_zero_point, quantization,
       member_of<&Operands::a_zero_point>, gate_member_of<&GateOperands::b_zero_point>},
      {b_zero_point, "b_zero_point", "B's zero point", Over::b, a_zero_point, quantization,
       member_of<&Operands::b_zero_point>, gate_member_of<&GateOperands::b_zero_point>},
      {a_group_sums, "a_group_sums", "A's group sums", Over::a, b_group_sums, quantization,
       member_of<&Operands::a_group_sums>},
      {b_group_sums, "b_group_sums", "B's group sums", Over::b, a_group_sums, quantization,
       member_of<&Operands::a_group_sums>},
      {a_row_sums, "a_row_sums", "A's row sums", Over::rows_of_d, b_column_sums, output,
       member_of<&Operands::a_row_sums>},
      {b_column_sums, "b_column_sums", "B's column sums", Over::columns_of_d, a_row_sums, output,
       member_of<&Operands::b_column_sums>},
      {bias, "bias", "the bias", Over::d, bias, epilogue, member_of<&Operands::bias>,
       gate_member_of<&GateOperands::bias>},
      {d_scale, "d_scale", "D's scale", Over::d, d_scale, epilogue, member_of<&Operands::d_scale>},
      {d_zero_point, "d_zero_point", "D's zero point", Over::d, d_zero_point, epilogue,
       member_of<&Operands::d_zero_point>},
      {pre_activation, "pre_activation", "the pre-activation", Over::d, pre_activation, output,
       member_of<&Operands::pre_activation>, gate_member_of<&GateOperands::pre_activation>},
      {amax, "amax", "amax", Over::nothing, amax, output, member_of<&Operands::amax>},
      {post_op_input, "input", "a post-op's input", Over::d, post_op_input, epilogue, nullptr},
      {old_d, "old_d", "D", Over::d, old_d, epilogue, member_of<&Operands::d>},
      {a_tensor_scale, "a_tensor_scale", "A's tensor scale", Over::a, b_tensor_scale, Feature::tensor_scales,
       member_of<&Operands::a_tensor_scale>, gate_member_of<&GateOperands::b_tensor_scale>},
      {b_tensor_scale, "b_tensor_scale", "B's tensor scale", Over::b, a_tensor_scale, Feature::tensor_scales,
       member_of<&Operands::b_tensor_scale>, gate_member_of<&GateOperands::b_tensor_scale>},
      {group_ends, "group_ends", "the array of group ends", Over::nothing, group_ends, Feature::groups,
       member_of<&Operands::group_ends>},
      {a_row_indices, "a_row_indices", "the index of A's rows", Over::rows_of_d, b_column_indices, Feature::gather,
       member_of<&Operands::a_row_indices>},
      {b_column_indices, "b_column_indices", "the index of B's columns", Over::columns_of_d, a_row_indices,
       Feature::gather, member_of<&Operands::a_row_indices>},
      {saved_values, "saved_values", "the matrix of saved values", Over::d, saved_values, Feature::gate_gradient,
       gate_member_of<&GateOperands::saved_values>},
      {saved_gates, "saved_gates", "the matrix of saved gates", Over::d, saved_gates, Feature::gate_gradient,
       gate_member_of<&GateOperands::saved_gates>},
      {gate_gradients, "gate_gradients", "the gates' gradient", Over::d, gate_gradients, Feature::gate_gradient,
       gate_member_of<&GateOperands::gate_gradients>},
      {output_scale, "output_scale", "the output scale", Over::d, output_scale, Feature::output_scale,
       member_of<&Operands::output_scale>},
  });
}();

constexpr const RoleFacts& facts(Role role) { return role_facts[static_cast<std::size_t>(role)]; }
static_assert(std::ranges::all_of(role_facts, [](const RoleFacts& row) {
  return &facts(row.role) == &row && facts(row.partner).partner == row.role;
}));

constexpr const char* name_of(Role role) { return facts(role).prose; }
constexpr bool describes_an_input(Role role) { return facts(role).over == Over::a || facts(role).over == Over::b; }
constexpr bool is_input_scale(Role role) { return role == Role::a_scale || role == Role::b_scale; }
constexpr bool is_tensor_scale(Role role) { return facts(role).feature == Feature::tensor_scales; }
/// Whether it says where things lie, rather than take part in the arithmetic.
constexpr bool is_index(Role role) {
  return facts(role).feature == Feature::groups || facts(role).feature == Feature::gather;
}
constexpr bool is_output(Role role) {
  return facts(role).feature == Feature::extra_outputs || role == Role::gate_gradients || role == Role::output_scale;
}

}  // namespace gemmsmith::detail
