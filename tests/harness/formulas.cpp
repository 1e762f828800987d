#include "tests/harness/formulas.hpp"

#include "problem/layouts.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;

Table over_a(const Problem& problem, DType type, std::int64_t group_rows, std::int64_t group_columns) {
  return batched(Table::per_block(type, problem.m, problem.k, group_rows, group_columns), problem.batch);
}
Table over_b(const Problem& problem, DType type, std::int64_t group_rows, std::int64_t group_columns) {
  return batched(Table::per_block(type, problem.k, problem.n, group_rows, group_columns), problem.batch);
}
Table over_d(const Problem& problem, DType type) {
  return batched(Table::per_block(type, problem.m, problem.n), problem.batch);
}

Table column_major(Table table) {
  table.layout.row_stride = 1;
  table.layout.column_stride = table.rows;
  return table;
}

void add_nothing(Problem& /*problem*/) {}

void add_tensor_scales(Problem& problem) {
  problem.a_quantization.scale = Table::scalar(f32);
  problem.b_quantization.scale = Table::host_scalar();
}

void add_row_scales(Problem& problem) {
  problem.a_quantization.scale = batched(Table::per_row(f32, problem.m), problem.batch);
  problem.b_quantization.scale = Table::per_column(f32, problem.n);
}

void add_group_scales(Problem& problem) {
  problem.b_quantization = {over_b(problem, problem.a.type, 128, 1), over_b(problem, u8, 128, 1)};
  problem.b_is_constant = true;
}

void add_training_outputs(Problem& problem) {
  problem.epilogue.pre_activation = column_major(over_d(problem, problem.d.type)).layout;
  problem.epilogue.a_row_sums = batched(Table::per_row(f32, problem.m), problem.batch).layout;
  problem.epilogue.b_column_sums = batched(Table::per_column(problem.d.type, problem.n), problem.batch).layout;
  problem.epilogue.amax = true;
}

std::vector<FormulaForm> epilogues() {
  return {
      {"bias_silu_mul",
       {.a = bf16, .orders = "rcr"},
       [](Problem& problem) {
         problem.epilogue = {.bias = Table::per_column(bf16, problem.n),
                             .post_ops = {{Op::swish}, {.op = Op::mul, .operand = over_d(problem, bf16)}}};
       }},
      {"bias_gelu",
       {.a = f32},
       [](Problem& problem) {
         problem.epilogue = {.bias = Table::per_column(f32, problem.n), .post_ops = {{Op::gelu_erf}}};
       }},
      {"training",
       {.a = f16, .orders = "crc"},
       [](Problem& problem) {
         problem.epilogue = {.bias = Table::per_row(f32, problem.m), .post_ops = {{Op::gelu_tanh}}};
         add_training_outputs(problem);
       }},
      {"f64_chain",
       {.a = f64, .orders = "rcr"},
       [](Problem& problem) {
         problem.epilogue = {.bias = over_d(problem, f16),
                             .post_ops = {{Op::sum, 0.5, 1},
                                          {Op::mish},
                                          {.op = Op::select,
                                           .operand = Table::host_scalar(),
                                           .condition = column_major(over_d(problem, boolean))},
                                          {.op = Op::prelu, .operand = Table::per_column(f32, problem.n)},
                                          {Op::gelu_erf}}};
         add_training_outputs(problem);
       }},
      {"residual",
       {.a = f16, .d = f32, .orders = "rrc"},
       [](Problem& problem) {
         problem.epilogue = {
             .bias = batched(Table::scalar(bf16), problem.batch),
             .post_ops = {{Op::relu}, {Op::sum}, {.op = Op::max, .operand = Table::per_row(e4m3, problem.m)}}};
       }},
      {"gate_and_residual",
       {.a = bf16, .orders = "rcr"},
       [](Problem& problem) {
         problem.epilogue = {.post_ops = {{Op::swish},
                                          {.op = Op::mul, .operand = over_d(problem, bf16)},
                                          {.op = Op::add, .operand = over_d(problem, bf16)}},
                             .pre_activation = over_d(problem, bf16).layout};
       }},
      {"stochastic",
       {.a = bf16, .orders = "rcr"},
       [](Problem& problem) { problem.epilogue.rounding = Rounding::stochastic; }},
  };
}

