#include "oracle/inputs.hpp"

#include <algorithm>
#include <cmath>

namespace gemmsmith::oracle {
namespace {

Layout unpacked(const Problem& problem) {
  if (problem.b.packing == 0) return problem.b;
  Layout layout = Layout::column_major(problem.b.type, problem.k + problem.k % 2);
  std::int64_t stride = layout.column_stride * problem.n;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (problem.b.batch_strides[index] == 0) continue;
    layout.batch_strides[index] = stride;
    stride *= problem.batch[index];
  }
  layout.conjugate = problem.b.conjugate;
  return layout;
}

/// Groups that share an operand have one matrix of it between them.
HostOperand operand_of(const Problem& problem, const Layout& layout, std::int64_t rows, std::int64_t columns) {
  const bool is_shared = problem.grouping != Grouping::none && layout.batch_strides[0] == 0 && problem.batch[0] > 1;
  return {layout, rows, columns, is_shared ? Batch{} : problem.batch};
}

HostOperand weights_of(const Problem& problem) {
  Layout layout = unpacked(problem);
  const bool is_interleaved = problem.epilogue.gate && problem.epilogue.gate->is_interleaved;
  if (is_interleaved) layout.column_stride /= 2;
  return operand_of(problem, layout, problem.k, is_interleaved ? 2 * problem.n : problem.n);
}

HostOperand array_of(const std::vector<std::int32_t>& numbers) {
  HostOperand array(Layout::row_major(DType::s32, 0), 1, std::ssize(numbers), {});
  for (std::int64_t index = 0; const std::int32_t number : numbers) array.set({0, 0, index++}, number);
  return array;
}

/// Fills some rows or columns of an operand that all groups share with NaN, if its type has one.
void poison(HostOperand& operand, std::int64_t Place::* dimension, const Slice& slice) {
  if (!std::isnan(rounded(operand.layout().type, std::nan("")).real())) return;
  const bool cuts_rows = dimension == &Place::row;
  for (std::int64_t line = slice.first; line < slice.end; ++line) {
    for (std::int64_t other = 0; other < (cuts_rows ? operand.columns() : operand.rows()); ++other)
      operand.set({0, cuts_rows ? line : other, cuts_rows ? other : line}, std::nan(""));
  }
}

void add_groups(Inputs& inputs, Spread spread, std::uint64_t seed) {
  const Problem& problem = inputs.problem;
  if (problem.a_stored_rows)
    inputs.arrays.push_back({&Operands::a_row_indices, array_of(draw_row_indices(problem, spread, seed))});
  const std::vector<std::int32_t> ends = draw_group_ends(problem, spread, seed);
  if (ends.empty()) return;
  inputs.arrays.push_back({&Operands::group_ends, array_of(ends)});
  inputs.groups = slices_of(ends, grouped_extent(problem));

  const Slice spoilt = spread == Spread::with_nans ? inputs.groups[ends.size() / 2]
                                                   : Slice{inputs.groups.back().end, grouped_extent(problem)};
  if (problem.grouping == Grouping::m && !problem.a_stored_rows && problem.a.row_stride != 0)
    poison(inputs.a, &Place::row, spoilt);
  if (problem.grouping == Grouping::k && problem.a.column_stride != 0) poison(inputs.a, &Place::column, spoilt);
  if (problem.grouping == Grouping::k && problem.b.row_stride != 0) poison(inputs.b, &Place::row, spoilt);

  const auto mark_spare_places = [&](HostOperand& output) {
    inputs.for_each_spare_place(output, [&](const Place& place) { output.set(place, 3); });
  };
  mark_spare_places(inputs.d);
  for (HostOutput& output : inputs.outputs) {
    if (output.slot != &Operands::amax) mark_spare_places(output.values);
  }
}

class TableMaker {
 public:
  TableMaker(Inputs& inputs, std::uint64_t seed) : inputs_(inputs), seed_(1000 * seed) {}

  HostOperand* add(TableData Slots::* slot, const std::optional<Table>& table, DType host_type = DType::f32) {
    if (!table) return nullptr;
    const Layout layout = table->on_host ? Layout{.type = host_type} : table->layout;
    inputs_.tables.push_back({slot, *table, operand_of(inputs_.problem, layout, table->rows, table->columns)});
    return &inputs_.tables.back().values;
  }

