#include "tests/harness/expert_forms.hpp"

#include "gemmsmith/weights.hpp"
#include "tests/harness/formulas.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using Part = std::function<void(Problem&)>;
using Packing = ExpertForm::Packing;

/// With entries of its own for each matrix that the operand beneath it has.
Table own_for(const Layout& operand, const Problem& problem, const Table& table) {
  return operand.batch_strides == BatchStrides{} ? table : batched(table, problem.batch);
}

/// Contiguous along k, as checkpoints keep the scales of their weights.
Table over_weights(const Problem& problem, DType type, std::int64_t steps, std::int64_t columns = 1) {
  Table table = Table::per_block(type, problem.k, problem.n, steps, columns);
  table.layout = Layout::column_major(type, table.rows);
  return own_for(problem.b, problem, table);
}

std::int64_t rows_of_a(const Problem& problem) { return problem.a_stored_rows.value_or(problem.m); }

void gather(Problem& problem) { problem.a_stored_rows = std::max<std::int64_t>(problem.m / 2, 1); }
void bias(Problem& problem) {
  problem.epilogue.bias = batched(Table::per_column(problem.a.type == f32 ? f32 : bf16, problem.n), problem.batch);
}
void swiglu(Problem& problem) { problem.epilogue.gate = Gate{}; }
void keep_pre_activations(Problem& problem) { problem.epilogue.pre_activation = problem.d; }

/// As gpt-oss's, but with a limit that the sums of the tests pass about as often as not.
constexpr Gate clamped_gate{.alpha = 1.702, .limit = 3, .offset = 1};

Part gate(const Gate& given) {
  return [given](Problem& problem) { problem.epilogue.gate = given; };
}

Part gate_gradient(const Gate& given) {
  return [given](Problem& problem) { problem.epilogue.gate_gradient = GateGradient{given, problem.d}; };
}

/// B leaves room for the other half of the weights. Guards lie there, which no kernel may take for either half.
void concatenate(Problem& problem) {
  if (problem.b.column_stride == 1) problem.b.row_stride *= 2;
  for (std::int64_t& stride : problem.b.batch_strides) stride *= 2;
}

void interleave(Problem& problem) {
  concatenate(problem);
  problem.b.column_stride *= 2;
  problem.epilogue.gate = problem.epilogue.gate.value_or(Gate{});
  problem.epilogue.gate->is_interleaved = true;
}

void row_scales(Problem& problem) {
  const Table over_rows = Table::per_row(f32, rows_of_a(problem));
  problem.a_quantization.scale = problem.grouping == Grouping::m ? over_rows : batched(over_rows, problem.batch);
  problem.b_quantization.scale = batched(Table::per_column(f32, problem.n), problem.batch);
}

/// 1 x 128 over A, and 128 x `columns` over B.
Part block_scales(std::int64_t columns) {
  return [columns](Problem& problem) {
    problem.a_quantization.scale =
        own_for(problem.a, problem, Table::per_block(f32, rows_of_a(problem), problem.k, 1, 128));
    problem.b_quantization.scale = over_weights(problem, f32, 128, columns);
  };
}

void square_blocks_of_a(Problem& problem) {
  problem.a_quantization.scale = own_for(problem.a, problem, Table::per_block(f32, problem.m, problem.k, 128, 128));
}

void tensor_scales(Problem& problem) {
  problem.a_quantization.tensor_scale = Table::host_scalar();
  problem.b_quantization.tensor_scale = batched(Table::scalar(f32), problem.batch);
}

Part weight_scales(DType type, std::int64_t steps, std::int64_t columns = 1) {
  return [=](Problem& problem) {
    problem.b_quantization.scale = over_weights(problem, type, steps, columns);
    problem.b_is_constant = true;
  };
}

void channel_scales(Problem& problem) {
  problem.b_quantization.scale = own_for(problem.b, problem, Table::per_column(f32, problem.n));
}

/// Contiguous across channels, as the library's own layers keep them.
void groups_of_128(Problem& problem) {
  const auto table = [&](DType type) {
    return own_for(problem.b, problem, Table::per_block(type, problem.k, problem.n, 128, 1));
  };
  problem.b_quantization = {table(problem.a.type), table(u8)};
  problem.b_is_constant = true;
}

