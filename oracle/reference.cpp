#include "oracle/reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "oracle/post_ops.hpp"

namespace gemmsmith::oracle {
namespace {

using Wide = std::complex<long double>;
using Expectation = Reference::Expectation;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// `count` of the numbers below `extent`: the first, the last, and one from each equal stretch between.
std::vector<std::int64_t> spread(std::int64_t extent, std::int64_t count) {
  std::minstd_rand engine(static_cast<unsigned>(extent));
  std::vector<std::int64_t> chosen;
  for (std::int64_t index = 0; index < count; ++index) {
    const std::int64_t first = index * extent / count;
    const std::int64_t last = (index + 1) * extent / count - 1;
    chosen.push_back(index == 0           ? first
                     : index + 1 == count ? last
                                          : std::uniform_int_distribution(first, last)(engine));
  }
  return chosen;
}

struct Grid {
  std::vector<std::int64_t> matrices;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
};

Grid grid_for(const Problem& problem) {
  constexpr double max_multiply_adds = 6e7;
  std::array counts{problem.batch.count(), problem.m, problem.n};
  const auto work = [&] {
    return static_cast<double>(counts[0]) * static_cast<double>(counts[1] + 4) * static_cast<double>(counts[2] + 4) *
           static_cast<double>(problem.k + 64 + 256 * std::ssize(problem.epilogue.post_ops));
  };
  for (auto* most = std::ranges::max_element(counts); work() > max_multiply_adds && *most > 2;
       most = std::ranges::max_element(counts)) {
    *most = std::max<std::int64_t>(*most * 7 / 8, 2);
  }
  return {spread(problem.batch.count(), counts[0]), spread(problem.m, counts[1]), spread(problem.n, counts[2])};
}

/// A row of A or a column of B, with its scales and zero points applied.
struct InputVector {
  std::vector<double> real;
  std::vector<double> imaginary;  ///< Empty for a real type.
  double stored_sum = 0;
  double stored_magnitudes = 0;
};

struct QuantizedInput {
  const HostOperand& operand;
  const HostTable* scale;
  const HostTable* zero_point;
  std::int64_t Place::* depth;
};

InputVector vector_of(const QuantizedInput& factor, Place place, std::int64_t length) {
  const bool is_complex = format_of(factor.operand.layout().type).is_complex;
  InputVector vector;
  for (; place.*factor.depth < length; ++(place.*factor.depth)) {
    const Value value = factor.operand.at(place);
    const double centred = value.real() - (factor.zero_point == nullptr ? 0 : factor.zero_point->over(place));
    vector.real.push_back(factor.scale == nullptr ? centred : centred * factor.scale->over(place));
    if (is_complex) vector.imaginary.push_back(value.imag());
    vector.stored_sum += value.real();
    vector.stored_magnitudes += std::abs(value.real());
  }
  return vector;
}

/// What the error of a sum depends on.
struct Terms {
  double magnitudes = 0;
  double squares = 0;
};

template <class Sum>
long double dot(const std::vector<double>& left, const std::vector<double>& right, Terms& terms) {
  Sum sum = 0;
  Terms own;
  for (std::size_t index = 0; index < left.size(); ++index) {
    const double term = left[index] * right[index];
    sum += static_cast<Sum>(left[index]) * static_cast<Sum>(right[index]);
    own.magnitudes += std::abs(term);
    own.squares += term * term;
  }
  terms.magnitudes += own.magnitudes;
  terms.squares += own.squares;
  return sum;
}

template <class Sum>
Wide dot(const InputVector& left, const InputVector& right, Terms& terms) {
  const long double real = dot<Sum>(left.real, right.real, terms);
  if (left.imaginary.empty()) return real;
  return {real - dot<Sum>(left.imaginary, right.imaginary, terms),
          dot<Sum>(left.real, right.imaginary, terms) + dot<Sum>(left.imaginary, right.real, terms)};
}

/// The type that the epilogue runs in, or its real part: f32, f64, or s64 if nothing in the problem is a float.
DType working_type(const Problem& problem) {
  const std::array types{problem.a.type, problem.b.type, problem.c.value_or(problem.d).type, problem.d.type};
  if (std::ranges::count(types, DType::f64) + std::ranges::count(types, DType::c128) != 0) return DType::f64;
  const auto is_integer = [](DType type) { return format_of(type).is_integer(); };
  const std::optional<Table>& bias = problem.epilogue.bias;
  const bool has_floats = !std::ranges::all_of(types, is_integer) || !problem.epilogue.post_ops.empty() ||
                          problem.a_quantization.scale || problem.b_quantization.scale ||
                          problem.d_quantization.scale || (bias && !is_integer(bias->layout.type));
  return has_floats ? DType::f32 : DType::s64;
}

/// The type of the epilogue, which keeps wide integers exact whatever the accumulators are.
DType epilogue_type(const Problem& problem, DType working) {
  return working == DType::f32 && (problem.d.type == DType::s32 || problem.d.type == DType::s64) ? DType::f64 : working;
}

bool is_exact(Math math) { return math == Math::strict || math == Math::split || math == Math::ieee; }

/// The relative error that may get into one term before it is added.
double narrowing_error(const Problem& problem) {
  const auto is_fp8 = [](DType type) { return bits_of(type) == 8 && !format_of(type).is_integer(); };
  if (is_fp8(problem.a.type) && is_fp8(problem.b.type)) {
    // Tensor cores align each term to a running sum of 13 fraction bits, which grows until it is promoted.
    const bool is_promoted = problem.numerics.accumulation == Accumulation::strict || problem.k <= 128;
    return 0x1p-10 * (is_promoted ? 1 : std::sqrt(static_cast<double>(problem.k) / 128));
  }
  // A quantised factor may be rounded to the other's type once its scale is applied.
  const auto rounding_into = [](DType wide, DType narrow, const Quantization& quantization) {
    const bool is_widened = (wide == DType::f16 || wide == DType::bf16) && bits_of(narrow) <= 8 && quantization.scale;
    return is_widened ? std::ldexp(1, -format_of(wide).fraction_bits - 1) : 0;
  };
  if (problem.a.type != DType::f32 || problem.b.type != DType::f32 || is_exact(problem.numerics.math)) {
    return rounding_into(problem.a.type, problem.b.type, problem.b_quantization) +
           rounding_into(problem.b.type, problem.a.type, problem.a_quantization);
  }
  return problem.numerics.math == Math::bf16 ? 0x1p-7 : 0x1p-10;
}

/// The error allowed before the result is rounded to D's type. The signs of the data are random, so the k roundings of
/// a sum add up as a random walk, each at most a unit in the last place of the sum of magnitudes. The errors of
/// narrowed factors are independent, and stay within six times their root sum of squares.
double allowed_error(const Inputs& inputs, DType working, const Terms& terms, double addend) {
  if (inputs.data == Data::small_integers || working == DType::s64 || !std::isfinite(terms.magnitudes + addend))
    return 0;
  const Problem& problem = inputs.problem;
  const double unit = working == DType::f64 ? 0x1p-52 : 0x1p-23;
  const double summing = (std::sqrt(static_cast<double>(problem.k)) + 4) * unit;
  const double narrowing = narrowing_error(problem) * std::min(terms.magnitudes, 6 * std::sqrt(terms.squares));
  return std::abs(inputs.alpha) * (summing * terms.magnitudes + narrowing) + summing * addend;
}

/// How an output is converted.
struct Storing {
  DType type;
  DType working;
  Overflow overflow = Overflow::standard;
  Rounding rounding = Rounding::nearest_even;

