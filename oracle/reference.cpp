#include "oracle/reference.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "oracle/post_ops.hpp"
#include "oracle/sums.hpp"

namespace gemmsmith::oracle {
namespace {

constexpr double unknown = std::numeric_limits<double>::infinity();

/// `count` of the numbers in a slice: the first, the last, and one from each equal stretch between.
std::vector<std::int64_t> spread(const Slice& slice, std::int64_t count) {
  std::minstd_rand engine(static_cast<unsigned>(slice.end));
  std::vector<std::int64_t> chosen;
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t first = slice.first + index * slice.size() / count;
    const std::int64_t last = slice.first + (index + 1) * slice.size() / count - 1;
    chosen.push_back(index == 0           ? first
                     : index + 1 == count ? last
                                          : std::uniform_int_distribution(first, last)(engine));
  }
  return chosen;
}

/// How much of a product is computed. Its three dimensions are the matrices, the rows and the columns.
class Grid {
 public:
  explicit Grid(const Problem& problem) {
    constexpr double max_multiply_adds = 6e7;
    const auto of_a_group = [&](std::int64_t extent, Grouping cut) {
      return problem.grouping == cut && problem.batch[0] != 0 ? (extent + problem.batch[0] - 1) / problem.batch[0]
                                                              : extent;
    };
    counts_ =
        extents_ = {problem.batch.count(), of_a_group(problem.m, Grouping::m), of_a_group(problem.n, Grouping::n)};
    const Epilogue& epilogue = problem.epilogue;
    const std::int64_t steps = std::ssize(epilogue.post_ops) + (epilogue.gate || epilogue.gate_gradient ? 4 : 0);
    const std::int64_t depth = of_a_group(problem.k, Grouping::k) * (epilogue.gate ? 2 : 1);
    const auto work = [&] {
      return static_cast<double>(counts_[0]) * static_cast<double>(counts_[1] + 4) *
             static_cast<double>(counts_[2] + 4) * static_cast<double>(depth + 64 + 256 * steps);
    };
    for (auto* most = std::ranges::max_element(counts_); work() > max_multiply_adds && *most > 2;
         most = std::ranges::max_element(counts_)) {
      *most = std::max<std::int64_t>(*most * 7 / 8, 2);
    }
  }

  [[nodiscard]] bool is_whole() const { return counts_ == extents_; }
  [[nodiscard]] std::vector<std::int64_t> along(std::size_t dimension, const Slice& slice) const {
    if (slice.size() == 0) return {};
    return spread(slice, std::min(std::max<std::int64_t>(slice.size() * counts_[dimension] / extents_[dimension], 2),
                                  slice.size()));
  }

 private:
  std::array<std::int64_t, 3> extents_{};
  std::array<std::int64_t, 3> counts_{};
};

/// The type of the epilogue, which keeps wide integers exact whatever the accumulators are.
DType epilogue_type(const Problem& problem, DType working) {
  return working == DType::f32 && (problem.d.type == DType::s32 || problem.d.type == DType::s64) ? DType::f64 : working;
}

bool is_computed(Triangle triangle, const Place& place) {
  return triangle == Triangle::none ||
         (triangle == Triangle::lower ? place.row >= place.column : place.row <= place.column);
}

}  // namespace

/// Takes the elements of the grid from their sums to their expectations.
class Reference::Builder {
 public:
  Builder(Reference& reference, const Inputs& inputs)
      : reference_(reference), inputs_(inputs), problem_(inputs.problem) {}

