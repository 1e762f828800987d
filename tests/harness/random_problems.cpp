#include "tests/harness/random_problems.hpp"

#include <algorithm>
#include <random>

#include "gemmsmith/weights.hpp"
#include "oracle/numbers.hpp"
#include "problem/ops.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;

/// The standard fixes the engine's numbers but not a distribution's, and a seed must mean the same everywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() >> 1U) % limit; }
  bool one_in(std::int64_t count) { return below(count) == 0; }
  template <class Value>
  Value among(std::initializer_list<Value> values) {
    return values.begin()[below(std::ssize(values))];
  }
  template <class Value>
  const Value& among(const std::vector<Value>& values) {
    return values[static_cast<std::size_t>(below(std::ssize(values)))];
  }

 private:
  std::mt19937_64 engine_;
};

bool is_integer(DType type) { return oracle::format_of(type).is_integer(); }

class Drawer {
 public:
  Drawer(const Device& device, std::uint64_t kind, std::uint64_t instance)
      : device_(device), is_cpu_(device.kind() == Device::Kind::cpu), kind_(kind), instance_(~instance) {}

  Case draw() {
    const bool is_square = kind_.one_in(6);
    const std::int64_t source = kind_.below(6);
    draw_extents(is_square);
    if (source >= 4 && problem_.batch.count() != 1) problem_.batch = problem_.batch.count();
    bool packs_b = false;
    if (source == 0) {
      lay_out(kind_.among(all_forms()));
    } else if (source == 1) {
      const FormulaForm& formula = kind_.among(all_formulas());
      lay_out(formula.form);
      formula.add(problem_);
      packs_b = formula.packs_b;
    } else if (source == 4) {
      const ExpertForm& experts = kind_.among(all_expert_forms());
      lay_out(experts.form, false);
      problem_.c.reset();
      problem_ = experts.completed(problem_, packer_of(device_));
    } else if (source == 5) {
      lay_out(draw_form(), false);
      draw_expert_formula();
      packs_b = kind_.one_in(6) && !(problem_.epilogue.gate && problem_.epilogue.gate->is_interleaved);
    } else {
      lay_out(draw_form());
      if (!is_complex() && !kind_.one_in(4)) draw_formula();
      packs_b = kind_.one_in(6);
    }
    if (is_square && source < 4) draw_triangle();
    if (kind_.one_in(8)) problem_.numerics.reproducibility = Reproducibility::invariant;
    problem_.b_is_constant |= kind_.one_in(4);
    if (packs_b && !problem_.b.pointer_array) problem_.b = best_layouts(device_, problem_, Weights::packed).b;

    Case drawn{problem_, draw_scalar({1, 1, 1, 1, -2, 3, 0}), draw_scalar({0, 0, 0, 1, 1, -1, 2})};
    drawn.limits.processors = instance_.among({0, 1, 1, 2, 3, 5});
    using enum oracle::Spread;
    drawn.spread = instance_.among({balanced, skewed, skewed, all_in_one, malformed, with_nans});
    if (problem_.epilogue.gate) drawn.beta = 0.0;
    const bool needs_workspace = problem_.epilogue.gate || problem_.epilogue.output_scale;
    if (instance_.one_in(8) && problem_.numerics.reproducibility != Reproducibility::invariant && !needs_workspace)
      drawn.limits.workspace_bytes = 0;
    return drawn;
  }

 private:
  [[nodiscard]] bool is_complex() const { return oracle::format_of(problem_.d.type).is_complex; }

  /// Small, beside the edge of a tile, or anything up to `most`. A GPU would compile other kernels for an extent of 1.
  std::int64_t draw_extent(std::int64_t most) {
    const std::int64_t tile = instance_.among({4, 6, 8, 16, 32, 64, 128, 256});
    const std::int64_t beside_edge = tile * (1 + instance_.below(3)) + instance_.among({-1, 0, 0, 1});
    const std::int64_t extent =
        instance_.among({1 + instance_.below(5), 1 + instance_.below(20), beside_edge, 1 + instance_.below(most)});
    return is_cpu_ ? (instance_.one_in(60) ? 0 : extent) : std::max<std::int64_t>(extent, 2);
  }