  /// What x is stored as. Under stochastic rounding, the lower or the higher of the two choices.
  [[nodiscard]] double operator()(double x, bool is_higher) const {
    const Format format = format_of(type);
    const bool is_stochastic = rounding == Rounding::stochastic;
    if (overflow == Overflow::wrap) {
      const double period = format.largest() - format.least() + 1;
      x = is_stochastic ? (is_higher ? std::ceil(x) : std::floor(x)) : std::nearbyint(x);
      return x - std::floor((x - format.least()) / period) * period;
    }
    if (overflow == Overflow::saturate || is_stochastic) x = std::clamp(x, format.least(), format.largest());
    if (working == DType::f32 && (type == DType::s32 || type == DType::s64))
      x = std::min(x, type == DType::s32 ? 0x1.fffffep30 : 0x1.fffffep62);
    if (is_stochastic) {
      const double spacing = format.spacing(std::abs(x));
      x = spacing * (is_higher ? std::ceil(x / spacing) : std::floor(x / spacing));
    }
    return rounded(type, x).real();
  }

  [[nodiscard]] Expectation expect(const Place& place, Value value, double error) const {
    const auto ends = [&](double part) {
      // FP4 keeps the sign of a NaN, which is not defined.
      if (std::isnan(part) && format_of(type).kind == Format::Kind::all_finite) return std::pair{-infinity, infinity};
      const std::pair pair{(*this)(part - error, false), (*this)(part + error, true)};
      const bool wraps_round = overflow == Overflow::wrap && 2 * error >= std::ldexp(1, bits_of(type)) - 1;
      const bool is_unknown = std::isinf(error) || wraps_round || std::isnan(pair.first) != std::isnan(pair.second) ||
                              pair.first > pair.second || (std::isnan(pair.first) && std::abs(part) < error);
      return is_unknown ? std::pair{-infinity, infinity} : pair;
    };
    const auto [low, high] = ends(value.real());
    if (const Format format = format_of(type); !format.is_complex) {
      // What saturating or wrapping takes from a value is no error.
      const bool is_out_of_range = value.real() < format.least() || value.real() > format.largest();
      return {place, (low == high && error == 0) || is_out_of_range ? (*this)(value.real(), false) : value, low, high};
    }
    const auto [imaginary_low, imaginary_high] = ends(value.imag());
    return {place, value, {low, imaginary_low}, {high, imaginary_high}};
  }
};

/// The steps from x to what is converted into D.
class EpilogueEstimator {
 public:
  EpilogueEstimator(const Inputs& inputs, DType working) : inputs_(inputs), working_(working) {}