  void add_matrix(const Grid& grid, std::int64_t matrix) {
    const auto slice = [&](Grouping cut, std::int64_t extent) {
      return problem_.grouping == cut ? inputs_.groups[static_cast<std::size_t>(matrix)] : Slice{0, extent};
    };
    const Slice steps = inputs_.alpha == 0.0 ? Slice{} : slice(Grouping::k, problem_.k);
    const std::vector<std::int64_t> rows = grid.along(1, slice(Grouping::m, problem_.m));
    if (rows.empty()) return;
    std::vector<Column> columns;
    for (const std::int64_t column : grid.along(2, slice(Grouping::n, problem_.n))) {
      columns.push_back(column_at(matrix, column, steps));
      expect_sum(&Operands::b_column_sums, {matrix, 0, column}, columns.back().values, problem_.b.type);
    }
    if (columns.empty()) return;
    for (const std::int64_t row : rows) {
      const InputVector vector = row_of_a(inputs_, matrix, row, steps);
      expect_sum(&Operands::a_row_sums, {matrix, row, 0}, vector, problem_.a.type);
      for (const Column& column : columns) {
        const Place place{matrix, row, column.number};
        if (is_computed(problem_.d_triangle, place)) {
          expect(place, vector, column);
        } else if (problem_.d_is_mirrored) {
          expect({matrix, place.column, row}, row_of_a(inputs_, matrix, place.column, steps),
                 column_at(matrix, row, steps));
          reference_.expectations_.back().place = place;
        } else {
          reference_.expectations_.push_back(unchanged(inputs_.d, place));
        }
      }
    }
  }

  void finish(const Grid& grid) {
    const auto expect_spare_places = [&](const HostOperand& output, std::vector<Expectation>& expectations) {
      inputs_.for_each_spare_place(output,
                                   [&](const Place& place) { expectations.push_back(unchanged(output, place)); });
    };
    expect_spare_places(inputs_.d, reference_.expectations_);
    for (std::size_t index = 0; index < inputs_.outputs.size(); ++index) {
      const HostOutput& output = inputs_.outputs[index];
      if (output.slot != &Operands::amax) expect_spare_places(output.values, reference_.outputs_[index].second);
    }
    if (!grid.is_whole()) amax_.take({0, unknown});  // Off the grid there may be larger values.
    if (problem_.epilogue.amax) reference_.outputs_.back().second.push_back(amax_.expectation());
  }

 private:
  class Amax {
   public:
    void take(const Estimate& x) {
      if (std::isinf(x.error)) {
        may_be_anything_ = true;
      } else if (std::isnan(x.value)) {
        is_nan_ = true;
      } else {
        least_ = std::max(least_, std::abs(x.value) - x.error);
        most_ = std::max(most_, std::abs(x.value) + x.error);
      }
    }

    [[nodiscard]] Expectation expectation() const {
      const double least = rounded(DType::f32, is_nan_ ? std::nan("") : least_).real();
      if (!may_be_anything_ || is_nan_) return {{0, 0, 0}, least, least, rounded(DType::f32, most_)};
      return {{0, 0, 0}, least, std::min<double>(least, std::numeric_limits<float>::max()), unknown};
    }

   private:
    double least_ = 0;
    double most_ = 0;
    bool is_nan_ = false;
    bool may_be_anything_ = false;
  };

  struct Column {
    std::int64_t number;
    InputVector values;
    InputVector gates;
  };

  static Expectation unchanged(const HostOperand& output, const Place& place) {
    const Value old = output.at(place);
    return {place, old, old, old};
  }

  [[nodiscard]] Column column_at(std::int64_t matrix, std::int64_t column, const Slice& steps) const {
    return {column, column_of_b(inputs_, matrix, column, steps),
            problem_.epilogue.gate ? column_of_b(inputs_, matrix, column, steps, true) : InputVector{}};
  }

  void expect_output(Memory Slots::* slot, const Place& place, const Estimate& x) {
    for (std::size_t index = 0; index < inputs_.outputs.size(); ++index) {
      const HostOutput& output = inputs_.outputs[index];
      if (output.slot != slot) continue;
      reference_.outputs_[index].second.push_back(
          Storing{output.values.layout().type, type_}.expect(place, x.value, x.error));
    }
  }

  void expect_sum(Memory Slots::* slot, const Place& place, const InputVector& vector, DType type) {
    const double magnitudes = format_of(type).is_integer() ? 0 : vector.stored_magnitudes;
    expect_output(slot, place, {vector.stored_sum, summing_error(inputs_, working_, problem_.k, magnitudes)});
  }

  [[nodiscard]] double in_epilogue(double value) const { return rounded(type_, value).real(); }

  [[nodiscard]] Estimate with(TableData Slots::* slot, Op op, const Place& place, const Estimate& x) const {
    const HostTable* const table = inputs_.find(slot);
    return table == nullptr ? x : apply({op}, x, in_epilogue(table->over(place)), 0, type_);
  }

