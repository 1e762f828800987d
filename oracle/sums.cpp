#include "oracle/sums.hpp"

#include <algorithm>
#include <cmath>

namespace gemmsmith::oracle {
namespace {

using Wide = std::complex<long double>;

bool is_fp8(DType type) { return bits_of(type) == 8 && !format_of(type).is_integer(); }

struct QuantizedInput {
  const HostOperand& operand;
  const HostTable* scale;
  const HostTable* zero_point;
  const HostTable* tensor_scale;
  std::int64_t Place::* depth;
  std::int64_t column_shift = 0;  ///< From a column of the product to the operand's, where weights are interleaved.
};

InputVector vector_of(const QuantizedInput& factor, Place place, const Slice& steps) {
  const bool is_complex = format_of(factor.operand.layout().type).is_complex;
  InputVector vector;
  const double tensor_scale =
      factor.tensor_scale == nullptr || steps.size() == 0 ? 1 : factor.tensor_scale->over(place);
  for (place.*factor.depth = steps.first; place.*factor.depth < steps.end; ++(place.*factor.depth)) {
    const Value value = factor.operand.at({place.matrix, place.row, place.column + factor.column_shift});
    const double centred = value.real() - (factor.zero_point == nullptr ? 0 : factor.zero_point->over(place));
    vector.real.push_back(tensor_scale * (factor.scale == nullptr ? centred : centred * factor.scale->over(place)));
    if (is_complex) vector.imaginary.push_back(value.imag());
    vector.stored_sum += value.real();
    vector.stored_magnitudes += std::abs(value.real());
  }
  return vector;
}

/// The math mode, if it lets the library quantise A.
Math quantizing_mode(const Problem& problem) {
  const DType a = problem.a.type;
  const DType b = problem.b.type;
  const Math math = problem.numerics.math;
  const bool is_bare = (a == DType::f32 || a == DType::f16 || a == DType::bf16) && !problem.a_quantization.scale;
  const bool fits_b =
      math == Math::fp8 ? is_fp8(b) : math == Math::int8 && format_of(b).is_integer() && bits_of(b) <= 8;
  return is_bare && fits_b ? math : Math::strict;
}

/// Half a step of s8 or of e4m3, when the largest magnitude of a block fills the type. Blocks may count from the start
/// of k or from that of a group, so an element may share its block with any that is less than a block away.
std::vector<double> quantizing_slack(const std::vector<double>& values, Math math) {
  const std::ptrdiff_t block = math == Math::fp8 ? 128 : 32;
  std::vector<double> slack;
  for (std::ptrdiff_t first = 0; first < std::ssize(values); first += block) {
    double largest = 0;
    for (auto index = std::max<std::ptrdiff_t>(first - block, 0);
         index < std::min(first + 2 * block, std::ssize(values)); ++index)
      largest = std::max(largest, std::abs(values[static_cast<std::size_t>(index)]));
    for (auto index = first; index < std::min(first + block, std::ssize(values)); ++index) {
      const double magnitude = std::abs(values[static_cast<std::size_t>(index)]);
      slack.push_back(math == Math::fp8 ? std::max(magnitude / 16, largest / 448 / 512) : largest / 253.9);
    }
  }
  return slack;
}

/// What the error of a sum depends on.
struct Terms {
  double magnitudes = 0;
  double squares = 0;