  [[nodiscard]] Estimate with(TableData Operands::* slot, Op op, const Place& place, const Estimate& x) const {
    const HostTable* const table = inputs_.find(slot);
    return table == nullptr ? x : apply({op}, x, in_working_type(table->over(place)), 0, working_);
  }

  [[nodiscard]] Estimate with_post_ops(const Place& place, Estimate x) const {
    const HostTable* next = inputs_.find(nullptr);
    for (const PostOp& post_op : inputs_.problem.epilogue.post_ops) {
      const double operand = post_op.operand         ? (next++)->over(place)
                             : post_op.op == Op::sum ? inputs_.d.at(place).real()
                                                     : 0;
      x = apply(post_op, x, in_working_type(operand), post_op.condition ? (next++)->over(place) : 0, working_);
    }
    return x;
  }

 private:
  [[nodiscard]] double in_working_type(double value) const { return rounded(working_, value).real(); }

  const Inputs& inputs_;
  DType working_;
};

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
    return {{0, 0, 0}, least, std::min<double>(least, std::numeric_limits<float>::max()), infinity};
  }

 private:
  double least_ = 0;
  double most_ = 0;
  bool is_nan_ = false;
  bool may_be_anything_ = false;
};

bool is_computed(Triangle triangle, const Place& place) {
  return triangle == Triangle::none ||
         (triangle == Triangle::lower ? place.row >= place.column : place.row <= place.column);
}

bool agrees(double found, double low, double high) {
  return (found >= low && found <= high) || (std::isnan(found) && (std::isnan(low) || high - low == infinity));
}

std::string text_of(Value value) {
  return value.imag() == 0 ? fmt::format("{}", value.real()) : fmt::format("{}{:+}i", value.real(), value.imag());
}

Verdict compare(const char* name, const std::vector<Expectation>& expectations, const HostOperand& output) {
  Verdict verdict;
  double difference = 0;
  double norm = 0;
  for (const auto& [place, value, low, high] : expectations) {
    const Value found = output.at(place);
    difference += std::norm(found - value);
    norm += std::norm(value);
    if (verdict.is_right() &&
        !(agrees(found.real(), low.real(), high.real()) && agrees(found.imag(), low.imag(), high.imag()))) {
      verdict.fault = fmt::format("{}[{}, {}] of matrix {} is {}, but should be from {} to {}", name, place.row,
                                  place.column, place.matrix, text_of(found), text_of(low), text_of(high));
    }
  }
  verdict.error = difference == 0 ? 0 : std::sqrt(difference / norm);
  if (!verdict.is_right()) return verdict;
  const auto [unwritten, strays] = output.census();
  if (unwritten != 0 && !expectations.empty())
    verdict.fault =
        fmt::format("{} elements of {} were not written, or come from outside the operands", unwritten, name);
  if (strays != 0) verdict.fault = fmt::format("{} bytes outside {} were written", strays, name);
  return verdict;
}

Wide scaled(const Problem& problem, Scalar factor, Wide value) {
  if (!format_of(problem.d.type).is_complex) return factor.real() * value.real();
  return factor == 1.0 ? value : Wide(factor) * value;  // The zero in 1 + 0i would turn an infinity into NaN.
}

