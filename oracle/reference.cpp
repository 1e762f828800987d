#include "oracle/reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace gemmsmith::oracle {
namespace {

using Wide = std::complex<long double>;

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
           static_cast<double>(problem.k + 64);
  };
  for (auto* most = std::ranges::max_element(counts); work() > max_multiply_adds && *most > 2;
       most = std::ranges::max_element(counts)) {
    *most = std::max<std::int64_t>(*most * 7 / 8, 2);
  }
  return {spread(problem.batch.count(), counts[0]), spread(problem.m, counts[1]), spread(problem.n, counts[2])};
}

/// A row of A or a column of B.
struct Line {
  std::vector<double> real;
  std::vector<double> imaginary;  ///< Empty for a real type.
};

Line line_of(const HostOperand& operand, Place place, std::int64_t Place::* along, std::int64_t length) {
  const bool is_complex = format_of(operand.layout().type).is_complex;
  Line line;
  for (place.*along = 0; place.*along < length; ++(place.*along)) {
    const Value value = operand.at(place);
    line.real.push_back(value.real());
    if (is_complex) line.imaginary.push_back(value.imag());
  }
  return line;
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
Wide dot(const Line& left, const Line& right, Terms& terms) {
  const long double real = dot<Sum>(left.real, right.real, terms);
  if (left.imaginary.empty()) return real;
  return {real - dot<Sum>(left.imaginary, right.imaginary, terms),
          dot<Sum>(left.real, right.imaginary, terms) + dot<Sum>(left.imaginary, right.real, terms)};
}

bool sums_in_f64(const Problem& problem) {
  return std::ranges::any_of(std::array{problem.a, problem.b, problem.c.value_or(problem.d), problem.d},
                             [](const Layout& layout) { return format_of(layout.type).fraction_bits > 23; });
}

/// The relative error that narrowing both factors may put into one term.
double narrowing_error(const Problem& problem) {
  if (problem.a.type != DType::f32 || problem.b.type != DType::f32 || problem.numerics.math < Math::tf32) return 0;
  return problem.numerics.math == Math::bf16 ? 0x1p-7 : 0x1p-10;
}

/// The error allowed before the result is rounded to D's type. The signs of the data are random, so the k roundings of
/// a sum add up as a random walk, each at most a unit in the last place of the sum of magnitudes. The errors of
/// narrowed factors are independent, and stay within six times their root sum of squares.
double allowed_error(const Inputs& inputs, const Terms& terms, double addend) {
  const Problem& problem = inputs.problem;
  const double unit = sums_in_f64(problem) ? 0x1p-52 : 0x1p-23;
  const double summing = (std::sqrt(static_cast<double>(problem.k)) + 4) * unit;
  const double narrowing = narrowing_error(problem) * std::min(terms.magnitudes, 6 * std::sqrt(terms.squares));
  return std::abs(inputs.alpha) * (summing * terms.magnitudes + narrowing) + summing * addend;
}

bool agrees(double found, double expected, double tolerance) {
  if (!std::isfinite(expected)) return found == expected || (std::isnan(found) && std::isnan(expected));
  return std::abs(found - expected) <= tolerance;
}

std::string text_of(Value value) {
  return value.imag() == 0 ? fmt::format("{}", value.real()) : fmt::format("{}{:+}i", value.real(), value.imag());
}

}  // namespace

Reference::Reference(const Inputs& inputs) {
  const Problem& problem = inputs.problem;
  const std::int64_t depth = inputs.alpha == 0.0 ? 0 : problem.k;
  const Format output = format_of(problem.d.type);
  const auto scaled = [&](Scalar factor, Wide value) {
    return output.is_complex ? Wide(factor) * value : Wide(factor.real() * value.real());
  };
  const auto expect = [&](const Place& place, const Line& row, const Line& column) -> Expectation {
    Terms terms;
    const Wide sum = sums_in_f64(problem) ? dot<long double>(row, column, terms) : dot<double>(row, column, terms);
    const Wide addend = inputs.beta == 0.0 ? 0 : scaled(inputs.beta, inputs.addend().at(place));
    const Value value(scaled(inputs.alpha, sum) + addend);
    const Value stored = rounded(problem.d.type, value);
    if (inputs.data == Data::small_integers || !std::isfinite(std::abs(stored))) return {place, stored, 0};
    const double error = allowed_error(inputs, terms, std::abs(Value(addend)));
    return {place, value, error + output.spacing(std::abs(value) + error) / 2};
  };

  const Grid grid = grid_for(problem);
  for (const std::int64_t matrix : grid.matrices) {
    std::vector<Line> columns;
    columns.reserve(grid.columns.size());
    for (const std::int64_t column : grid.columns)
      columns.push_back(line_of(inputs.b, {matrix, 0, column}, &Place::row, depth));
    for (const std::int64_t row : grid.rows) {
      const Line line = line_of(inputs.a, {matrix, row, 0}, &Place::column, depth);
      for (std::size_t index = 0; index < columns.size(); ++index) {
        expectations_.push_back(expect({matrix, row, grid.columns[index]}, line, columns[index]));
      }
    }
  }
}

Verdict Reference::judge(const HostOperand& d) const {
  Verdict verdict;
  double difference = 0;
  double norm = 0;
  for (const auto& [place, value, tolerance] : expectations_) {
    const Value found = d.at(place);
    difference += std::norm(found - value);
    norm += std::norm(value);
    if (verdict.is_right() &&
        !(agrees(found.real(), value.real(), tolerance) && agrees(found.imag(), value.imag(), tolerance))) {
      verdict.fault = fmt::format("D[{}, {}] of matrix {} is {}, but should be within {:.3g} of {}", place.row,
                                  place.column, place.matrix, text_of(found), tolerance, text_of(value));
    }
  }
  verdict.error = difference == 0 ? 0 : std::sqrt(difference / norm);
  if (!verdict.is_right()) return verdict;
  const auto [unwritten, strays] = d.census();
  if (unwritten != 0)
    verdict.fault = fmt::format("{} elements of D were not written, or come from outside the operands", unwritten);
  if (strays != 0) verdict.fault = fmt::format("{} bytes outside D were written", strays);
  return verdict;
}

}  // namespace gemmsmith::oracle
