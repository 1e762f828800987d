// The number formats, from their definitions. Nothing here is shared with the library's own conversions.
#pragma once

#include <complex>
#include <cstddef>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::oracle {

/// Holds every value of every format exactly.
using Value = std::complex<double>;

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool is_complex;

  /// The distance between neighbouring values around `magnitude`.
  [[nodiscard]] double spacing(double magnitude) const;
};

Format format_of(DType type);
std::size_t bytes_of(DType type);

Value decode(DType type, const std::byte* element);
/// Rounds to nearest, ties to even. A real type drops the imaginary part.
void encode(DType type, Value value, std::byte* element);
Value rounded(DType type, Value value);

}  // namespace gemmsmith::oracle