std::vector<FormulaForm> small_floats() {
  const Form fp8{.a = e4m3, .d = bf16, .orders = "rcr"};
  return {
      {"fp8_tensor", fp8, add_tensor_scales},
      {"fp8_row", fp8, add_row_scales},
      {"fp8_relaxed",
       {.a = e4m3, .d = f32, .orders = "rcr", .numerics = {.accumulation = Accumulation::relaxed}},
       add_row_scales},
      {"fp8_block", fp8,
       [](Problem& problem) {
         problem.a_quantization.scale = column_major(over_a(problem, f32, 1, 128));
         problem.b_quantization.scale = column_major(over_b(problem, f32, 128, 128));
       }},
      {"fp8_mixed_to_fp8",
       {.a = e5m2, .b = e4m3, .d = e4m3, .orders = "rrr"},
       [](Problem& problem) {
         add_tensor_scales(problem);
         problem.d_quantization.scale = Table::scalar(f32);
         problem.epilogue = {.bias = Table::per_column(bf16, problem.n), .overflow = Overflow::saturate, .amax = true};
       }},
      {"fnuz", {.a = e4m3fnuz, .b = e5m2fnuz, .d = e5m2fnuz, .orders = "ccr"}, add_nothing},
      {"mx_fp4",
       {.a = e2m1, .d = f32, .orders = "rcr"},
       [](Problem& problem) {
         problem.a_quantization.scale = over_a(problem, e8m0, 1, 32);
         problem.b_quantization.scale = over_b(problem, e4m3, 16, 1);
       }},
      {"to_fp4",
       {.a = f16, .b = e3m0, .d = e2m1, .orders = "rrc"},
       [](Problem& problem) {
         problem.d_quantization.scale = batched(Table::per_block(e8m0, problem.m, problem.n, 1, 32), problem.batch);
       }},
  };
}

std::vector<FormulaForm> integers() {
  return {
      {"s8", {.a = s8, .d = s32, .orders = "rcr"}, add_nothing},
      {"u8_s8", {.a = u8, .b = s8, .d = s32, .orders = "rrr"}, add_nothing},
      {"u8_s8_packed", {.a = u8, .b = s8, .d = s32, .orders = "rcr"}, add_nothing, true},
      {"s8_scaled", {.a = s8, .d = bf16, .orders = "rcr"}, add_row_scales},
      {"s8_block",
       {.a = s8, .d = e4m3, .orders = "rcc"},
       [](Problem& problem) {
         problem.a_quantization.scale = over_a(problem, f32, 1, 256);
         problem.b_quantization.scale = over_b(problem, bf16, 128, 1);
         problem.epilogue = {.bias = column_major(over_d(problem, e5m2)), .overflow = Overflow::saturate};
       }},
      {"requantised",
       {.a = u8, .b = s8, .d = u8, .orders = "rcr"},
       [](Problem& problem) {
         add_row_scales(problem);
         problem.a_quantization.zero_point = Table::host_scalar();
         problem.b_quantization.zero_point = Table::per_column(s8, problem.n);
         problem.d_quantization = {Table::host_scalar(), Table::scalar(s32)};
         problem.epilogue = {.bias = Table::per_column(f32, problem.n), .post_ops = {{Op::sum, 0.25, 3}, {Op::relu}}};
       }},
      {"group_sums",
       {.a = s8, .b = u4, .d = s32, .orders = "rcc"},
       [](Problem& problem) {
         problem.a_quantization.zero_point = Table::per_row(s32, problem.m);
         problem.b_quantization.zero_point = over_b(problem, u4, 64, 1);
         problem.a_group_sums = over_a(problem, s32, 1, 32);
         problem.epilogue.bias = Table::per_column(s32, problem.n);
         add_training_outputs(problem);
       }},
      {"grouped_integers",
       {.a = s8, .b = s4, .d = f16, .orders = "rrr"},
       [](Problem& problem) {
         problem.a_quantization.scale = over_a(problem, f16, 1, 48);
         problem.b_quantization = {over_b(problem, bf16, 16, 8), over_b(problem, s4, 96, 2)};
       }},
      {"to_s4", {.a = s4, .orders = "ccr"}, add_nothing},
      {"wrapping", {.a = s16, .orders = "crr"}, [](Problem& problem) { problem.epilogue.overflow = Overflow::wrap; }},
      {"s64", {.a = s64, .b = s32, .d = s64, .orders = "rcr"}, add_nothing},
  };
}

