#include "cpu/epilogue/tile_epilogue.hpp"

#include <algorithm>
#include <atomic>
#include <complex>
#include <optional>

#include "cpu/kernels/epilogue_math.hpp"
#include "cpu/scaling.hpp"
#include "problem/ops.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

static_assert(in_f32::op_select == static_cast<int>(Op::select) && op_count == in_f32::op_end &&
              op_count == op_facts.size() && in_f32::overflow_wrap == static_cast<int>(Overflow::wrap) &&
              type_boolean == static_cast<int>(DType::boolean));

template <class Value>
Value plus(Value left, Value right) {
  if constexpr (std::is_integral_v<Value>) {
    return static_cast<Value>(static_cast<std::uint64_t>(left) + static_cast<std::uint64_t>(right));
  } else {
    return left + right;
  }
}

template <class Value>
void apply_op(const ElementwiseKernels& elementwise, const NormalPostOp& step, Value* x, const Value* y,
              const Value* condition, std::int64_t count) {
  const auto op = static_cast<std::size_t>(step.op);
  if constexpr (std::is_same_v<Value, float>) {
    elementwise.apply[op](x, y, condition, count, static_cast<float>(step.alpha), static_cast<float>(step.beta));
  } else if constexpr (std::is_same_v<Value, double>) {
    wide_elementwise.apply[op](x, y, condition, count, step.alpha, step.beta);
  } else {
    for (std::int64_t index = 0; index < count; ++index) {
      x[index] = in_f32::apply_integer_post_op(static_cast<int>(step.op), x[index], y == nullptr ? 0 : y[index],
                                               step.op == Op::select ? condition[index] : 0,
                                               whole_parameter(step.alpha), whole_parameter(step.beta));
    }
  }
}

/// The bits of a magnitude order as integers do, with NaN on top.
template <class Value>
void merge_amax(std::byte* place, const Value* x, std::int64_t count) {
  int largest = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    largest = std::max(largest, static_cast<int>(bits_of_float(static_cast<float>(x[index])) & 0x7FFFFFFFU));
  }
  const std::atomic_ref<int> amax(*reinterpret_cast<int*>(place));
  int seen = amax.load(std::memory_order_relaxed);
  while (seen < largest && !amax.compare_exchange_weak(seen, largest, std::memory_order_relaxed)) continue;
}

}  // namespace

bool ends_with_sum(const Formula& formula) {
  return formula.has_nothing_but_auxiliaries() &&
         std::ranges::all_of(formula.auxiliaries, [&](const Auxiliary& auxiliary) {
           return formula.is_inside_sum(auxiliary.role) || is_index(auxiliary.role);
         });
}

Matrix output_of(const Auxiliary& auxiliary, const AuxiliaryData& data, const Batch& batch, std::int64_t matrix) {
  // NOLINTNEXTLINE(*-const-cast): one struct serves inputs and outputs.
  return matrix_of(const_cast<std::byte*>(address(data.memory)), auxiliary.layout, batch, matrix);
}

TileEpilogue::TileEpilogue(const KernelContext& context, const Geometry& geometry, const Arguments& arguments,
                           std::int64_t matrix)
    : context_(context),
      formula_(context.task.formula),
      geometry_(geometry),
      arguments_(arguments),
      matrix_(matrix),
      d_(matrix_of(address(arguments.d), geometry.d, geometry.batch, matrix)) {
  if (arguments.beta != 0.0) c_ = matrix_of(address(arguments.c), geometry.c, geometry.batch, matrix);
}

TableView TileEpilogue::table(int auxiliary) const {
  return {formula_.auxiliaries[static_cast<std::size_t>(auxiliary)], arguments_.auxiliaries[auxiliary], geometry_.batch,
          matrix_};
}

Input TileEpilogue::input(bool is_a) const {
  Input input;
  if (geometry_.k == 0) return input;
  input.matrix = is_a ? matrix_of(address(arguments_.a), geometry_.a, geometry_.batch, matrix_)
                      : matrix_of(address(arguments_.b), geometry_.b, geometry_.batch, matrix_).transposed();
  input.is_regular = is_a ? context_.a_is_regular : context_.b_is_regular;
  input.is_regular_across = is_a ? context_.a_is_regular_across : context_.b_is_regular_across;
  const auto take = [&](std::optional<TableView>& view, Role role) {
    if (!formula_.is_inside_sum(role)) return;
    view = is_a ? table(formula_.index_of(role)) : table(formula_.index_of(role)).transposed();
  };
  if (formula_.auxiliaries.empty()) return input;
  if (const int indices = formula_.index_of(is_a ? Role::a_row_indices : Role::b_column_indices); indices >= 0) {
    input.row_indices = address(arguments_.auxiliaries[indices].memory);
    input.stored_rows = is_a ? geometry_.a_stored_rows : geometry_.b_stored_columns;
  }
  take(input.scale, is_a ? Role::a_scale : Role::b_scale);
  take(input.zero_point, is_a ? Role::a_zero_point : Role::b_zero_point);
  return input;
}