void nvfp4(Problem& problem) {
  weight_scales(e4m3, 16)(problem);
  problem.b_quantization.tensor_scale = own_for(problem.b, problem, Table::scalar(f32));
}

Part output_scale(DType type, std::int64_t rows, std::int64_t columns, bool is_power_of_two = false) {
  return [=](Problem& problem) {
    const Table table = Table::per_block(type, problem.m, problem.n, rows, columns);
    problem.epilogue.output_scale = OutputScale{own_for(problem.d, problem, table), is_power_of_two};
  };
}

Part derivative(Op op) {
  return [op](Problem& problem) {
    problem.epilogue.post_ops = {{.op = op, .operand = Table{problem.m, problem.n, problem.d}}};
  };
}

constexpr Form linear_bf16{.a = bf16, .orders = "rcr"};
constexpr Form linear_fp8{.a = e4m3, .d = bf16, .orders = "rcr"};
constexpr Form between_fp8{.a = e4m3, .orders = "rcr"};
constexpr Grouping dense = Grouping::none;

constexpr Form with_weights(DType a, DType b, Math math = Math::strict) {
  return {.a = a, .b = b, .orders = "rcr", .numerics = {.math = math}};
}

std::vector<ExpertForm> groups_and_gathers() {
  return {
      {"m_bf16", linear_bf16, Grouping::m},
      {"m_bf16_row_major", {.a = bf16, .orders = "rrr"}, Grouping::m, {bias}},
      {"m_f16_gather", {.a = f16, .orders = "rcr"}, Grouping::m, {gather, bias}},
      {"m_f32", {.orders = "rcr"}, Grouping::m},
      {"m_f32_column_major", {.orders = "crc"}, Grouping::m, {gather}},
      {"m_f32_packed", {.orders = "rcr"}, Grouping::m, {}, Packing::packed},
      {"m_integers", {.a = s8, .d = s32, .orders = "rcr"}, Grouping::m, {gather}},
      {"n_bf16", linear_bf16, Grouping::n},
      {"n_f32_packed", {.orders = "rrr"}, Grouping::n, {bias}, Packing::packed},
      {"k_bf16", {.a = bf16, .orders = "crr"}, Grouping::k},
      {"k_bf16_into_f32", {.a = bf16, .d = f32, .orders = "crr"}, Grouping::k},
      {"k_f16_along_k", {.a = f16, .orders = "rcr"}, Grouping::k},
      {"k_f32", {.orders = "crr"}, Grouping::k},
      {"gather_bf16", linear_bf16, dense, {gather}},
      {"m_fp8_row", linear_fp8, Grouping::m, {row_scales}},
      {"m_fp8_row_gather", linear_fp8, Grouping::m, {gather, row_scales}},
      {"m_fp8_block", linear_fp8, Grouping::m, {block_scales(128)}},
      {"k_fp8_row", linear_fp8, Grouping::k, {row_scales}},
      {"k_fp8_block_on_both", {.a = e4m3, .d = f32, .orders = "rcr"}, Grouping::k, {block_scales(1)}},
      {"k_fp8_block", linear_fp8, Grouping::k, {block_scales(128)}},
      {"k_fp8_square_blocks_of_a", linear_fp8, Grouping::k, {block_scales(1), square_blocks_of_a}},
      {"fp8_block_on_both", {.a = e4m3, .d = f32, .orders = "rcr"}, dense, {block_scales(1)}},
      {"fp8_tensor_scales", linear_fp8, dense, {row_scales, tensor_scales}},
  };
}

