#include "oracle/expectations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace gemmsmith::oracle {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

bool agrees(double found, double low, double high) {
  return (found >= low && found <= high) || (std::isnan(found) && (std::isnan(low) || high - low == infinity));
}

std::string text_of(Value value) {
  return value.imag() == 0 ? fmt::format("{}", value.real()) : fmt::format("{}{:+}i", value.real(), value.imag());
}

}  // namespace

double Storing::operator()(double x, bool is_higher) const {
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

Expectation Storing::expect(const Place& place, Value value, double error) const {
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

}  // namespace gemmsmith::oracle