bool TileEpilogue::reads_d() const {
  if (c_.data == d_.data) return true;
  for (int auxiliary = 0; auxiliary < std::ssize(formula_.auxiliaries); ++auxiliary) {
    const Role role = formula_.auxiliaries[static_cast<std::size_t>(auxiliary)].role;
    const bool is_input = role == Role::post_op_input || role == Role::old_d;
    if (is_input && table(auxiliary).matrix.data == d_.data) return true;
  }
  return false;
}

void TileEpilogue::subtract_group_sums(const Run& run, std::int64_t* accumulators) const {
  const bool are_of_a = formula_.find(Role::a_group_sums) != nullptr;
  const TableView left = table(formula_.index_of(are_of_a ? Role::a_group_sums : Role::a_zero_point));
  const TableView right = table(formula_.index_of(are_of_a ? Role::b_zero_point : Role::b_group_sums));
  const TableView along_k = are_of_a ? left : right.transposed();
  const std::int64_t group = along_k.matrix.column_stride == 0 ? geometry_.k : along_k.group_columns;
  for (std::int64_t step = 0; step < geometry_.k; step += group) {
    std::int64_t factor = 0;
    Piece<std::int64_t> entries;
    left.read(context_.elementwise, {run.row, step, 1}, &factor);
    right.read(context_.elementwise, {step, run.column, run.count}, entries.data());
    std::transform(accumulators, accumulators + run.count, entries.begin(), accumulators,
                   [&](std::int64_t sum, std::int64_t entry) { return plus(sum, scaled(-factor, entry)); });
  }
}

/// Takes the accumulators into `values`, unless that is where they are.
template <class Value>
void TileEpilogue::load(const Block<std::byte>& accumulators, const Block<Value>& values) const {
  const bool has_group_sums =
      geometry_.k != 0 && (formula_.find(Role::a_group_sums) || formula_.find(Role::b_group_sums));
  if (!has_group_sums && accumulators.data == reinterpret_cast<std::byte*>(values.data)) return;
  values.for_each_row([&](const Run& run, Value* x) {
    const Run whole{0, 0, run.count};
    ConstMatrix source(accumulators.data + (run.row - accumulators.first.row) * accumulators.stride,
                       Layout::row_major(context_.compute, 0));
    Piece<std::int64_t> corrected;
    if (has_group_sums) {
      read_run(context_.elementwise, source, whole, DType::s64, corrected.data());
      subtract_group_sums(run, corrected.data());
      source = {reinterpret_cast<const std::byte*>(corrected.data()), Layout::row_major(DType::s64, 0)};
    }
    read_run(context_.elementwise, source, whole, format_of<Value>, x);
  });
}

/// Those of A's rows and B's columns, which did not have to be applied inside the sum.
template <class Real>
void TileEpilogue::apply_scales(const Block<Real>& values) const {
  const auto outside = [&](Role role) {
    const int auxiliary = formula_.index_of(role);
    return auxiliary < 0 || geometry_.k == 0 || formula_.is_inside_sum(role) ? std::nullopt
                                                                             : std::optional(table(auxiliary));
  };
  const std::optional<TableView> of_a = outside(Role::a_scale);
  const std::optional<TableView> of_b = outside(Role::b_scale);
  if (!of_a && !of_b) return;
  const Input rows = of_a && geometry_.a_stored_rows != 0 ? a() : Input();
  Piece<Real> spare;
  const Real* b_scales = spare.data();
  if (of_b && geometry_.b_stored_columns != 0) {
    const Input columns = b();
    for (std::int64_t index = 0; index < values.first.count; ++index)
      of_b->read(context_.elementwise, {0, columns.stored_row(values.first.column + index), 1}, spare.data() + index);
  } else if (of_b) {
    b_scales = of_b->find_or_read(context_.elementwise, {0, values.first.column, values.first.count}, spare.data());
  }
  values.for_each_row([&](const Run& run, Real* x) {
    Real a_scale = 1;
    if (of_a) of_a->read(context_.elementwise, {rows.stored_row(run.row), 0, 1}, &a_scale);
    // The scales meet first, so that swapping A and B keeps the bits.
    for (std::int64_t index = 0; index < run.count && of_b; ++index) x[index] *= a_scale * b_scales[index];
    for (std::int64_t index = 0; index < run.count && !of_b; ++index) x[index] *= a_scale;
  });
}

