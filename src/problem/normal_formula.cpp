#include "problem/normal_formula.hpp"

#include <cmath>

#include "problem/ops.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail {
namespace {

constexpr bool is_zero_point(Role role) {
  return role == Role::a_zero_point || role == Role::b_zero_point || role == Role::d_zero_point;
}

NormalGate normal_gate(const Gate& gate) {
  const Op activation = gate.activation;
  if (activation != Op::swish && activation != Op::gelu_erf && activation != Op::gelu_tanh && activation != Op::relu)
    refuse("matmul: a gate's activation is swish, gelu_erf, gelu_tanh or relu, not ", name_of(activation));
  const OpFacts& op = facts(activation);
  const NormalGate normal{.activation = activation,
                          .alpha = op.arity.parameters >= 1 ? gate.alpha.value_or(op.default_alpha) + 0.0 : 0,
                          .limit = gate.limit,
                          .offset = gate.offset + 0.0};
  if (!std::isfinite(normal.alpha) || !(normal.limit > 0) || !std::isfinite(normal.offset)) {
    refuse("matmul: a gate has the alpha ", normal.alpha, ", the limit ", normal.limit, " and the offset ",
           normal.offset, "; the limit must be positive, and the others finite");
  }
  return normal;
}

/// Refuses the parts of a problem that have no meaning together.
void check_combination(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const bool has_sums = problem.a_group_sums || epilogue.a_row_sums || epilogue.b_column_sums;
  if (has_sums && (problem.grouping != Grouping::none || problem.a_stored_rows || epilogue.gate))
    refuse("matmul: groups, gathered rows and gates cannot come with sums of rows, columns or groups of k");
  if (epilogue.gate && (problem.c || epilogue.gate_gradient))
    refuse("matmul: a gated product takes neither C nor a gate's gradient; a post-op can add a matrix to its result");
  const bool converts_plainly = problem.d_quantization == Quantization{} && epilogue.overflow == Overflow::standard &&
                                epilogue.rounding == Rounding::nearest_even;
  if (epilogue.gate_gradient &&
      (!converts_plainly || epilogue.amax || epilogue.output_scale || !is_wide_float(problem.d.type)))
    refuse("matmul: a gate's gradient is stored as it is, in floats of 16 bits or more, and without an amax");
  if (epilogue.output_scale && !converts_plainly)
    refuse("matmul: with an output scale, D takes no scale, zero point, overflow or rounding of the caller's");
  if (problem.d_quantization.tensor_scale) refuse("matmul: D takes no tensor scale; multiply its scale by it");
}

class Builder {
 public:
  explicit Builder(const Geometry& geometry) : geometry_(geometry) {}

  void add(Role role, const std::optional<Table>& table, std::string_view name = {}) {
    if (!table) return;
    const auto [rows, columns] = covered_extents(role, geometry_);
    formula_.auxiliaries.push_back(
        normal_auxiliary({name.empty() ? name_of(role) : name}, role, *table, rows, columns, geometry_.batch));
  }

  void add_quantization(const Quantization& quantization, Role scale, Role zero_point, DType operand) {
    add(scale, quantization.scale);
    add(zero_point, quantization.zero_point);
    if (quantization.zero_point) check_zero_point(formula_.auxiliaries.back(), operand);
  }

  void add_tensor_scale(Role role, const std::optional<Table>& table) {
    if (table && (table->rows != 1 || table->columns != 1))
      refuse("matmul: ", name_of(role), " is ", table->rows, "x", table->columns, "; it has one entry for each matrix");
    if (table) add(role, Table{.layout = table->layout, .on_host = table->on_host});
  }

  void add_indices() {
    if (geometry_.grouping != Grouping::none)
      add(Role::group_ends, Table{.layout = {.type = DType::s32, .batch_strides = {1}}});
    if (geometry_.a_stored_rows != 0) add(Role::a_row_indices, Table::per_row(DType::s32, geometry_.m));
  }

  void set_gate(const Gate& gate, const Layout& given_b) {
    formula_.gate = normal_gate(gate);
    if (!gate.is_interleaved) return;
    if (given_b.packing != 0 || given_b.pointer_array || given_b.column_stride % 2 != 0) {
      refuse("matmul: interleaved gates need a B that is neither packed nor an array of pointers, and an even column ",
             "stride, not ", given_b.column_stride);
    }
    formula_.gate->is_interleaved =
        is_half(geometry_.b.type) && geometry_.b.column_stride == 2 && geometry_.b.alignment == max_alignment;
  }