  [[nodiscard]] Estimate with_post_ops(const Place& place, Estimate x) const {
    const HostTable* next = inputs_.find(nullptr);
    for (const PostOp& post_op : problem_.epilogue.post_ops) {
      const double operand = post_op.operand         ? (next++)->over(place)
                             : post_op.op == Op::sum ? inputs_.d.at(place).real()
                                                     : 0;
      x = apply(post_op, x, in_epilogue(operand), post_op.condition ? (next++)->over(place) : 0, type_);
    }
    return x;
  }

  void expect(const Place& place, const InputVector& row, const Column& column) {
    const Epilogue& epilogue = problem_.epilogue;
    const Sum sum = sum_of(inputs_, working_, place, row, column.values);
    Estimate x = with(&Operands::bias, Op::add, place, {sum.value.real(), sum.error});
    expect_output(&Operands::pre_activation, place, x);
    if (epilogue.gate) {
      const Sum of_gate = sum_of(inputs_, working_, place, row, column.gates);
      const Estimate gate = with(&GateOperands::bias, Op::add, place, {of_gate.value.real(), of_gate.error});
      expect_output(&GateOperands::pre_activation, place, gate);
      x = gated(*epilogue.gate, gate, x, type_);
    }
    x = with_post_ops(place, x);
    if (epilogue.gate_gradient) {
      const auto saved = [&](ConstMemory Slots::* slot) {
        return in_epilogue(inputs_.find_array(slot)->at(place).real());
      };
      const auto [of_gate, of_value] = gradients_of(epilogue.gate_gradient->gate, x, saved(&GateOperands::saved_gates),
                                                    saved(&GateOperands::saved_values), type_);
      expect_output(&GateOperands::gate_gradients, place, of_gate);
      x = of_value;
    }
    amax_.take(x);
    if (epilogue.output_scale) {
      reference_.unscaled_.push_back({place, x});
      return;
    }
    x = with(&Operands::d_zero_point, Op::add, place, with(&Operands::d_scale, Op::mul, place, x));
    const Storing storing{problem_.d.type, type_, epilogue.overflow, epilogue.rounding};
    reference_.expectations_.push_back(storing.expect(place, {x.value, sum.value.imag()}, x.error));
  }

  Reference& reference_;
  const Inputs& inputs_;
  const Problem& problem_;
  DType working_ = working_type(problem_);
  DType type_ = epilogue_type(problem_, working_);
  Amax amax_;
};

Reference::Reference(const Inputs& inputs) : problem_(inputs.problem), written_{0, problem_.m, problem_.n} {
  for (const HostOutput& output : inputs.outputs) outputs_.push_back({output.name, {}});
  if (problem_.batch.count() == 0 || problem_.m == 0 || problem_.n == 0) {
    written_ = {};
    return;
  }
  if (problem_.grouping == Grouping::m) written_.row = inputs.groups.back().end;
  if (problem_.grouping == Grouping::n) written_.column = inputs.groups.back().end;
  const Grid grid(problem_);
  Builder builder(*this, inputs);
  for (const std::int64_t matrix : grid.along(0, {0, problem_.batch.count()})) builder.add_matrix(grid, matrix);
  builder.finish(grid);
}

Verdict Reference::judge(const HostOperand& d) const { return compare("D", expectations_, d); }

Verdict Reference::judge(const HostOperand& d, const HostOperand& scales) const {
  const HostTable table{nullptr, problem_.epilogue.output_scale.value_or(OutputScale{}).table, scales};
  std::vector<Expectation> expectations = scaled_expectations(problem_, unscaled_, table);
  expectations.insert(expectations.end(), expectations_.begin(), expectations_.end());
  Verdict verdict = compare("D", expectations, d);
  if (verdict.is_right()) verdict.fault = fault_of_scales(problem_, unscaled_, table, d, written_);
  return verdict;
}

Verdict Reference::judge_output(std::size_t index, const HostOperand& output) const {
  return compare(outputs_[index].first, outputs_[index].second, output);
}

}  // namespace gemmsmith::oracle