  void add_data(TableData Slots::* slot, const std::optional<Table>& table, Data data) {
    const bool is_whole =
        table && (slot == &Operands::bias || slot == &GateOperands::bias) && format_of(table->layout.type).is_integer();
    if (HostOperand* const values = add(slot, table, is_whole ? DType::s32 : DType::f32)) values->fill(data, ++seed_);
  }

  /// Random scales bring integers to about 1, as real ones do. Exact ones are powers of two.
  void add_quantization(const Quantization& tables, TableData Slots::* scale, TableData Slots::* zero_point,
                        DType type) {
    const Format format = format_of(type);
    const bool is_exact = inputs_.data == Data::small_integers;
    if (HostOperand* const values = add(scale, tables.scale)) {
      const bool is_factor = format.is_integer() && scale != &Operands::d_scale && bits_of(values->layout().type) > 8;
      const double unit = is_factor ? 1 / std::min(format.largest(), 1024.0) : 1;
      values->fill([&](double draw) { return is_exact ? std::exp2(std::round(1.5 * draw)) : unit * (1 + draw / 2); },
                   ++seed_);
    }
    if (HostOperand* const values = add(zero_point, tables.zero_point, DType::s32)) {
      const double limit = is_exact ? 2 : 255;
      const double least = std::max(format.least(), -limit);
      const double range = std::min(format.largest(), limit) - least;
      values->fill([&](double draw) { return least + range * (draw + 1) / 2; }, ++seed_);
    }
  }

  void add_tensor_scale(TableData Slots::* slot, const std::optional<Table>& table) {
    add_quantization({.scale = table}, slot, nullptr, DType::f32);
  }

  void add_group_sums() {
    const Problem& problem = inputs_.problem;
    HostOperand* const sums = add(&Operands::a_group_sums, problem.a_group_sums);
    if (sums == nullptr || inputs_.alpha == 0.0) return;
    const HostTable* const zero_point = inputs_.find(&Operands::a_zero_point);
    const std::int64_t group = sums->columns() == 1 ? problem.k : inputs_.tables.back().table.group_columns;
    for (std::int64_t line = 0; line < problem.batch.count() * problem.m; ++line) {
      double sum = 0;
      for (Place place{line / problem.m, line % problem.m, 0}; place.column < problem.k; ++place.column) {
        if (place.column % group == 0) sum = 0;
        sum += inputs_.a.at(place).real() - (zero_point == nullptr ? 0 : zero_point->over(place));
        sums->set({place.matrix, place.row, place.column / group}, sum);
      }
    }
  }

 private:
  Inputs& inputs_;
  std::uint64_t seed_;
};

}  // namespace

double HostTable::over(const Place& place) const {
  return values
      .at({place.matrix, table.rows == 1 ? 0 : place.row / table.group_rows,
           table.columns == 1 ? 0 : place.column / table.group_columns})
      .real();
}

