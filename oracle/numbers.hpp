// The number formats, from their definitions. Shares no code with the library's conversions.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::oracle {

/// Holds every value of every format exactly, except for integers beyond 2^53.
using Value = std::complex<double>;

struct Format {
  /// Which codes are no numbers.
  enum class Kind : std::uint8_t {
    ieee,         ///< Those with the largest exponent.
    last_is_nan,  ///< The largest magnitude.
    no_negative_zero,
    all_finite,
    power_of_two,  ///< The largest. There is neither a sign nor a zero.
    signed_integer,
    unsigned_integer,
  };

  int exponent_bits;
  int fraction_bits;  ///< Of an integer, all its bits.
  bool is_complex = false;
  Kind kind = Kind::ieee;

  [[nodiscard]] bool is_integer() const { return kind >= Kind::signed_integer; }
  /// The distance between neighbouring values around `magnitude`.
  [[nodiscard]] double spacing(double magnitude) const;
  /// The ends of the finite range.
  [[nodiscard]] double least() const;
  [[nodiscard]] double largest() const;
};

Format format_of(DType type);
/// Rounded up.
std::size_t bytes_of(DType type);

/// A 4-bit element is the low half of its byte.
Value decode(DType type, const std::byte* element);
/// Rounds to nearest, ties to even, with Overflow::standard. A real type drops the imaginary part.
void encode(DType type, Value value, std::byte* element);
Value rounded(DType type, Value value);

}  // namespace gemmsmith::oracle