std::vector<ExpertForm> gates() {
  const Form row_major{.a = bf16, .orders = "rrr"};
  return {
      {"gate_bf16", linear_bf16, dense, {swiglu}},
      {"gate_f16_gelu_saved",
       {.a = f16, .orders = "rcr"},
       dense,
       {gate({Op::gelu_tanh}), concatenate, keep_pre_activations}},
      {"gate_f32_interleaved", {.orders = "rrr"}, dense, {gate({Op::gelu_erf}), interleave, bias}},
      {"gate_relu_column_major", {.a = bf16, .d = f32, .orders = "ccc"}, dense, {gate({Op::relu})}},
      {"gate_gradient_bf16", row_major, dense, {gate_gradient({})}},
      {"gate_gradient_f32_gelu", {.orders = "rrr"}, dense, {gate_gradient({Op::gelu_erf})}},
      {"gelu_gradient_bf16", row_major, dense, {derivative(Op::gelu_tanh_gradient)}},
      {"experts_bf16", linear_bf16, Grouping::m, {gather, swiglu, concatenate}},
      {"experts_bf16_saved", linear_bf16, Grouping::m, {gather, swiglu, concatenate, keep_pre_activations}},
      {"experts_interleaved_rows", linear_bf16, Grouping::m, {gather, gate(clamped_gate), interleave, bias}},
      {"experts_interleaved_columns",
       row_major,
       Grouping::m,
       {gather, gate(clamped_gate), interleave, bias, keep_pre_activations}},
      {"experts_gradient", row_major, Grouping::m, {gather, gate_gradient({})}},
      {"experts_gradient_clamped", linear_bf16, Grouping::m, {gate_gradient(clamped_gate)}},
      {"experts_fp8_row", linear_fp8, Grouping::m, {gather, row_scales, swiglu}},
      {"experts_fp8_block", linear_fp8, Grouping::m, {gather, block_scales(128), swiglu, concatenate}},
      {"gate_gradient_fp8_block", linear_fp8, dense, {block_scales(128), gate_gradient({})}},
  };
}

std::vector<ExpertForm> output_scales() {
  return {
      {"bf16_to_fp8", {.a = bf16, .d = e4m3, .orders = "rcr"}, dense, {bias, output_scale(f32, 1, 128)}},
      {"f32_to_s8_blocks", {.d = s8, .orders = "rrc"}, dense, {output_scale(bf16, 32, 32)}},
      {"bf16_to_mxfp4", {.a = bf16, .d = e2m1, .orders = "rcr"}, Grouping::m, {output_scale(e8m0, 1, 32)}},
      {"gate_fp8_to_fp8", between_fp8, dense, {block_scales(128), swiglu, output_scale(f32, 1, 128, true)}},
      {"experts_fp8_to_fp8",
       between_fp8,
       Grouping::m,
       {gather, block_scales(128), swiglu, concatenate, output_scale(f32, 1, 128)}},
  };
}

std::vector<ExpertForm> narrow_weights() {
  struct Format {
    std::string name;
    DType type;
    Part scales;
  };
  std::vector<ExpertForm> forms{
      {"f32_transposed", {.orders = "rcr"}, dense, {}, Packing::transposed},
      {"f32_nvfp4", with_weights(f32, e2m1), dense, {nvfp4}, Packing::packed},
      {"f32_e4m3_blocks", with_weights(f32, e4m3), dense, {weight_scales(f32, 128, 128), bias}},
      {"f32_u8_groups", with_weights(f32, u8), dense, {groups_of_128}},
      {"f32_u4_experts", with_weights(f32, u4), Grouping::m, {gather, groups_of_128, swiglu}},
      {"f16_mxfp4_unpacked", with_weights(f16, e2m1), dense, {weight_scales(e8m0, 32)}},
      {"f16_u4_groups_of_16", with_weights(f16, u4), dense, {weight_scales(f16, 16)}, Packing::packed},
      {"bf16_e4m3_unpacked_transposed",
       with_weights(bf16, e4m3),
       dense,
       {weight_scales(f32, 128, 128)},
       Packing::only_transposed},
      {"f16_s8_unpacked_transposed", with_weights(f16, s8), Grouping::m, {channel_scales}, Packing::only_transposed},
      {"f16_s8_unpacked", with_weights(f16, s8), dense, {weight_scales(f32, 128)}},
      {"fp8_math", with_weights(bf16, e4m3, Math::fp8), dense, {weight_scales(f32, 128, 128)}},
      {"fp8_math_experts",
       with_weights(bf16, e4m3, Math::fp8),
       Grouping::m,
       {gather, weight_scales(f32, 128, 128), swiglu}},
      {"int8_math_s8", with_weights(f32, s8, Math::int8), dense, {channel_scales, bias}, Packing::packed},
      {"int8_math_s4", with_weights(f32, s4, Math::int8), dense, {weight_scales(f16, 32)}, Packing::packed},
      {"int8_math_experts",
       with_weights(bf16, u4, Math::int8),
       Grouping::m,
       {gather, groups_of_128, swiglu},
       Packing::packed},
  };
  for (const auto& [name, type, scales] :
       {Format{"u4", u4, groups_of_128}, Format{"s8", s8, channel_scales},
        Format{"mxfp4", e2m1, weight_scales(e8m0, 32)}, Format{"nvfp4", e2m1, nvfp4},
        Format{"e4m3_channel", e4m3, channel_scales}, Format{"e4m3_block", e4m3, weight_scales(f32, 128, 128)}}) {
    const Form form = with_weights(bf16, type);
    forms.push_back({"bf16_" + name, form, dense, {scales}, Packing::packed});
    forms.push_back({"bf16_" + name + "_transposed", form, dense, {scales}, Packing::transposed});
    forms.push_back({"m_" + name, form, Grouping::m, {scales, bias}, Packing::packed});
    forms.push_back(
        {"experts_" + name, form, Grouping::m, {gather, scales, gate(clamped_gate), bias}, Packing::packed});
  }
  return forms;
}

