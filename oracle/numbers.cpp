#include "oracle/numbers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

namespace gemmsmith::oracle {
namespace {

int bias_of(const Format& format) { return (1 << (format.exponent_bits - 1)) - 1; }

double value_of_code(const Format& format, int code) {
  const int one = 1 << format.fraction_bits;
  const int exponents = 1 << format.exponent_bits;
  const int fraction = code % one;
  const int exponent = code / one % exponents;
  const double sign = code / one / exponents == 0 ? 1 : -1;
  if (exponent == exponents - 1) {
    return fraction == 0 ? sign * std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  }
  const int significand = exponent == 0 ? fraction : one + fraction;
  return sign * std::ldexp(significand, std::max(exponent, 1) - bias_of(format) - format.fraction_bits);
}

int code_of_value(const Format& format, double value) {
  const int one = 1 << format.fraction_bits;
  const int infinity = ((1 << format.exponent_bits) - 1) * one;
  const int sign = std::signbit(value) ? infinity + one : 0;
  if (std::isnan(value)) return infinity + one / 2;
  if (std::isinf(value)) return sign + infinity;
  // Codes count the values in order, so a significand that rounds up to the next power of two carries correctly.
  const double spacing = format.spacing(std::abs(value));
  const int binades = std::ilogb(spacing) - std::ilogb(format.spacing(0));
  return sign + std::min(infinity, binades * one + static_cast<int>(std::nearbyint(std::abs(value) / spacing)));
}

template <class Stored>
Stored read(const std::byte* element) {
  Stored stored{};
  std::memcpy(static_cast<void*>(&stored), element, sizeof stored);
  return stored;
}

template <class Stored>
void write(std::byte* element, Stored stored) {
  std::memcpy(element, &stored, sizeof stored);
}

template <DType Type>
double look_up(const std::byte* element) {
  static const std::vector<double> values = [] {
    std::vector<double> all(std::size_t{1} << 16U);
    for (std::size_t code = 0; code < all.size(); ++code)
      all[code] = value_of_code(format_of(Type), static_cast<int>(code));
    return all;
  }();
  return values[read<std::uint16_t>(element)];
}

}  // namespace

double Format::spacing(double magnitude) const {
  return std::ldexp(1.0, std::max(std::ilogb(magnitude), 1 - bias_of(*this)) - fraction_bits);
}

Format format_of(DType type) {
  switch (type) {
    case DType::f16:
      return {5, 10, false};
    case DType::bf16:
      return {8, 7, false};
    case DType::f64:
    case DType::c128:
      return {11, 52, type == DType::c128};
    default:
      break;
  }
  return {8, 23, type == DType::c64};
}

std::size_t bytes_of(DType type) { return static_cast<std::size_t>(bits_of(type)) / 8; }

Value decode(DType type, const std::byte* element) {
  switch (type) {
    case DType::f16:
      return look_up<DType::f16>(element);
    case DType::bf16:
      return look_up<DType::bf16>(element);
    case DType::f32:
      return read<float>(element);
    case DType::f64:
      return read<double>(element);
    case DType::c64:
      return read<std::complex<float>>(element);
    default:
      break;
  }
  return read<Value>(element);
}

void encode(DType type, Value value, std::byte* element) {
  switch (type) {
    case DType::f16:
    case DType::bf16:
      write(element, static_cast<std::uint16_t>(code_of_value(format_of(type), value.real())));
      break;
    case DType::f32:
      write(element, static_cast<float>(value.real()));
      break;
    case DType::f64:
      write(element, value.real());
      break;
    case DType::c64:
      write(element, std::complex<float>(value));
      break;
    default:
      write(element, value);
      break;
  }
}

Value rounded(DType type, Value value) {
  std::array<std::byte, sizeof(Value)> element{};
  encode(type, value, element.data());
  return decode(type, element.data());
}

}  // namespace gemmsmith::oracle
