#include "oracle/numbers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

namespace gemmsmith::oracle {
namespace {

using Kind = Format::Kind;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

int bias_of(const Format& format) {
  return (1 << (format.exponent_bits - 1)) - (format.kind == Kind::no_negative_zero ? 0 : 1);
}

/// The sign bit of a float of at most 16 bits, which is also the number of its magnitudes.
int sign_of(const Format& format) { return 1 << (format.exponent_bits + format.fraction_bits); }

int largest_code(const Format& format) {
  if (format.kind == Kind::ieee) return sign_of(format) - (1 << format.fraction_bits) - 1;
  return sign_of(format) - (format.kind == Kind::last_is_nan || format.kind == Kind::power_of_two ? 2 : 1);
}

double value_of_code(const Format& format, int code) {
  const int one = 1 << format.fraction_bits;
  const int magnitude = code % sign_of(format);
  const double sign = code == magnitude ? 1 : -1;
  if (format.kind == Kind::no_negative_zero && code == sign_of(format)) return not_a_number;
  if (magnitude > largest_code(format)) {
    return format.kind == Kind::ieee && magnitude % one == 0 ? sign * std::numeric_limits<double>::infinity()
                                                             : not_a_number;
  }
  if (format.kind == Kind::power_of_two) return std::ldexp(1, code - bias_of(format));
  const int significand = magnitude < one ? magnitude : one + magnitude % one;
  return sign * std::ldexp(significand, std::max(magnitude / one, 1) - bias_of(format) - format.fraction_bits);
}

int code_of_value(const Format& format, double value) {
  if (format.kind == Kind::power_of_two) return std::clamp(std::ilogb(value), -127, 128) + bias_of(format);
  const int sign = std::signbit(value) ? sign_of(format) : 0;
  int code = sign_of(format);
  if (std::isfinite(value)) {
    // Codes count the values in order, so a significand that rounds up to the next power of two carries correctly.
    const double spacing = format.spacing(std::abs(value));
    const int binades = std::ilogb(spacing) - std::ilogb(format.spacing(0));
    code = (binades << format.fraction_bits) + static_cast<int>(std::nearbyint(std::abs(value) / spacing));
  }
  if (format.kind == Kind::no_negative_zero)
    return code > largest_code(format) ? sign_of(format) : code == 0 ? 0 : sign + code;
  if (format.kind == Kind::all_finite) return sign + std::min(code, largest_code(format));
  return std::isnan(value) ? sign_of(format) - 1 : sign + std::min(code, largest_code(format) + 1);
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

/// For types of at most 16 bits.
double look_up(DType type, const std::byte* element) {
  static const auto tables = [] {
    std::vector<std::vector<double>> all;
    for (auto one = DType::f32; one <= DType::boolean; one = static_cast<DType>(all.size())) {
      const Format format = format_of(one);
      const int codes = bits_of(one) > 16 ? 0 : 1 << bits_of(one);
      std::vector<double>& values = all.emplace_back();
      for (int code = 0; code < codes; ++code) {
        const bool is_negative = format.kind == Kind::signed_integer && code >= codes / 2;
        values.push_back(format.is_integer() ? code - (is_negative ? codes : 0) : value_of_code(format, code));
      }
    }
    return all;
  }();
  const std::vector<double>& values = tables[static_cast<std::size_t>(type)];
  return values[values.size() > 256 ? read<std::uint16_t>(element) : read<std::uint8_t>(element) & (values.size() - 1)];
}

}  // namespace

double Format::spacing(double magnitude) const {
  return is_integer() ? 1 : std::ldexp(1.0, std::max(std::ilogb(magnitude), 1 - bias_of(*this)) - fraction_bits);
}

double Format::least() const {
  return kind == Kind::unsigned_integer ? 0
         : kind == Kind::signed_integer ? -std::ldexp(1, fraction_bits - 1)
                                        : -largest();
}

double Format::largest() const {
  if (is_integer()) return least() + std::ldexp(1, fraction_bits) - std::ldexp(1, std::max(fraction_bits - 54, 0));
  if (kind == Kind::ieee) return std::ldexp(2 - std::ldexp(1, -fraction_bits), bias_of(*this));
  return value_of_code(*this, largest_code(*this));
}

Format format_of(DType type) {
  switch (type) {
    case DType::f32:
    case DType::c64:
      return {8, 23, type == DType::c64};
    case DType::f64:
    case DType::c128:
      return {11, 52, type == DType::c128};
    case DType::f16:
      return {5, 10};
    case DType::bf16:
      return {8, 7};
    case DType::e4m3:
      return {4, 3, false, Kind::last_is_nan};
    case DType::e5m2:
      return {5, 2};
    case DType::e4m3fnuz:
      return {4, 3, false, Kind::no_negative_zero};
    case DType::e5m2fnuz:
      return {5, 2, false, Kind::no_negative_zero};
    case DType::e2m1:
      return {2, 1, false, Kind::all_finite};
    case DType::e3m0:
      return {3, 0, false, Kind::all_finite};
    case DType::e8m0:
      return {8, 0, false, Kind::power_of_two};
    case DType::boolean:
      return {0, 1, false, Kind::unsigned_integer};
    default:
      return {0, bits_of(type), false,
              type == DType::u4 || type == DType::u8 ? Kind::unsigned_integer : Kind::signed_integer};
  }
}

std::size_t bytes_of(DType type) { return static_cast<std::size_t>(bits_of(type) + 7) / 8; }

Value decode(DType type, const std::byte* element) {
  switch (type) {
    case DType::f32:
      return read<float>(element);
    case DType::f64:
      return read<double>(element);
    case DType::c64:
      return read<std::complex<float>>(element);
    case DType::c128:
      return read<Value>(element);
    case DType::s32:
      return read<std::int32_t>(element);
    case DType::s64:
      return static_cast<double>(read<std::int64_t>(element));
    default:
      return look_up(type, element);
  }
}

void encode(DType type, Value value, std::byte* element) {
  switch (type) {
    case DType::f32:
      write(element, static_cast<float>(value.real()));
      return;
    case DType::f64:
      write(element, value.real());
      return;
    case DType::c64:
      write(element, std::complex<float>(value));
      return;
    case DType::c128:
      write(element, value);
      return;
    default:
      break;
  }
  const Format format = format_of(type);
  std::int64_t code = 0;
  if (!format.is_integer()) {
    code = code_of_value(format, value.real());
  } else if (!std::isnan(value.real())) {
    code = std::llrint(std::clamp(value.real(), format.least(), format.largest()));
  }
  std::memcpy(element, &code, bytes_of(type));
}

Value rounded(DType type, Value value) {
  std::array<std::byte, sizeof(Value)> element{};
  encode(type, value, element.data());
  return decode(type, element.data());
}

}  // namespace gemmsmith::oracle