std::optional<Table> transposed_table(const std::optional<Table>& table) {
  if (!table) return table;
  return Table{table->columns,       table->rows,       table->layout.transposed(),
               table->group_columns, table->group_rows, table->on_host};
}

}  // namespace

Packer packer_of(const Device& device) {
  return [device](const Problem& problem) { return best_layouts(device, problem, Weights::packed).b; };
}

void cut_into_groups(Problem& problem, Grouping grouping) {
  problem.grouping = grouping;
  if (grouping == Grouping::none) return;
  if (grouping != Grouping::n) problem.a.batch_strides = {};
  if (grouping != Grouping::m) problem.b.batch_strides = {};
  if (grouping != Grouping::k) problem.d.batch_strides = {};
  if (grouping != Grouping::k && problem.c) problem.c->batch_strides = {};
}

Problem ExpertForm::completed(Problem problem, const Packer& packer) const {
  cut_into_groups(problem, grouping);
  if (packing == Packing::transposed || packing == Packing::only_transposed) {
    Problem forward = form.padded(problem.m, problem.k, problem.n, problem.batch);
    cut_into_groups(forward, grouping);
    for (const Part& part : parts) part(forward);
    problem.b = (packing == Packing::transposed ? packer(forward) : forward.b).transposed();
    const auto& [scale, zero_point, tensor_scale] = forward.b_quantization;
    problem.b_quantization = {transposed_table(scale), transposed_table(zero_point), tensor_scale};
    return problem;
  }
  for (const Part& part : parts) part(problem);
  if (packing == Packing::packed) problem.b = packer(problem);
  return problem;
}

Problem ExpertForm::sized(const Size& size, const Packer& packer) const {
  const std::int64_t groups = grouping == Grouping::none ? 1 : size.lines < 100 ? 9 : 5;
  const std::int64_t cut = size.lines * groups;
  // Even where a 4-bit D needs it.
  const std::int64_t width = size.is_aligned ? 256 : bits_of(form.d) == 4 ? 138 : 139;
  const std::int64_t depth = size.is_aligned ? 384 : 301;
  const std::int64_t m = grouping == Grouping::n || grouping == Grouping::k ? (size.is_aligned ? 256 : 131) : cut;
  const auto lay_out = size.is_aligned ? &Form::padded : &Form::tight;
  return completed(
      (form.*lay_out)(m, grouping == Grouping::n ? cut : width, grouping == Grouping::k ? cut : depth, groups), packer);
}

const std::vector<ExpertForm>& all_expert_forms() {
  static const std::vector<ExpertForm> all = [] {
    std::vector<ExpertForm> joined;
    for (const auto& part : {groups_and_gathers(), gates(), output_scales(), narrow_weights()})
      joined.insert(joined.end(), part.begin(), part.end());
    return joined;
  }();
  return all;
}

}  // namespace gemmsmith::test