  void draw_extents(bool is_square) {
    const bool is_batched = kind_.one_in(3);
    // The reference is slow, so most products are small. A few cross the blocks of a CPU and the waves of a GPU.
    const std::int64_t max_outputs = is_cpu_ ? (instance_.one_in(30) ? 30'000 : 1'500) : 100'000;
    const std::int64_t max_work = max_outputs * (is_cpu_ ? 200 : 400);
    std::int64_t outputs = 0;
    do {
      problem_ = {.m = draw_extent(300), .n = draw_extent(300), .k = draw_extent(instance_.one_in(8) ? 9000 : 600)};
      if (is_square) problem_.n = problem_.m;
      for (std::int64_t& extent : problem_.batch.extents)
        extent = is_batched && instance_.one_in(3) ? 1 + instance_.below(4) : 1;
      if (is_batched && problem_.batch.count() == 1) problem_.batch.extents[instance_.among({0U, 3U})] = 2;
      outputs = problem_.m * problem_.n * problem_.batch.count();
    } while (outputs > max_outputs ||
             (problem_.m + 4) * (problem_.n + 4) * problem_.batch.count() * problem_.k > max_work);
  }

  void draw_triangle() {
    Epilogue& epilogue = problem_.epilogue;
    epilogue.pre_activation = epilogue.a_row_sums = epilogue.b_column_sums = std::nullopt;
    epilogue.amax = false;
    problem_.d_triangle = kind_.among({Triangle::upper, Triangle::lower});
    problem_.d_is_mirrored = kind_.one_in(2);
  }

  Scalar draw_scalar(std::initializer_list<double> values) {
    const double real = instance_.among(values);
    return {real, is_complex() && instance_.one_in(2) ? -1.0 : 0.0};
  }

  DType any_float() { return kind_.among({f32, f32, f16, bf16, bf16, f64, e4m3, e5m2}); }
  DType any_type() {
    return kind_.among({f32,      f32,  f32,  f64, f16, f16, bf16, bf16, e4m3, e5m2, e4m3fnuz,
                        e5m2fnuz, e2m1, e3m0, s4,  u4,  s8,  s8,   u8,   s16,  s32,  s64});
  }

  Form draw_form() {
    Form form{.orders = kind_.among({"rrr", "rcr", "rcr", "rcr", "crr", "ccr", "rrc", "rcc", "crc", "ccc"})};
    const std::int64_t mix = kind_.below(8);
    if (mix == 0) {
      for (DType* const type : {&form.a, &form.b, &form.d}) *type = kind_.among({c64, c64, c128});
    } else if (mix <= 2) {
      form.a = form.b = kind_.among({f32, f32, f64, f16, bf16, e4m3, s8});
      form.d = kind_.one_in(3) ? any_type() : form.a == s8 ? s32 : form.a;
    } else if (mix <= 4) {
      form.a = form.d = kind_.among({f32, f16, bf16});
      form.b = kind_.among({u4, s4, u8, s8, e2m1, e4m3});
    } else {
      for (DType* const type : {&form.a, &form.b, &form.d}) *type = any_type();
    }
    form.numerics.math = kind_.among({Math::strict, Math::strict, Math::split, Math::tf32, Math::bf16, Math::f16,
                                      Math::ieee, Math::fp8, Math::int8});
    return form;
  }

  /// Tight, padded to 16 bytes or not, or with strides that step over elements, run backwards or broadcast.
  Layout draw_layout(DType type, char order, std::int64_t rows, std::int64_t columns, bool is_written) {
    const bool keeps_bytes = is_written && bits_of(type) == 4;
    const std::int64_t style = kind_.below(10);
    const bool is_aligned = style < 6;
    const std::int64_t step = style == 9 && !keeps_bytes ? kind_.among({-1, 2, -3}) : 1;
    const std::int64_t multiple = is_aligned ? 32 : keeps_bytes ? 2 : 1;
    const auto padded = [&](std::int64_t length) {
      length += instance_.one_in(2) ? 0 : instance_.below(9);
      return std::max<std::int64_t>((length + multiple - 1) / multiple, 1) * multiple;
    };
    std::int64_t leading = padded((order == 'r' ? columns : rows) * std::abs(step));
    Layout layout{.type = type};
    std::int64_t reach = leading * (order == 'r' ? rows : columns);
    if (style == 8) leading = is_written || kind_.one_in(2) ? -leading : 0;
    layout.row_stride = order == 'r' ? leading : step;
    layout.column_stride = order == 'r' ? step : leading;
    if (style == 7) layout.alignment = std::max(bits_of(type) / 8, 1);
    const bool is_shared = !is_written && kind_.one_in(4);
    for (std::size_t dimension = max_batch_rank; dimension-- > 0 && !is_shared;) {
      if (!is_written && is_cpu_ && instance_.one_in(5)) continue;
      reach = padded(reach);
      layout.batch_strides[dimension] = !is_aligned && instance_.one_in(4) ? -reach : reach;
      reach *= problem_.batch[dimension];
    }
    return layout;
  }