Inputs::Inputs(Problem described, Scalar alpha_value, Scalar beta_value, Data kind, std::uint64_t seed, Spread spread)
    : problem(std::move(described)),
      alpha(alpha_value),
      beta(beta_value),
      data(kind),
      a(operand_of(problem, problem.a, problem.a_stored_rows.value_or(problem.m), problem.k)),
      b(weights_of(problem)),
      c(problem.c ? operand_of(problem, *problem.c, problem.m, problem.n) : HostOperand({}, 0, 0, {})),
      d(operand_of(problem, problem.d, problem.m, problem.n)) {
  if (alpha != 0.0) a.fill(data, 3 * seed);
  if (alpha != 0.0) b.fill(data, 3 * seed + 1);
  if (beta != 0.0) (problem.c ? c : d).fill(data, 3 * seed + 2);
  if (problem.d_triangle != Triangle::none && !problem.d_is_mirrored) d.fill(data, 3 * seed + 2);  // Part of it stays.

  const Epilogue& epilogue = problem.epilogue;
  TableMaker maker(*this, seed);
  maker.add_quantization(problem.a_quantization, &Operands::a_scale, &Operands::a_zero_point, problem.a.type);
  maker.add_quantization(problem.b_quantization, &Operands::b_scale, &Operands::b_zero_point, problem.b.type);
  maker.add_quantization(problem.d_quantization, &Operands::d_scale, &Operands::d_zero_point, problem.d.type);
  maker.add_group_sums();
  maker.add_data(&Operands::bias, epilogue.bias, data);
  for (const PostOp& post_op : epilogue.post_ops) {
    if (post_op.op == Op::sum && !post_op.operand) d.fill(data, 3 * seed + 2);
    maker.add_data(nullptr, post_op.operand, data);
    maker.add_data(nullptr, post_op.condition, Data::small_integers);
  }
  maker.add_tensor_scale(&Operands::a_tensor_scale, problem.a_quantization.tensor_scale);
  maker.add_tensor_scale(&Operands::b_tensor_scale, problem.b_quantization.tensor_scale);
  const auto add_output = [&](Memory Slots::* slot, const char* name, const std::optional<Layout>& layout,
                              std::int64_t rows, std::int64_t columns) {
    if (layout) outputs.push_back({slot, name, operand_of(problem, *layout, rows, columns)});
  };
  add_output(&Operands::pre_activation, "the pre-activation", epilogue.pre_activation, problem.m, problem.n);
  add_output(&Operands::a_row_sums, "A's row sums", epilogue.a_row_sums, problem.m, 1);
  add_output(&Operands::b_column_sums, "B's column sums", epilogue.b_column_sums, 1, problem.n);
  if (epilogue.gate) {
    maker.add_quantization(problem.b_quantization, &GateOperands::b_scale, &GateOperands::b_zero_point, problem.b.type);
    maker.add_tensor_scale(&GateOperands::b_tensor_scale, problem.b_quantization.tensor_scale);
    maker.add_data(&GateOperands::bias, epilogue.bias, data);
    add_output(&GateOperands::pre_activation, "the gates' pre-activation", epilogue.pre_activation, problem.m,
               problem.n);
    if (!is_interleaved()) arrays.push_back({&GateOperands::b, weights_of(problem)});
    if (!is_interleaved() && alpha != 0.0) arrays.back().values.fill(data, ~seed);
  }
  if (epilogue.gate_gradient) {
    for (const auto slot : {&GateOperands::saved_values, &GateOperands::saved_gates}) {
      arrays.push_back({slot, operand_of(problem, epilogue.gate_gradient->pre_activation, problem.m, problem.n)});
      arrays.back().values.fill([&](double draw) { return data == Data::random ? 4 * draw : std::round(4 * draw); },
                                ~seed + arrays.size());
    }
    add_output(&GateOperands::gate_gradients, "the gates' gradient", problem.d, problem.m, problem.n);
  }
  if (const auto& scale = epilogue.output_scale)
    add_output(&Operands::output_scale, "the output scale", scale->table.layout, scale->table.rows,
               scale->table.columns);
  if (epilogue.amax) outputs.push_back({&Operands::amax, "amax", {{}, 1, 1, {}}});
  add_groups(*this, spread, seed);
}

const HostOperand* Inputs::find_array(ConstMemory Slots::* slot) const {
  const auto found = std::ranges::find(arrays, slot, &HostArray::slot);
  return found == arrays.end() ? nullptr : &found->values;
}

std::int64_t Inputs::bytes_to_values() const {
  return is_interleaved() ? b.layout().column_stride * bits_of(problem.b.type) / 8 : 0;
}

void Inputs::for_each_spare_place(const HostOperand& output, const std::function<void(const Place&)>& visit) const {
  if (groups.empty() || problem.grouping == Grouping::k) return;
  const bool cuts_rows = problem.grouping == Grouping::m;
  for (std::int64_t row = cuts_rows ? groups.back().end : 0; row < output.rows(); ++row) {
    for (std::int64_t column = cuts_rows ? 0 : groups.back().end; column < output.columns(); ++column)
      visit({0, row, column});
  }
}

const HostTable* Inputs::find(TableData Slots::* slot) const {
  const auto found = std::ranges::find(tables, slot, &HostTable::slot);
  return found == tables.end() ? nullptr : &*found;
}

}  // namespace gemmsmith::oracle