Wide scaled_addend(const Inputs& inputs, const Place& place) {
  return inputs.beta == 0.0 ? 0 : scaled(inputs.problem, inputs.beta, inputs.addend().at(place));
}

}  // namespace

Reference::Reference(const Inputs& inputs) {
  const Problem& problem = inputs.problem;
  const std::int64_t depth = inputs.alpha == 0.0 ? 0 : problem.k;
  const DType working = working_type(problem);
  const DType of_epilogue = epilogue_type(problem, working);
  for (const HostOutput& output : inputs.outputs) outputs_.push_back({output.name, {}});
  const auto expect_output = [&](Memory Operands::* slot, const Place& place, const Estimate& x) {
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      const HostOutput& output = inputs.outputs[index];
      if (output.slot != slot) continue;
      outputs_[index].second.push_back(
          Storing{output.values.layout().type, of_epilogue}.expect(place, x.value, x.error));
    }
  };
  const auto expect_sum = [&](Memory Operands::* slot, const Place& place, const InputVector& vector, DType type) {
    const double magnitudes = format_of(type).is_integer() ? 0 : vector.stored_magnitudes;
    expect_output(slot, place, {vector.stored_sum, allowed_error(inputs, working, {}, magnitudes)});
  };

  const EpilogueEstimator epilogue(inputs, of_epilogue);
  const Storing storing{problem.d.type, of_epilogue, problem.epilogue.overflow, problem.epilogue.rounding};
  Amax amax;
  const auto expect = [&](const Place& place, const InputVector& row, const InputVector& column) {
    Terms terms;
    const Wide sum = working == DType::f32 ? dot<double>(row, column, terms) : dot<long double>(row, column, terms);
    const Wide addend = scaled_addend(inputs, place);
    const Value value(scaled(problem, inputs.alpha, sum) + addend);
    Estimate x{value.real(), allowed_error(inputs, working, terms, std::abs(Value(addend)))};
    x = epilogue.with(&Operands::bias, Op::add, place, x);
    expect_output(&Operands::pre_activation, place, x);
    x = epilogue.with_post_ops(place, x);
    amax.take(x);
    x = epilogue.with(&Operands::d_zero_point, Op::add, place, epilogue.with(&Operands::d_scale, Op::mul, place, x));
    expectations_.push_back(storing.expect(place, {x.value, value.imag()}, x.error));
  };

  const QuantizedInput a{inputs.a, inputs.find(&Operands::a_scale), inputs.find(&Operands::a_zero_point),
                         &Place::column};
  const QuantizedInput b{inputs.b, inputs.find(&Operands::b_scale), inputs.find(&Operands::b_zero_point), &Place::row};
  const Grid grid = grid_for(problem);
  if (grid.matrices.empty() || grid.rows.empty() || grid.columns.empty()) return;
  for (const std::int64_t matrix : grid.matrices) {
    std::vector<InputVector> columns;
    columns.reserve(grid.columns.size());
    for (const std::int64_t column : grid.columns) {
      columns.push_back(vector_of(b, {matrix, 0, column}, depth));
      expect_sum(&Operands::b_column_sums, {matrix, 0, column}, columns.back(), problem.b.type);
    }
    for (const std::int64_t row : grid.rows) {
      const InputVector vector = vector_of(a, {matrix, row, 0}, depth);
      expect_sum(&Operands::a_row_sums, {matrix, row, 0}, vector, problem.a.type);
      for (std::size_t index = 0; index < columns.size(); ++index) {
        const Place place{matrix, row, grid.columns[index]};
        if (is_computed(problem.d_triangle, place)) {
          expect(place, vector, columns[index]);
        } else if (problem.d_is_mirrored) {
          expect({matrix, place.column, row}, vector_of(a, {matrix, place.column, 0}, depth),
                 vector_of(b, {matrix, 0, row}, depth));
          expectations_.back().place = place;
        } else {
          const Value old = inputs.d.at(place);
          expectations_.push_back({place, old, old, old});
        }
      }
    }
  }
  // Off the grid there may be larger values.
  if (std::ssize(expectations_) != problem.batch.count() * problem.m * problem.n) amax.take({0, infinity});
  if (problem.epilogue.amax) outputs_.back().second.push_back(amax.expectation());
}

Verdict Reference::judge(const HostOperand& d) const { return compare("D", expectations_, d); }

Verdict Reference::judge_output(std::size_t index, const HostOperand& output) const {
  return compare(outputs_[index].first, outputs_[index].second, output);
}

}  // namespace gemmsmith::oracle