  void set_gate_gradient(const GateGradient& gradient) {
    formula_.gate_gradient = normal_gate(gradient.gate);
    add(Role::saved_values, Table{geometry_.m, geometry_.n, gradient.pre_activation});
    add(Role::saved_gates, Table{geometry_.m, geometry_.n, gradient.pre_activation});
    add_output(Role::gate_gradients, geometry_.d);
  }

  void add_output_scale(const OutputScale& scale) {
    const DType type = geometry_.d.type;
    if (facts(type).bits > 8 || type == DType::u4 || type == DType::u8)
      refuse("matmul: D is ", name_of(type), ", but an output scale needs FP8, FP4, s8 or s4");
    if (scale.table.on_host) refuse("matmul: the output scale is written to the device's memory, not as a host scalar");
    if (geometry_.d.pointer_array || scale.table.layout.pointer_array)
      refuse("matmul: with an output scale, neither it nor D can be an array of pointers; use batch strides");
    add(Role::output_scale, scale.table);
    const Auxiliary& table = formula_.auxiliaries.back();
    check_chosen_scale("matmul", table.layout.type, scale.is_power_of_two);
    formula_.output_scale_is_power_of_two = scale.is_power_of_two;
    if (geometry_.is_empty()) return;
    const auto [layout, rows, columns, batch] = footprint_of(table, geometry_);
    if ((geometry_.grouping == Grouping::m && rows != geometry_.m) ||
        (geometry_.grouping == Grouping::n && columns != geometry_.n))
      refuse("matmul: groups cut ", name_of(geometry_.grouping),
             ", so the output scale needs an entry for each along it");
    check_output(table);
  }

  void add_group_sums(const std::optional<Table>& table) {
    if (!table) return;
    add(Role::a_group_sums, table);
    const Auxiliary& sums = formula_.auxiliaries.back();
    const Auxiliary* const zero_point = formula_.find(Role::b_zero_point);
    if (zero_point == nullptr || !is_integer(geometry_.a.type) || sums.on_host || sums.layout.type != DType::s32) {
      refuse("matmul: A's group sums must be an array of s32, and need an integer A and zero points for B");
    }
    if (table->rows != geometry_.m || sums.group_rows != 1 || (table->columns > 1 && !sums.varies_by_column())) {
      refuse("matmul: A's group sums have ", table->rows, " rows; they need an entry for each of A's ", geometry_.m,
             " rows and each group");
    }
    if (zero_point->varies_along_k() && (!sums.varies_along_k() || zero_point->group_rows % sums.group_columns != 0)) {
      refuse("matmul: A's group sums have groups of ", sums.varies_along_k() ? sums.group_columns : geometry_.k,
             ", which must divide the groups of ", zero_point->group_rows, " that B's zero points have");
    }
    // Such sums are floats, in which a correction after the fact would cancel.
    if (formula_.has_scales_along_k()) formula_.auxiliaries.pop_back();
  }

  void add_output(Role role, const std::optional<Layout>& layout) {
    if (!layout) return;
    const auto [rows, columns] = covered_extents(role, geometry_);
    add(role, Table{rows, columns, *layout});
    const Layout& normal = formula_.auxiliaries.back().layout;
    if (is_four_bits(normal.type) || normal.type == DType::e8m0 || normal.type == DType::boolean) {
      refuse("matmul: ", name_of(role), " cannot be ", name_of(normal.type), "; use a number of 8 bits or more");
    }
    check_output(formula_.auxiliaries.back());
  }