  void lay_out(const Form& form, bool may_have_pointers = true) {
    problem_.numerics = form.numerics;
    problem_.a = draw_layout(form.a, form.orders[0], problem_.m, problem_.k, false);
    problem_.b = draw_layout(form.b, form.orders[1], problem_.k, problem_.n, false);
    problem_.d = draw_layout(form.d, form.orders[2], problem_.m, problem_.n, true);
    if (kind_.one_in(5)) {
      const DType type = is_complex() || kind_.one_in(2) ? form.d : any_float();
      problem_.c = draw_layout(type, kind_.among({'r', 'c'}), problem_.m, problem_.n, false);
      problem_.c->conjugate = kind_.one_in(2);
    }
    problem_.a.conjugate = kind_.one_in(2);
    problem_.b.conjugate = kind_.one_in(2);
    const bool has_pointers = may_have_pointers && kind_.one_in(12) && device_.kind() != Device::Kind::opencl;
    for (Layout* const layout : {&problem_.a, &problem_.b, &problem_.d}) {
      if (!has_pointers || kind_.one_in(3)) continue;
      const Batch& batch = problem_.batch;
      layout->pointer_array = true;
      layout->batch_strides = {batch[1] * batch[2] * batch[3], batch[2] * batch[3], batch[3], 1};
    }
  }

  /// One entry for all, for each row, for each column, for each element, or for each block.
  Table draw_table(DType type, std::int64_t rows, std::int64_t columns, bool may_be_on_host = true) {
    const std::int64_t shape = kind_.below(may_be_on_host ? 8 : 7);
    if (shape == 7) return Table::host_scalar(type);
    const std::int64_t group = kind_.among({3, 16, 32, 64, 128, 128});
    Table table = shape == 0   ? Table::scalar(type)
                  : shape == 1 ? Table::per_row(type, rows)
                  : shape == 2 ? Table::per_column(type, columns)
                  : shape == 3 ? Table::per_block(type, rows, columns)
                  : shape == 4 ? Table::per_block(type, rows, columns, group, 1)
                  : shape == 5 ? Table::per_block(type, rows, columns, 1, group)
                               : Table::per_block(type, rows, columns, group, kind_.among({2, 128}));
    if (kind_.one_in(3)) table.layout = Layout::column_major(type, table.rows);
    return kind_.one_in(2) ? batched(table, problem_.batch) : table;
  }

  Quantization draw_quantization(DType operand, std::int64_t rows, std::int64_t columns) {
    Quantization tables;
    if (kind_.one_in(bits_of(operand) <= 8 ? 1 : 6) && !kind_.one_in(4))
      tables.scale = draw_table(kind_.among({f32, f32, f16, bf16, e8m0}), rows, columns);
    if (kind_.one_in(8))
      tables.tensor_scale = kind_.one_in(3) ? Table::host_scalar() : batched(Table::scalar(f32), problem_.batch);
    if (!is_integer(operand) || kind_.one_in(2)) return tables;
    const DType type = kind_.among({operand, s32});
    tables.zero_point = draw_table(type, rows, columns);
    if (tables.scale && !tables.scale->on_host && kind_.one_in(2)) {
      tables.zero_point = tables.scale;
      tables.zero_point->layout.type = type;
    }
    return tables;
  }

  PostOp draw_post_op() {
    PostOp post_op{static_cast<Op>(kind_.below(int{detail::op_facts.size()}))};
    if (kind_.one_in(3)) post_op.alpha = 0.5;
    if (kind_.one_in(3)) post_op.beta = 2;
    if (arity_of(post_op.op).inputs >= 1 && (post_op.op != Op::sum || kind_.one_in(2)))
      post_op.operand = draw_table(any_float(), problem_.m, problem_.n);
    if (arity_of(post_op.op).inputs == 2) post_op.condition = draw_table(boolean, problem_.m, problem_.n, false);
    return post_op;
  }

