#include "workload/suite_formula.hpp"

#include <map>
#include <sstream>

#include "workload/numbers.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::workload {
namespace {

/// Each matrix that the operand beneath it has gets its own entries.
Table own_table(const Layout& operand, DType type, std::int64_t rows, std::int64_t columns, std::int64_t group_rows = 1,
                std::int64_t group_columns = 1, const std::string& order = "row") {
  Table table = Table::per_block(type, rows, columns, group_rows, group_columns);
  table.layout = tight_layout(type, order, table.rows, table.columns);
  if (operand.batch_strides == BatchStrides{}) table.layout.batch_strides = {};
  return table;
}

/// Returns false if they are not of that kind.
bool add_weight_scales(Problem& problem, const std::string& scales) {
  const auto table = [&](DType type, std::int64_t steps, std::int64_t columns = 1) {
    return own_table(problem.b, type, problem.k, problem.n, steps, columns);
  };
  Quantization& weights = problem.b_quantization;
  if (scales == "group128" || scales == "group32") {
    const std::int64_t group = scales == "group32" ? 32 : 128;
    const bool is_signed = problem.b.type == DType::s4 || problem.b.type == DType::s8;
    weights = {table(bits_of(problem.a.type) == 16 ? problem.a.type : DType::f32, group),
               table(is_signed ? DType::s8 : DType::u8, group)};
  } else if (scales == "channel") {
    weights.scale = own_table(problem.b, DType::f32, 1, problem.n);
  } else if (scales == "block128" && bits_of(problem.a.type) > 8) {
    weights.scale = table(DType::f32, 128, 128);
  } else if (scales == "mxfp4") {
    weights.scale = table(DType::e8m0, 32);
  } else if (scales == "nvfp4") {
    weights = {.scale = table(DType::e4m3, 16), .tensor_scale = own_table(problem.b, DType::f32, 1, 1)};
  } else {
    return false;
  }
  problem.b_is_constant = true;
  return true;
}

std::optional<Gate> gate_named(std::string_view name) {
  static const std::map<std::string, Gate, std::less<>> gates{{"swiglu", {}},
                                                              {"geglu", {Op::gelu_erf}},
                                                              {"geglu_tanh", {Op::gelu_tanh}},
                                                              {"reglu", {Op::relu}},
                                                              {"clamped_swiglu", {Op::swish, 1.702, 7, 1}}};
  const auto found = gates.find(name);
  return found == gates.end() ? std::nullopt : std::optional(found->second);
}

/// Its operand, if it has one, is a matrix of that type and of D's shape.
PostOp post_op_named(const std::string& name, const Problem& problem, DType type) {
  PostOp post_op{.op = name == "silu" ? Op::swish : name == "gelu" ? Op::gelu_erf : parse<Op>(name)};
  const int inputs = arity_of(post_op.op).inputs;
  if (inputs >= 1 && post_op.op != Op::sum) post_op.operand = own_table(problem.d, type, problem.m, problem.n);
  if (inputs == 2) post_op.condition = own_table(problem.d, DType::boolean, problem.m, problem.n);
  return post_op;
}

}  // namespace

Layout tight_layout(DType type, const std::string& order, std::int64_t rows, std::int64_t columns) {
  const std::int64_t elements = elements_of(rows, columns);
  if (order == "row") return Layout::row_major(type, columns, {elements});
  if (order == "col") return Layout::column_major(type, rows, {elements});
  refuse("'{}' is no layout; use row or col", order);
}

bool add_scales(Problem& problem, const std::string& scales) {
  constexpr std::int64_t group = 128;
  const std::int64_t rows = problem.a_stored_rows.value_or(problem.m);
  if (add_weight_scales(problem, scales)) return true;
  if (scales == "tensor") {
    problem.a_quantization.scale = problem.b_quantization.scale = Table::scalar(DType::f32);
  } else if (scales == "row") {
    problem.a_quantization.scale = own_table(problem.a, DType::f32, rows, 1);
    problem.b_quantization.scale = own_table(problem.b, DType::f32, 1, problem.n);
  } else if (scales == "block128" || scales == "run128") {
    // The orders in which cuBLASLt and PyTorch take them.
    problem.a_quantization.scale = own_table(problem.a, DType::f32, rows, problem.k, 1, group, "col");
    problem.b_quantization.scale = scales == "run128"
                                       ? own_table(problem.b, DType::f32, problem.k, problem.n, group)
                                       : own_table(problem.b, DType::f32, problem.k, problem.n, group, group, "col");
  } else if (!scales.empty()) {
    refuse(
        "'{:.40}' is no kind of scales; use tensor, row, block128, run128, channel, group32, group128, mxfp4 or nvfp4",
        scales);
  }
  return false;
}

void add_epilogue(Problem& problem, const std::string& steps) {
  constexpr std::string_view gradient = "_gradient";
  const DType type = bits_of(problem.d.type) < 16 ? DType::f32 : problem.d.type;
  Epilogue& epilogue = problem.epilogue;
  std::istringstream stream(steps);
  for (std::string step; std::getline(stream, step, '+');) {
    if (epilogue.gate_gradient || epilogue.output_scale)
      refuse("no step can follow quantize, or the gradient of a gate");
    if (step == "bias") {
      if (epilogue != Epilogue{}) refuse("bias must be the epilogue's first step");
      epilogue.bias = Table::per_column(type, problem.n);
    } else if (const auto gate = gate_named(step)) {
      if (epilogue.gate || !epilogue.post_ops.empty()) refuse("only bias can come before {}", step);
      epilogue.gate = gate;
    } else if (const auto forward =
                   gate_named(step.ends_with(gradient) ? step.substr(0, step.size() - gradient.size()) : "")) {
      epilogue.gate_gradient = GateGradient{*forward, problem.d};
    } else if (step == "quantize") {
      epilogue.output_scale = OutputScale{own_table(problem.d, DType::f32, problem.m, problem.n, 1, 128, "col")};
    } else {
      epilogue.post_ops.push_back(post_op_named(step, problem, type));
    }
  }
}

}  // namespace gemmsmith::workload