  void add_post_op(const PostOp& post_op) {
    const std::string name =
        concat("post-op ", static_cast<int>(formula_.post_ops.size()), " (", name_of(post_op.op), ")");
    const OpFacts& op = facts(post_op.op);
    const int inputs = op.arity.inputs;
    const bool reads_d = post_op.op == Op::sum && !post_op.operand;
    if (!reads_d && post_op.operand.has_value() != (inputs >= 1)) {
      refuse("matmul: ", name, inputs >= 1 ? " needs an operand" : " takes no operand");
    }
    if (post_op.condition.has_value() != (inputs == 2)) {
      refuse("matmul: ", name, inputs == 2 ? " needs a condition" : " takes no condition");
    }
    // Adding zero turns -0 into 0. They compare equal, so they share a plan, and must then give the same result.
    const NormalPostOp normal{.op = post_op.op,
                              .alpha = op.arity.parameters >= 1 ? post_op.alpha.value_or(op.default_alpha) + 0.0 : 0,
                              .beta = op.arity.parameters >= 2 ? post_op.beta.value_or(op.default_beta) + 0.0 : 0,
                              .auxiliary = inputs == 0 ? -1 : static_cast<int>(formula_.auxiliaries.size())};
    if (std::isnan(normal.alpha) || std::isnan(normal.beta) || (normal.op == Op::clip && normal.alpha > normal.beta) ||
        (normal.op == Op::soft_relu && normal.alpha == 0)) {
      refuse("matmul: ", name, " is not defined for alpha ", normal.alpha, " and beta ", normal.beta);
    }
    formula_.post_ops.push_back(normal);
    if (reads_d) add(Role::old_d, Table{geometry_.m, geometry_.n, geometry_.d});
    add(Role::post_op_input, post_op.operand, "the operand of " + name);
    add(Role::post_op_input, post_op.condition, "the condition of " + name);
  }

  void set_conversion(Overflow overflow, Rounding rounding) {
    const DType type = geometry_.d.type;
    if ((overflow != Overflow::standard && overflow != Overflow::saturate && overflow != Overflow::wrap) ||
        (rounding != Rounding::nearest_even && rounding != Rounding::stochastic)) {
      refuse("matmul: the epilogue's overflow or rounding is outside its enumeration");
    }
    if (overflow == Overflow::wrap && !is_integer(type)) {
      refuse("matmul: D is ", name_of(type), ", but only integers can wrap on overflow");
    }
    if (rounding == Rounding::stochastic && !is_integer(type) && facts(type).bits > 16) {
      refuse("matmul: D is ", name_of(type), ", but stochastic rounding needs an integer or at most 16 bits");
    }
    const bool saturates_anyway = overflow == Overflow::saturate && (is_integer(type) || is_four_bits(type));
    formula_.overflow = saturates_anyway ? Overflow::standard : overflow;
    formula_.rounding = rounding;
  }

  void add_amax() { formula_.auxiliaries.push_back({.role = Role::amax, .layout = {.alignment = sizeof(float)}}); }

  Formula take() { return std::move(formula_); }

 private:
  void check_output(const Auxiliary& output) const {
    if (geometry_.is_empty()) return;
    const auto [layout, rows, columns, batch] = footprint_of(output, geometry_);
    if (batch != geometry_.batch_of_d() && layout.batch_strides[0] != 0)
      refuse("matmul: the groups share ", name_of(output.role), " as they do D, so its batch stride must be 0");
    // An output scale may stand for many rows or columns, but any other output has a place for each.
    const auto [all_rows, all_columns] =
        output.role == Role::output_scale ? std::pair{rows, columns} : covered_extents(output.role, geometry_);
    check_writable({name_of(output.role)}, layout, all_rows, all_columns, geometry_.batch_of_d());
  }

  const Geometry& geometry_;
  Formula formula_;
};

}  // namespace