std::vector<FormulaForm> weights() {
  return {
      {"bf16_u4", {.a = bf16, .b = u4, .orders = "rcr"}, add_group_scales},
      {"bf16_u4_packed", {.a = bf16, .b = u4, .orders = "rcr"}, add_group_scales, true},
      {"f32_u4_packed", {.a = f32, .b = u4, .orders = "rcr"}, add_group_scales, true},
      {"f32_s4_odd_groups",
       {.a = f32, .b = s4, .orders = "rcr"},
       [](Problem& problem) { problem.b_quantization.scale = column_major(over_b(problem, f16, 25, 1)); },
       true},
      {"f16_s8_packed",
       {.a = f16, .b = s8, .orders = "rcr"},
       [](Problem& problem) {
         problem.b_quantization.scale = Table::per_column(f16, problem.n);
         problem.epilogue.bias = Table::per_column(f16, problem.n);
       },
       true},
      {"f32_s4",
       {.a = f32, .b = s4, .orders = "rcr"},
       [](Problem& problem) {
         problem.b_quantization = {over_b(problem, f32, 64, 1), Table::per_column(s4, problem.n)};
       }},
      {"f16_s4_groups_of_32",
       {.a = f16, .b = s4, .orders = "rcr"},
       [](Problem& problem) {
         problem.b_quantization = {column_major(over_b(problem, f32, 32, 1)), over_b(problem, s4, 64, 1)};
       },
       true},
      {"bf16_u8_long_groups",
       {.a = bf16, .b = u8, .d = f32, .orders = "crr"},
       [](Problem& problem) { problem.b_quantization = {over_b(problem, bf16, 256, 2), Table::host_scalar()}; },
       true},
      {"bf16_s8",
       {.a = bf16, .b = s8, .orders = "rrc"},
       [](Problem& problem) {
         problem.b_quantization = {over_b(problem, f16, 64, 1), Table::per_column(s32, problem.n)};
       }},
      {"f32_u8", {.a = f32, .b = u8, .orders = "rrr"}, add_group_scales},
      {"f32_packed", {.a = f32, .orders = "rrc"}, add_nothing, true},
      {"bf16_packed", {.a = bf16, .orders = "rrr"}, add_nothing, true},
      {"foreign_packing",
       {.a = f16, .b = u4, .orders = "rcr"},
       [](Problem& problem) {
         add_group_scales(problem);
         problem.b = detail::packed_layout(u4, 0x5BA932C41, problem.k);
         add_training_outputs(problem);
       }},
  };
}

}  // namespace

Table batched(Table table, const Batch& batch) {
  std::int64_t stride = table.rows * table.columns;
  for (std::size_t dimension = max_batch_rank; dimension-- > 0; stride *= batch[dimension]) {
    table.layout.batch_strides[dimension] = stride;
  }
  return table;
}

Problem FormulaForm::padded(std::int64_t m, std::int64_t n, std::int64_t k, const Batch& batch) const {
  Problem problem = form.padded(m, n, k, batch);
  add(problem);
  return problem;
}

const std::vector<FormulaForm>& all_formulas() {
  static const std::vector<FormulaForm> all = [] {
    std::vector<FormulaForm> joined;
    for (const auto& part : {epilogues(), small_floats(), integers(), weights()}) {
      joined.insert(joined.end(), part.begin(), part.end());
    }
    return joined;
  }();
  return all;
}

}  // namespace gemmsmith::test