  /// The most that independent errors of these sizes add up to.
  [[nodiscard]] double independent_sum() const { return std::min(magnitudes, 6 * std::sqrt(squares)); }
};

template <class Total>
long double dot(const std::vector<double>& left, const std::vector<double>& right, Terms& terms) {
  Total sum = 0;
  Terms own;
  for (std::size_t index = 0; index < left.size(); ++index) {
    const double term = left[index] * right[index];
    sum += static_cast<Total>(left[index]) * static_cast<Total>(right[index]);
    own.magnitudes += std::abs(term);
    own.squares += term * term;
  }
  terms.magnitudes += own.magnitudes;
  terms.squares += own.squares;
  return sum;
}

template <class Total>
Wide dot(const InputVector& left, const InputVector& right, Terms& terms) {
  const long double real = dot<Total>(left.real, right.real, terms);
  if (left.imaginary.empty()) return real;
  return {real - dot<Total>(left.imaginary, right.imaginary, terms),
          dot<Total>(left.real, right.imaginary, terms) + dot<Total>(left.imaginary, right.real, terms)};
}

bool is_exact(Math math) { return math != Math::tf32 && math != Math::bf16 && math != Math::f16; }

/// The relative error that may get into one term before it is added.
double narrowing_error(const Problem& problem) {
  if ((is_fp8(problem.a.type) || quantizing_mode(problem) == Math::fp8) && is_fp8(problem.b.type)) {
    // Tensor cores align each term to a running sum of 13 fraction bits, which grows until it is promoted.
    const bool is_promoted = problem.numerics.accumulation == Accumulation::strict || problem.k <= 128;
    return 0x1p-10 * (is_promoted ? 1 : std::sqrt(static_cast<double>(problem.k) / 128));
  }
  // A quantised factor may be rounded to the other's type once its scale is applied.
  const auto rounding_into = [](DType wide, DType narrow, const Quantization& quantization) {
    const bool is_widened = (wide == DType::f16 || wide == DType::bf16) && bits_of(narrow) <= 8 &&
                            (quantization.scale || quantization.tensor_scale);
    return is_widened ? std::ldexp(1, -format_of(wide).fraction_bits - 1) : 0;
  };
  if (problem.a.type != DType::f32 || problem.b.type != DType::f32 || is_exact(problem.numerics.math)) {
    return rounding_into(problem.a.type, problem.b.type, problem.b_quantization) +
           rounding_into(problem.b.type, problem.a.type, problem.a_quantization);
  }
  return problem.numerics.math == Math::bf16 ? 0x1p-7 : 0x1p-10;
}

Wide scaled(const Problem& problem, Scalar factor, Wide value) {
  if (!format_of(problem.d.type).is_complex) return factor.real() * value.real();
  return factor == 1.0 ? value : Wide(factor) * value;  // The zero in 1 + 0i would turn an infinity into NaN.
}

}  // namespace

InputVector row_of_a(const Inputs& inputs, std::int64_t matrix, std::int64_t row, const Slice& steps) {
  if (const HostOperand* const indices = inputs.find_array(&Operands::a_row_indices))
    row = std::clamp<std::int64_t>(std::llround(indices->at({0, 0, row}).real()), 0, inputs.a.rows() - 1);
  InputVector vector = vector_of({inputs.a, inputs.find(&Operands::a_scale), inputs.find(&Operands::a_zero_point),
                                  inputs.find(&Operands::a_tensor_scale), &Place::column},
                                 {matrix, row, 0}, steps);
  if (const Math math = quantizing_mode(inputs.problem); math != Math::strict)
    vector.slack = quantizing_slack(vector.real, math);
  return vector;
}

InputVector column_of_b(const Inputs& inputs, std::int64_t matrix, std::int64_t column, const Slice& steps,
                        bool is_gate) {
  const auto table = [&](TableData Slots::* of_values, TableData Slots::* of_gates) {
    return inputs.find(is_gate ? of_gates : of_values);
  };
  const HostOperand* const own = is_gate ? inputs.find_array(&GateOperands::b) : nullptr;
  return vector_of({own == nullptr ? inputs.b : *own, table(&Operands::b_scale, &GateOperands::b_scale),
                    table(&Operands::b_zero_point, &GateOperands::b_zero_point),
                    table(&Operands::b_tensor_scale, &GateOperands::b_tensor_scale), &Place::row,
                    inputs.is_interleaved() ? column + (is_gate ? 0 : 1) : 0},
                   {matrix, 0, column}, steps);
}

DType working_type(const Problem& problem) {
  const std::array types{problem.a.type, problem.b.type, problem.c.value_or(problem.d).type, problem.d.type};
  if (std::ranges::count(types, DType::f64) + std::ranges::count(types, DType::c128) != 0) return DType::f64;
  const auto is_integer = [](DType type) { return format_of(type).is_integer(); };
  const std::optional<Table>& bias = problem.epilogue.bias;
  const bool has_floats = !std::ranges::all_of(types, is_integer) || !problem.epilogue.post_ops.empty() ||
                          problem.a_quantization.scale || problem.b_quantization.scale ||
                          problem.d_quantization.scale || problem.a_quantization.tensor_scale ||
                          problem.b_quantization.tensor_scale || problem.epilogue.gate ||
                          problem.epilogue.output_scale || (bias && !is_integer(bias->layout.type));
  return has_floats ? DType::f32 : DType::s64;
}

/// The signs of the data are random, so the roundings of a sum add up as a random walk, each at most a unit in the last
/// place of the sum of magnitudes.
double summing_error(const Inputs& inputs, DType working, std::int64_t length, double magnitudes) {
  if (inputs.data == Data::small_integers || working == DType::s64 || !std::isfinite(magnitudes)) return 0;
  return (std::sqrt(static_cast<double>(length)) + 4) * (working == DType::f64 ? 0x1p-52 : 0x1p-23) * magnitudes;
}

Sum sum_of(const Inputs& inputs, DType working, const Place& place, const InputVector& row, const InputVector& column) {
  const Problem& problem = inputs.problem;
  Terms terms;
  const Wide sum = working == DType::f32 ? dot<double>(row, column, terms) : dot<long double>(row, column, terms);
  const Wide addend = inputs.beta == 0.0 ? 0 : scaled(problem, inputs.beta, inputs.addend().at(place));
  const Value value(scaled(problem, inputs.alpha, sum) + addend);
  const double alpha = std::abs(inputs.alpha);
  const double magnitudes = alpha * terms.magnitudes + std::abs(Value(addend));
  if (!std::isfinite(magnitudes)) return {value, 0};
  double error = summing_error(inputs, working, std::ssize(row.real), magnitudes);
  if ((inputs.data == Data::random && working != DType::s64) || !row.slack.empty())
    error += alpha * narrowing_error(problem) * terms.independent_sum();
  Terms quantizing;
  dot<double>(row.slack, column.real, quantizing);
  return {value, error + alpha * quantizing.independent_sum()};
}

}  // namespace gemmsmith::oracle
