#include "python/native/roles.hpp"

#include <array>

namespace gemmsmith::python {
namespace {

template <class Field>
void point(Field& field, void* memory, std::optional<double> number) {
  field = Memory(memory);
  if constexpr (std::is_same_v<Field, TableData>) field.value = number;
}

template <auto Member>
void attach(Operands& operands, GateOperands& /*gate*/, void* memory, std::optional<double> number) {
  point(operands.*Member, memory, number);
}

template <auto Member>
void attach_to_gate(Operands& operands, GateOperands& gate, void* memory, std::optional<double> number) {
  point(gate.*Member, memory, number);
  operands.gate = &gate;
}

template <class Part>
Part& present(std::optional<Part>& part) {
  return part ? *part : part.emplace();
}

/// A tensor scale that is broadcast has the single entry that it must have.
Table unbroadcast(Table table) {
  if (table.layout.row_stride == 0) table.rows = 1;
  if (table.layout.column_stride == 0) table.columns = 1;
  return table;
}

// clang-format off
constexpr auto all_roles = std::to_array<Role>({
    {"a", Over::a, Use::matrix, attach<&Operands::a>,
     [](auto& problem, auto& table, auto*) { problem.a = table.layout; }},
    {"b", Over::b, Use::matrix, attach<&Operands::b>,
     [](auto& problem, auto& table, auto*) { problem.b = table.layout; }},
    {"out", Over::out, Use::written, attach<&Operands::d>,
     [](auto& problem, auto& table, auto*) { problem.d = table.layout; }},
    {"c", Over::out, Use::matrix, attach<&Operands::c>,
     [](auto& problem, auto& table, auto*) { problem.c = table.layout; }},
    {"bias", Over::out, Use::table, attach<&Operands::bias>,
     [](auto& problem, auto& table, auto*) { problem.epilogue.bias = table; }},
    {"a_scale", Over::a, Use::table, attach<&Operands::a_scale>,
     [](auto& problem, auto& table, auto*) { problem.a_quantization.scale = table; }, "a_group"},
    {"a_zero_point", Over::a, Use::table, attach<&Operands::a_zero_point>,
     [](auto& problem, auto& table, auto*) { problem.a_quantization.zero_point = table; }, "a_group"},
    {"b_scale", Over::b, Use::table, attach<&Operands::b_scale>,
     [](auto& problem, auto& table, auto*) { problem.b_quantization.scale = table; }, "b_group"},
    {"b_zero_point", Over::b, Use::table, attach<&Operands::b_zero_point>,
     [](auto& problem, auto& table, auto*) { problem.b_quantization.zero_point = table; }, "b_group"},
    {"out_scale", Over::out, Use::table, attach<&Operands::d_scale>,
     [](auto& problem, auto& table, auto*) { problem.d_quantization.scale = table; }, "out_group"},
    {"out_zero_point", Over::out, Use::table, attach<&Operands::d_zero_point>,
     [](auto& problem, auto& table, auto*) { problem.d_quantization.zero_point = table; }, "out_group"},
    {"a_group_sums", Over::a, Use::table, attach<&Operands::a_group_sums>,
     [](auto& problem, auto& table, auto*) { problem.a_group_sums = table; }, "b_group"},
    {"pre_activation", Over::out, Use::written, attach<&Operands::pre_activation>,
     [](auto& problem, auto& table, auto*) { problem.epilogue.pre_activation = table.layout; }},
    {"a_row_sums", Over::rows_of_out, Use::written, attach<&Operands::a_row_sums>,
     [](auto& problem, auto& table, auto*) { problem.epilogue.a_row_sums = table.layout; }},
    {"b_column_sums", Over::columns_of_out, Use::written, attach<&Operands::b_column_sums>,
     [](auto& problem, auto& table, auto*) { problem.epilogue.b_column_sums = table.layout; }},
    {"amax", Over::out, Use::amax, attach<&Operands::amax>,
     [](auto& problem, auto&, auto*) { problem.epilogue.amax = true; }},
    {"a_tensor_scale", Over::a, Use::table, attach<&Operands::a_tensor_scale>,
     [](auto& problem, auto& table, auto*) { problem.a_quantization.tensor_scale = unbroadcast(table); }},
    {"b_tensor_scale", Over::b, Use::table, attach<&Operands::b_tensor_scale>,
     [](auto& problem, auto& table, auto*) { problem.b_quantization.tensor_scale = unbroadcast(table); }},
    {"chosen_scale", Over::out, Use::written, attach<&Operands::output_scale>,
     [](auto& problem, auto& table, auto*) { present(problem.epilogue.output_scale).table = table; }, "out_group"},
    {"offsets", Over::out, Use::indices, attach<&Operands::group_ends>, nullptr},
    {"a_rows", Over::out, Use::indices, attach<&Operands::a_row_indices>, nullptr},
    {"gate.b", Over::b, Use::matrix, attach_to_gate<&GateOperands::b>, nullptr, {}, "b"},
    {"gate.b_scale", Over::b, Use::table, attach_to_gate<&GateOperands::b_scale>, nullptr, "b_group", "b_scale"},
    {"gate.b_zero_point", Over::b, Use::table, attach_to_gate<&GateOperands::b_zero_point>, nullptr, "b_group",
     "b_zero_point"},
    {"gate.b_tensor_scale", Over::b, Use::table, attach_to_gate<&GateOperands::b_tensor_scale>, nullptr, {},
     "b_tensor_scale"},
    {"gate.bias", Over::out, Use::table, attach_to_gate<&GateOperands::bias>, nullptr, {}, "bias"},
    {"gate.pre_activation", Over::out, Use::written, attach_to_gate<&GateOperands::pre_activation>, nullptr, {},
     "pre_activation"},
    {"gate_gradient.values", Over::out, Use::matrix, attach_to_gate<&GateOperands::saved_values>,
     [](auto& problem, auto& table, auto*) { present(problem.epilogue.gate_gradient).pre_activation = table.layout; }},
    {"gate_gradient.gates", Over::out, Use::matrix, attach_to_gate<&GateOperands::saved_gates>, nullptr, {},
     "gate_gradient.values"},
    {"gate_gradient.out", Over::out, Use::written, attach_to_gate<&GateOperands::gate_gradients>, nullptr, {}, "out"},
    {"an operand of post_ops", Over::out, Use::table, nullptr,
     [](auto&, auto& table, auto* post_op) { post_op->operand = table; }},
    {"a condition of post_ops", Over::out, Use::table, nullptr,
     [](auto&, auto& table, auto* post_op) { post_op->condition = table; }},
});
// clang-format on

}  // namespace

std::span<const Role> roles() { return all_roles; }

}  // namespace gemmsmith::python