  void draw_formula() {
    const std::int64_t m = problem_.m;
    const std::int64_t n = problem_.n;
    const DType result = problem_.d.type;
    problem_.a_quantization = draw_quantization(problem_.a.type, problem_.a_stored_rows.value_or(m), problem_.k);
    problem_.b_quantization = draw_quantization(problem_.b.type, problem_.k, n);
    if (kind_.one_in(2)) problem_.d_quantization = draw_quantization(result, m, n);
    problem_.d_quantization.tensor_scale.reset();
    Epilogue& epilogue = problem_.epilogue;
    if (kind_.one_in(2)) epilogue.bias = draw_table(is_integer(result) && kind_.one_in(2) ? s32 : any_float(), m, n);
    for (int left = kind_.among({0, 0, 0, 1, 1, 2, 4}); left != 0; --left) epilogue.post_ops.push_back(draw_post_op());
    if (kind_.one_in(4)) epilogue.overflow = Overflow::saturate;
    if (kind_.one_in(8) && bits_of(result) <= 16) epilogue.rounding = Rounding::stochastic;
    if (kind_.one_in(8)) epilogue.pre_activation = draw_layout(any_float(), kind_.among({'r', 'c'}), m, n, true);
    if (kind_.one_in(10)) epilogue.a_row_sums = batched(Table::per_row(f32, m), problem_.batch).layout;
    if (kind_.one_in(10)) epilogue.b_column_sums = batched(Table::per_column(f32, n), problem_.batch).layout;
    epilogue.amax = kind_.one_in(8);
  }

  Gate draw_gate() {
    Gate gate{kind_.among({Op::swish, Op::swish, Op::gelu_erf, Op::gelu_tanh, Op::relu})};
    if (kind_.one_in(3)) gate.alpha = 0.5;
    if (kind_.one_in(3)) gate.limit = 2;
    if (kind_.one_in(3)) gate.offset = 1;
    return gate;
  }

  /// Any formula, with what it can have of groups, gathered rows, a gate or its gradient, and an output scale.
  void draw_expert_formula() {
    cut_into_groups(problem_, kind_.among({Grouping::none, Grouping::m, Grouping::m, Grouping::n, Grouping::k}));
    if (kind_.one_in(3)) problem_.a_stored_rows = 1 + instance_.below(std::max<std::int64_t>(problem_.m, 1));
    if (is_complex()) return;
    if (!kind_.one_in(4)) draw_formula();
    Epilogue& epilogue = problem_.epilogue;
    const bool is_shared = problem_.grouping == Grouping::m || problem_.grouping == Grouping::n;
    epilogue.a_row_sums = epilogue.b_column_sums = std::nullopt;
    if (epilogue.pre_activation && is_shared) epilogue.pre_activation->batch_strides = {};
    const auto convert_plainly = [&] {
      problem_.d_quantization = {};
      epilogue.overflow = Overflow::standard;
      epilogue.rounding = Rounding::nearest_even;
    };
    const DType result = problem_.d.type;
    if (kind_.one_in(3)) {
      epilogue.gate = draw_gate();
      problem_.c.reset();
    } else if (kind_.one_in(3) && bits_of(result) >= 16 && !is_integer(result)) {
      convert_plainly();
      epilogue.amax = false;
      epilogue.gate_gradient = {draw_gate(),
                                draw_layout(any_float(), kind_.among({'r', 'c'}), problem_.m, problem_.n, false)};
    }
    if (bits_of(result) > 8 || result == u4 || result == u8 || kind_.one_in(3)) return;
    convert_plainly();
    // An infinity counts towards no scale, and the reference could not tell it from a large number once it is stored.
    epilogue.post_ops.clear();
    const std::int64_t rows = problem_.grouping == Grouping::m ? 1 : kind_.among({1, 1, 32, 128});
    const std::int64_t columns = problem_.grouping == Grouping::n ? 1 : kind_.among({1, 16, 128, 128});
    const DType type = kind_.among({f32, f32, bf16, e8m0, f16});
    const Table table = Table::per_block(type, problem_.m, problem_.n, rows, columns);
    epilogue.output_scale = {is_shared ? table : batched(table, problem_.batch), type != f16 && kind_.one_in(3)};
  }

  const Device& device_;
  bool is_cpu_;
  Dice kind_;
  Dice instance_;
  Problem problem_;
};

}  // namespace

Case draw_case(const Device& device, std::uint64_t kind, std::uint64_t instance) {
  return Drawer(device, kind, instance).draw();
}

}  // namespace gemmsmith::test