template <class Real>
void TileEpilogue::apply_tensor_scales(const Block<Real>& values) const {
  Real factor = 1;
  for (const Role role : {Role::a_tensor_scale, Role::b_tensor_scale}) {
    const int auxiliary = formula_.index_of(role);
    if (auxiliary < 0 || geometry_.k == 0) continue;
    Real scale = 1;
    table(auxiliary).read(context_.elementwise, {0, 0, 1}, &scale);
    factor *= scale;
  }
  if (factor == 1) return;
  values.for_each_row([=](const Run& run, Real* x) {
    for (std::int64_t index = 0; index < run.count; ++index) x[index] *= factor;
  });
}

/// Writes the gates' gradient, and leaves that of the values. These are the steps of gate_gradient() and
/// value_gradient(), each over a whole row.
template <class Real>
void TileEpilogue::apply_gate_gradient(const NormalGate& gate, const Block<Real>& values) const {
  const ElementwiseKernels& elementwise = context_.elementwise;
  const Op derivative = gate.activation == Op::relu       ? Op::relu_gradient
                        : gate.activation == Op::swish    ? Op::swish_gradient
                        : gate.activation == Op::gelu_erf ? Op::gelu_erf_gradient
                                                          : Op::gelu_tanh_gradient;
  const TableView saved_values = table(formula_.index_of(Role::saved_values));
  const TableView saved_gates = table(formula_.index_of(Role::saved_gates));
  const Matrix output =
      output_of(*formula_.find(Role::gate_gradients), arguments_.auxiliaries[formula_.index_of(Role::gate_gradients)],
                geometry_.batch, matrix_);
  values.for_each_row(
      [&, limit = static_cast<Real>(gate.limit), offset = static_cast<Real>(gate.offset)](const Run& run, Real* x) {
        std::array<Piece<Real>, 3> rows;
        Real* const value = rows[0].data();
        Real* const activated = rows[1].data();
        Real* const gradient = rows[2].data();
        saved_values.read(elementwise, run, value);
        saved_gates.read(elementwise, run, activated);
        for (std::int64_t index = 0; index < run.count; ++index)
          gradient[index] = x[index] * (std::min(std::max(value[index], -limit), limit) + offset);
        apply_op<Real>(elementwise, {derivative, gate.alpha}, gradient, activated, nullptr, run.count);
        for (std::int64_t index = 0; index < run.count; ++index) {
          gradient[index] = activated[index] > limit ? 0 : gradient[index];
          activated[index] = std::min(activated[index], limit);
        }
        write_run(elementwise, output, run, format_of<Real>, gradient);
        apply_op<Real>(elementwise, {gate.activation, gate.alpha}, activated, nullptr, nullptr, run.count);
        for (std::int64_t index = 0; index < run.count; ++index)
          x[index] = std::abs(value[index]) > limit ? 0 : x[index] * activated[index];
      });
}

template <class Value>
void TileEpilogue::apply_alpha_and_beta(const Block<Value>& values) const {
  if (const auto alpha = scalar_as<Value>(arguments_.alpha); arguments_.alpha != 1.0) {
    values.for_each_row([=](const Run& run, Value* x) {
      for (std::int64_t index = 0; index < run.count; ++index) x[index] = scaled(alpha, x[index]);
    });
  }
  if (c_.data == nullptr) return;
  values.for_each_row([this, beta = scalar_as<Value>(arguments_.beta)](const Run& run, Value* x) {
    alignas(Value) std::array<std::byte, sizeof(Piece<Value>)> storage;  // A complex number would clear itself.
    auto* const c = reinterpret_cast<Value*>(storage.data());
    read_run(context_.elementwise, c_, run, format_of<Value>, c);
    for (std::int64_t index = 0; index < run.count; ++index) x[index] = plus(x[index], scaled(beta, c[index]));
  });
}

template <class Value>
void TileEpilogue::apply_step(const NormalPostOp& step, const Block<Value>& values) const {
  const ElementwiseKernels& elementwise = context_.elementwise;
  if (step.auxiliary < 0) {
    values.for_each_row(
        [&](const Run& run, Value* x) { apply_op<Value>(elementwise, step, x, nullptr, nullptr, run.count); });
    return;
  }
  const TableView operand = table(step.auxiliary);
  Piece<Value> spare;
  Piece<Value> condition;
  const Value* y = nullptr;
  values.for_each_row([&](const Run& run, Value* x) {
    if (y == nullptr || operand.matrix.row_stride != 0) y = operand.find_or_read(elementwise, run, spare.data());
    if (step.op == Op::select) table(step.auxiliary + 1).read(elementwise, run, condition.data());
    apply_op(elementwise, step, x, y, condition.data(), run.count);
  });
}

