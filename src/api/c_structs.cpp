#include "api/c_structs.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>

#include "support/fail.hpp"

namespace gemmsmith::detail {
namespace {

static_assert(GEMMSMITH_BOOLEAN == static_cast<int>(DType::boolean) &&
              GEMMSMITH_OP_GELU_TANH_GRADIENT == static_cast<int>(Op::gelu_tanh_gradient) &&
              GEMMSMITH_MATH_INT8 == static_cast<int>(Math::int8) &&
              GEMMSMITH_TRIANGLE_LOWER == static_cast<int>(Triangle::lower) &&
              GEMMSMITH_GROUPING_K == static_cast<int>(Grouping::k) &&
              GEMMSMITH_REPRODUCIBILITY_NONE == static_cast<int>(Reproducibility::none) &&
              GEMMSMITH_DEVICE_ERROR == static_cast<int>(Status::device_error));

/// A caller built against a later release passes a longer struct. That is fine while the fields unknown here are zero.
/// One built against an earlier release passes as few as `least_size` bytes.
template <class Struct>
const Struct& checked(const char* name, const Struct* given, std::size_t least_size = sizeof(Struct)) {
  constexpr std::size_t max_size = 4096;
  if (given == nullptr) refuse(name, " is a null pointer");
  if (given->size < least_size || given->size > max_size) {
    refuse(name, ".size is ", given->size, "; set it to sizeof(", name, ")");
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  if (std::any_of(bytes + std::min(sizeof(Struct), given->size), bytes + given->size,
                  [](unsigned char byte) { return byte != 0; })) {
    fail(Status::unsupported, name, " sets fields that this release of the library does not have; upgrade it");
  }
  return *given;
}

/// A copy, with zeros in the fields that the caller's release did not have.
template <class Struct>
Struct completed(const char* name, const Struct* given, std::size_t least_size) {
  Struct whole{};
  std::memcpy(&whole, given, std::min(checked(name, given, least_size).size, sizeof whole));
  return whole;
}

template <class Enumeration>
Enumeration enumerator(const char* field, std::int32_t value) {
  if (value < 0 || value > std::numeric_limits<std::uint8_t>::max()) refuse(value, " is no valid ", field);
  return static_cast<Enumeration>(value);
}

std::optional<BatchStrides> strides_from(const std::int64_t* strides) {
  if (strides == nullptr) return std::nullopt;
  return BatchStrides{strides[0], strides[1], strides[2], strides[3]};
}

Layout layout_from(const gemmsmith_layout& layout) {
  return {.type = enumerator<DType>("element type", layout.type),
          .row_stride = layout.row_stride,
          .column_stride = layout.column_stride,
          .batch_strides = std::to_array(layout.batch_strides),
          .alignment = layout.alignment,
          .conjugate = layout.conjugate != 0,
          .pointer_array = layout.pointer_array != 0,
          .packing = layout.packing};
}

std::optional<Layout> layout_from(const gemmsmith_layout* layout) {
  return layout == nullptr ? std::nullopt : std::optional(layout_from(*layout));
}

Batch batch_from(std::int32_t rank, const std::int64_t* extents) {
  if (rank < 0 || rank > static_cast<int>(max_batch_rank)) {
    refuse("batch_rank is ", rank, "; it must be from 0 to ", max_batch_rank);
  }
  Batch batch;
  std::copy_n(extents, rank, batch.extents.begin());
  return batch;
}

std::optional<Table> table_from(const gemmsmith_table* table) {
  if (table == nullptr) return std::nullopt;
  if (table->on_host != 0) return Table::host_scalar(enumerator<DType>("element type", table->layout.type));
  return Table{table->rows, table->columns, layout_from(table->layout), table->group_rows, table->group_columns};
}

std::optional<double> number_from(const double* number) {
  return number == nullptr ? std::nullopt : std::optional(*number);
}

TableData data_from(const gemmsmith_table_data& data) {
  return data.value != nullptr ? TableData(*data.value) : TableData(ConstMemory(data.data, data.offset));
}

Memory memory_from(const gemmsmith_memory& memory) { return {memory.data, memory.offset}; }
ConstMemory memory_from(const gemmsmith_const_memory& memory) { return {memory.data, memory.offset}; }

Gate gate_from(const gemmsmith_gate& gate) {
  return {enumerator<Op>("activation", gate.activation), number_from(gate.alpha),
          number_from(gate.limit).value_or(Gate{}.limit), gate.offset, gate.is_interleaved != 0};
}

GateOperands gate_operands_from(const gemmsmith_gate_operands& input) {
  return {.b = memory_from(input.b),
          .b_scale = data_from(input.b_scale),
          .b_zero_point = data_from(input.b_zero_point),
          .b_tensor_scale = data_from(input.b_tensor_scale),
          .bias = data_from(input.bias),
          .pre_activation = memory_from(input.pre_activation),
          .saved_values = memory_from(input.saved_values),
          .saved_gates = memory_from(input.saved_gates),
          .gate_gradients = memory_from(input.gate_gradients)};
}

Quantization quantization_from(const gemmsmith_quantization& tables, const gemmsmith_table* tensor_scale = nullptr) {
  return {table_from(tables.scale), table_from(tables.zero_point), table_from(tensor_scale)};
}

template <class Element>
std::span<const Element> list_from(const char* name, const Element* first, std::size_t count, std::size_t limit) {
  if (count > limit) refuse(name, " has ", count, " entries; the limit is ", limit);
  if (first == nullptr && count != 0) refuse(name, " is a null pointer");
  return {first, count};
}

Epilogue epilogue_from(const gemmsmith_problem& input) {
  Epilogue epilogue{.bias = table_from(input.bias),
                    .overflow = enumerator<Overflow>("overflow mode", input.overflow),
                    .rounding = enumerator<Rounding>("rounding mode", input.rounding),
                    .pre_activation = layout_from(input.pre_activation),
                    .amax = input.amax != 0,
                    .a_row_sums = layout_from(input.a_row_sums),
                    .b_column_sums = layout_from(input.b_column_sums)};
  for (const auto& step : list_from("gemmsmith_problem.post_ops", input.post_ops, input.post_op_count, max_post_ops)) {
    epilogue.post_ops.push_back({enumerator<Op>("post-op", step.op), number_from(step.alpha), number_from(step.beta),
                                 table_from(step.operand), table_from(step.condition)});
  }
  if (input.gate != nullptr) epilogue.gate = gate_from(*input.gate);
  if (input.gate_gradient != nullptr)
    epilogue.gate_gradient = {gate_from(*input.gate_gradient), layout_from(input.saved_pre_activation)};
  if (const auto table = table_from(input.output_scale))
    epilogue.output_scale = {*table, input.output_scale_is_power_of_two != 0};
  return epilogue;
}

Operands operands_from(const gemmsmith_operands& input) {
  return {.a = {input.a, input.a_offset},
          .b = {input.b, input.b_offset},
          .c = {input.c, input.c_offset},
          .d = {input.d, input.d_offset},
          .alpha = {number_from(input.alpha).value_or(1), input.alpha_imaginary},
          .beta = {input.beta, input.beta_imaginary},
          .workspace = {{input.workspace, input.workspace_offset}, input.workspace_bytes},
          .m = input.m == nullptr ? std::nullopt : std::optional(*input.m),
          .a_batch_strides = strides_from(input.a_batch_strides),
          .b_batch_strides = strides_from(input.b_batch_strides),
          .c_batch_strides = strides_from(input.c_batch_strides),
          .d_batch_strides = strides_from(input.d_batch_strides),
          .a_scale = data_from(input.a_scale),
          .a_zero_point = data_from(input.a_zero_point),
          .b_scale = data_from(input.b_scale),
          .b_zero_point = data_from(input.b_zero_point),
          .d_scale = data_from(input.d_scale),
          .d_zero_point = data_from(input.d_zero_point),
          .a_group_sums = data_from(input.a_group_sums),
          .bias = data_from(input.bias),
          .pre_activation = memory_from(input.pre_activation),
          .amax = memory_from(input.amax),
          .a_row_sums = memory_from(input.a_row_sums),
          .b_column_sums = memory_from(input.b_column_sums),
          .seed = input.seed,
          .a_tensor_scale = data_from(input.a_tensor_scale),
          .b_tensor_scale = data_from(input.b_tensor_scale),
          .output_scale = memory_from(input.output_scale),
          .group_ends = memory_from(input.group_ends),
          .a_row_indices = memory_from(input.a_row_indices)};
}

}  // namespace

Problem from_c(const gemmsmith_problem* given) {
  const gemmsmith_problem input = completed("gemmsmith_problem", given, offsetof(gemmsmith_problem, d_triangle));
  return {.m = input.m,
          .n = input.n,
          .k = input.k,
          .batch = batch_from(input.batch_rank, input.batch),
          .a = layout_from(input.a),
          .b = layout_from(input.b),
          .c = layout_from(input.c),
          .d = layout_from(input.d),
          .numerics = {enumerator<Math>("math mode", input.math),
                       enumerator<Accumulation>("accumulation mode", input.accumulation),
                       enumerator<Reproducibility>("reproducibility mode", input.reproducibility)},
          .b_is_constant = input.b_is_constant != 0,
          .a_quantization = quantization_from(input.a_quantization, input.a_tensor_scale),
          .b_quantization = quantization_from(input.b_quantization, input.b_tensor_scale),
          .d_quantization = quantization_from(input.d_quantization),
          .a_group_sums = table_from(input.a_group_sums),
          .epilogue = epilogue_from(input),
          .d_triangle = enumerator<Triangle>("triangle", input.d_triangle),
          .d_is_mirrored = input.d_is_mirrored != 0,
          .grouping = enumerator<Grouping>("grouping", input.grouping),
          .a_stored_rows = input.a_stored_rows == nullptr ? std::nullopt : std::optional(*input.a_stored_rows)};
}

QuantizedCopy from_c(const gemmsmith_quantized_copy* given) {
  const gemmsmith_quantized_copy& input = checked("gemmsmith_quantized_copy", given);
  return {from_c(input.to),
          {quantization_from(input.tables), memory_from(input.scale), memory_from(input.zero_point),
           input.scale_is_power_of_two != 0}};
}

Routes from_c(const gemmsmith_routes* given) {
  const gemmsmith_routes& input = checked("gemmsmith_routes", given);
  return {memory_from(input.group_ends), memory_from(input.row_tokens), memory_from(input.choice_rows),
          memory_from(input.row_choices)};
}

Layout from_c(const gemmsmith_layout& given) { return layout_from(given); }

View from_c(const gemmsmith_view* given) {
  const gemmsmith_view& input = checked("gemmsmith_view", given);
  return {memory_from(input.memory), input.rows, input.columns, layout_from(input.layout),
          batch_from(input.batch_rank, input.batch)};
}

gemmsmith_layout to_c(const Layout& layout) {
  const BatchStrides& strides = layout.batch_strides;
  return {.type = static_cast<int>(layout.type),
          .alignment = layout.alignment,
          .row_stride = layout.row_stride,
          .column_stride = layout.column_stride,
          .batch_strides = {strides[0], strides[1], strides[2], strides[3]},
          .conjugate = static_cast<int>(layout.conjugate),
          .pointer_array = static_cast<int>(layout.pointer_array),
          .packing = layout.packing};
}

RunInput::RunInput(const gemmsmith_operands* given)
    : RunInput(given != nullptr && given->size == sizeof *given
                   ? *given
                   : static_cast<const gemmsmith_operands&>(
                         completed("gemmsmith_operands", given, offsetof(gemmsmith_operands, a_tensor_scale)))) {}

RunInput::RunInput(const gemmsmith_operands& given) : operands(operands_from(given)), stream(given.stream) {
  if (given.gate != nullptr)
    operands.gate = &gate_.emplace(gate_operands_from(checked("gemmsmith_gate_operands", given.gate)));
  stream.wait_for = list_from("gemmsmith_operands.wait_for", given.wait_for, given.wait_for_count, SIZE_MAX);
  stream.completion = given.completion;
  const auto inputs =
      list_from("gemmsmith_operands.post_op_inputs", given.post_op_inputs, given.post_op_input_count, 2 * max_post_ops);
  if (inputs.empty()) return;
  auto& converted = post_op_inputs_.emplace();
  std::ranges::transform(inputs, converted.begin(), data_from);
  operands.post_op_inputs = std::span(converted).first(inputs.size());
}

OptionsInput from_c(const gemmsmith_options* given) {
  OptionsInput options;
  if (given == nullptr) return options;
  const gemmsmith_options& input = checked("gemmsmith_options", given);
  if (input.max_workspace_bytes != nullptr) options.plan.limits.workspace_bytes = *input.max_workspace_bytes;
  options.plan.limits.processors = input.max_processors;
  if (input.kernel != nullptr) options.plan.kernel = input.kernel;
  options.plan.tune = input.tune != 0;
  options.plan.stream = input.stream;
  options.allocator = {input.allocate, input.release, input.allocator_context};
  return options;
}

}  // namespace gemmsmith::detail
