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

class TableMaker {
 public:
  TableMaker(Inputs& inputs, std::uint64_t seed) : inputs_(inputs), seed_(1000 * seed) {}

  HostOperand* add(TableData Operands::* slot, const std::optional<Table>& table, DType host_type = DType::f32) {
    if (!table) return nullptr;
    const Layout layout = table->on_host ? Layout{.type = host_type} : table->layout;
    inputs_.tables.push_back({slot, *table, {layout, table->rows, table->columns, inputs_.problem.batch}});
    return &inputs_.tables.back().values;
  }

  void add_data(TableData Operands::* slot, const std::optional<Table>& table, Data data) {
    const bool is_whole = table && slot == &Operands::bias && format_of(table->layout.type).is_integer();
    if (HostOperand* const values = add(slot, table, is_whole ? DType::s32 : DType::f32)) values->fill(data, ++seed_);
  }

  /// Random scales bring integers to about 1, as real ones do. Exact ones are powers of two.
  void add_quantization(const Quantization& tables, TableData Operands::* scale, TableData Operands::* zero_point,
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

Inputs::Inputs(Problem described, Scalar alpha_value, Scalar beta_value, Data kind, std::uint64_t seed)
    : problem(std::move(described)),
      alpha(alpha_value),
      beta(beta_value),
      data(kind),
      a(problem.a, problem.m, problem.k, problem.batch),
      b(unpacked(problem), problem.k, problem.n, problem.batch),
      c(problem.c ? HostOperand(*problem.c, problem.m, problem.n, problem.batch) : HostOperand({}, 0, 0, {})),
      d(problem.d, problem.m, problem.n, problem.batch) {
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
  const auto add_output = [&](Memory Operands::* slot, const char* name, const std::optional<Layout>& layout,
                              std::int64_t rows, std::int64_t columns) {
    if (layout) outputs.push_back({slot, name, {*layout, rows, columns, problem.batch}});
  };
  add_output(&Operands::pre_activation, "the pre-activation", epilogue.pre_activation, problem.m, problem.n);
  add_output(&Operands::a_row_sums, "A's row sums", epilogue.a_row_sums, problem.m, 1);
  add_output(&Operands::b_column_sums, "B's column sums", epilogue.b_column_sums, 1, problem.n);
  if (epilogue.amax) outputs.push_back({&Operands::amax, "amax", {{}, 1, 1, {}}});
}

const HostTable* Inputs::find(TableData Operands::* slot) const {
  const auto found = std::ranges::find(tables, slot, &HostTable::slot);
  return found == tables.end() ? nullptr : &*found;
}

}  // namespace gemmsmith::oracle