Auxiliary normal_auxiliary(const Subject& name, Role role, const Table& table, std::int64_t rows, std::int64_t columns,
                           const Batch& batch) {
  if (table.group_rows < 1 || table.group_columns < 1) {
    refuse(name, " has groups of ", table.group_rows, "x", table.group_columns,
           "; a group needs at least one row and one column");
  }
  Auxiliary auxiliary{.role = role, .layout = table.layout, .on_host = table.on_host};
  if (table.on_host) {
    if (table.rows != 1 || table.columns != 1) {
      refuse(name, " is on the host and ", table.rows, "x", table.columns, "; only one number can be");
    }
    name_of(table.layout.type);  // Throws for a value outside the enumeration.
    const bool is_whole = is_zero_point(role) || (role == Role::bias && is_integer(table.layout.type));
    auxiliary.layout = {.type = is_whole ? DType::s32 : DType::f64, .alignment = 1};
    return auxiliary;
  }
  const auto groups = [](std::int64_t extent, std::int64_t group) {
    return extent == 0 ? 0 : (extent - 1) / group + 1;
  };
  const std::int64_t wanted_rows = groups(rows, table.group_rows);
  const std::int64_t wanted_columns = groups(columns, table.group_columns);
  const auto fits = [](std::int64_t given, std::int64_t wanted, std::int64_t group) {
    return given == wanted || (given == 1 && (group == 1 || wanted == 0));
  };
  if (!fits(table.rows, wanted_rows, table.group_rows) || !fits(table.columns, wanted_columns, table.group_columns)) {
    refuse(name, " is ", table.rows, "x", table.columns, ", but over ", rows, "x", columns, " in groups of ",
           table.group_rows, "x", table.group_columns, " it must be ", wanted_rows, "x", wanted_columns,
           "; only an extent without groups may be 1 instead, which broadcasts");
  }
  if (table.layout.packing != 0) refuse(name, " is packed, but only B can be");
  auxiliary.layout.alignment = 0;
  auxiliary.layout = normal_layout(name, auxiliary.layout, table.rows, table.columns, batch, 1);
  if (facts(auxiliary.layout.type).is_complex)
    refuse(name, " is ", name_of(auxiliary.layout.type), "; it must be real");
  if (table.rows <= 1) auxiliary.layout.row_stride = 0;
  if (table.columns <= 1) auxiliary.layout.column_stride = 0;
  if (auxiliary.varies_by_row()) auxiliary.group_rows = table.group_rows;
  if (auxiliary.varies_by_column()) auxiliary.group_columns = table.group_columns;
  check_span(name, auxiliary.layout, table.rows, table.columns, batch);
  return auxiliary;
}

void check_zero_point(const Auxiliary& zero_point, DType operand) {
  if (is_integer(zero_point.layout.type) && is_integer(operand)) return;
  refuse("matmul: ", name_of(zero_point.role), " is ", name_of(zero_point.layout.type), " and its operand is ",
         name_of(operand), "; both must be integers");
}

void check_chosen_scale(const char* operation, DType type, bool is_power_of_two) {
  if (is_integer(type) || is_four_bits(type))
    refuse(operation, ": the scale is ", name_of(type), "; it must be a float of 8 bits or more");
  if (is_power_of_two && type != DType::f32 && type != DType::bf16 && type != DType::e8m0)
    refuse(operation, ": scales that are powers of two must be f32, bf16 or e8m0, not ", name_of(type));
}

Formula normal_formula(const Problem& problem, const Geometry& geometry) {
  const Epilogue& epilogue = problem.epilogue;
  check_combination(problem);
  Builder builder(geometry);
  builder.add_quantization(problem.a_quantization, Role::a_scale, Role::a_zero_point, geometry.a.type);
  builder.add_quantization(problem.b_quantization, Role::b_scale, Role::b_zero_point, geometry.b.type);
  builder.add_group_sums(problem.a_group_sums);
  builder.add(Role::bias, epilogue.bias);
  if (epilogue.post_ops.size() > max_post_ops) {
    refuse("matmul: there are ", epilogue.post_ops.size(), " post-ops; the limit is ", max_post_ops);
  }
  for (const PostOp& post_op : epilogue.post_ops) builder.add_post_op(post_op);
  builder.add_quantization(problem.d_quantization, Role::d_scale, Role::d_zero_point, geometry.d.type);
  builder.add_output(Role::pre_activation, epilogue.pre_activation);
  builder.add_output(Role::a_row_sums, epilogue.a_row_sums);
  builder.add_output(Role::b_column_sums, epilogue.b_column_sums);
  if (epilogue.amax) builder.add_amax();
  builder.add_tensor_scale(Role::a_tensor_scale, problem.a_quantization.tensor_scale);
  builder.add_tensor_scale(Role::b_tensor_scale, problem.b_quantization.tensor_scale);
  if (epilogue.gate) builder.set_gate(*epilogue.gate, problem.b);
  if (epilogue.gate_gradient) builder.set_gate_gradient(*epilogue.gate_gradient);
  if (epilogue.output_scale) builder.add_output_scale(*epilogue.output_scale);
  builder.add_indices();
  builder.set_conversion(epilogue.overflow, epilogue.rounding);
  Formula formula = builder.take();
  if ((formula.operations() != 0 || formula.gate || !formula.has_nothing_but_auxiliaries()) &&
      facts(geometry.d.type).is_complex) {
    refuse("matmul: D is ", name_of(geometry.d.type), ", but a complex product takes no quantisation or epilogue",
           "; a bias can be passed as C");
  }
  return formula;
}

}  // namespace gemmsmith::detail