template <class Value>
void TileEpilogue::apply_epilogue(const Block<Value>& values) const {
  const auto apply_auxiliary = [&](Role role, Op op) {
    if (const int auxiliary = formula_.index_of(role); auxiliary >= 0)
      apply_step({.op = op, .auxiliary = auxiliary}, values);
  };
  const auto write_auxiliary = [&](Role role, auto write) {
    const int auxiliary = formula_.index_of(role);
    if (auxiliary < 0) return;
    const Matrix output = output_of(*formula_.find(role), arguments_.auxiliaries[auxiliary], geometry_.batch, matrix_);
    values.for_each_row([&](const Run& run, const Value* x) { write(output, run, x); });
  };
  apply_auxiliary(Role::bias, Op::add);
  write_auxiliary(Role::pre_activation, [&](const Matrix& output, const Run& run, const Value* x) {
    write_run(context_.elementwise, output, run, format_of<Value>, x);
  });
  for (const NormalPostOp& step : formula_.post_ops) apply_step(step, values);
  write_auxiliary(Role::amax,
                  [](const Matrix& output, const Run& run, const Value* x) { merge_amax(output.data, x, run.count); });
  apply_auxiliary(Role::d_scale, Op::mul);
  apply_auxiliary(Role::d_zero_point, Op::add);
}

/// What write_run() does not do by itself: stochastic rounding, and the saturation of floats.
template <class Real>
void TileEpilogue::round(const Block<Real>& values) const {
  const auto type = static_cast<int>(d_.type);
  if (formula_.rounding == Rounding::stochastic) {
    values.for_each_row([&](const Run& run, Real* x) {
      for (std::int64_t index = 0; index < run.count; ++index) {
        const std::int64_t column = run.column + index;
        x[index] = round_stochastically(type, x[index],
                                        random_bits(arguments_.seed, matrix_, formula_.is_transposed ? column : run.row,
                                                    formula_.is_transposed ? run.row : column));
      }
    });
  }
  if (formula_.overflow != Overflow::saturate) return;
  const Real largest = limit_float(type, in_f32::overflow_saturate, std::numeric_limits<Real>::infinity());
  apply_step({Op::clip, -largest, largest}, values);
}

/// Each stage of the formula looks its operands up once for several rows, since that takes as long as a short row.
template <class Value>
void TileEpilogue::apply_as(const Block<std::byte>& accumulators) const {
  constexpr std::int64_t rows_at_once = 8;
  constexpr std::int64_t unit = sizeof(Value);
  alignas(64) std::array<std::byte, rows_at_once * sizeof(Piece<Value>)> storage;
  for (std::int64_t row = 0; row < accumulators.rows; row += rows_at_once) {
    const Run top{accumulators.first.row + row, accumulators.first.column, accumulators.first.count};
    for_each_piece(top, [&](const Run& first, std::int64_t done) {
      const Block<std::byte> part{first, std::min(rows_at_once, accumulators.rows - row),
                                  accumulators.data + row * accumulators.stride + done * bytes_of(context_.compute),
                                  accumulators.stride};
      const bool is_in_place = context_.compute == format_of<Value>;
      const Block<Value> values{first, part.rows, reinterpret_cast<Value*>(is_in_place ? part.data : storage.data()),
                                is_in_place ? part.stride / unit : round_up(first.count, 64 / unit)};
      load(part, values);
      if constexpr (std::is_floating_point_v<Value>) {
        apply_scales(values);
        apply_tensor_scales(values);
      }
      apply_alpha_and_beta(values);
      if constexpr (std::is_arithmetic_v<Value>) apply_epilogue(values);
      if constexpr (std::is_floating_point_v<Value>) {
        if (formula_.gate_gradient) apply_gate_gradient(*formula_.gate_gradient, values);
        round(values);
      }
      store(values, format_of<Value>);
    });
  }
}

template <class Element>
void TileEpilogue::store(const Block<Element>& values, DType format) const {
  if (reinterpret_cast<std::byte*>(values.data) == d_.at(values.first.row, values.first.column)) return;
  values.for_each_row([&](const Run& run, const Element* x) {
    write_run(context_.elementwise, d_, run, format, x, formula_.overflow == Overflow::wrap);
  });
}

void TileEpilogue::apply(const Block<std::byte>& accumulators) const {
  const bool is_bare = context_.has_no_epilogue && arguments_.alpha == 1.0 && c_.data == nullptr;
  if (is_bare &&
      (d_.type == context_.compute || (!is_integer(context_.compute) && context_.epilogue_type == context_.compute))) {
    store(accumulators, context_.compute);
    return;
  }
  switch (context_.epilogue_type) {
    case DType::f32:
      apply_as<float>(accumulators);
      break;
    case DType::f64:
      apply_as<double>(accumulators);
      break;
    case DType::c64:
      apply_as<std::complex<float>>(accumulators);
      break;
    case DType::c128:
      apply_as<std::complex<double>>(accumulators);
      break;
    default:
      apply_as<std::int64_t>(accumulators);
      break;
  }
}

}  // namespace gemmsmith::detail::cpu
