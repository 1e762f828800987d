// The shared arithmetic of epilogues, for the host, in both widths. The f32 exponential and error function are written
// without branches or calls, so that loops over them vectorise, and give the same bits on every instruction set.
#pragma once

#include "core/formats.hpp"

namespace gemmsmith::detail::cpu {

#define FORMAT_FUNCTION [[maybe_unused, gnu::always_inline]] static inline
#define BORROW(name, suffix) \
  FORMAT_FUNCTION Real name(Real x) { return __builtin_##name##suffix(x); }
#define BORROW_FROM_THE_C_LIBRARY(suffix)                                                                    \
  BORROW(expm1, suffix)                                                                                      \
  BORROW(log, suffix)                                                                                        \
  BORROW(log1p, suffix) BORROW(sqrt, suffix) BORROW(tanh, suffix) BORROW(rint, suffix) BORROW(floor, suffix) \
      BORROW(fabs, suffix) FORMAT_FUNCTION Real                                                              \
      pow(Real base, Real exponent) {                                                                        \
    return __builtin_pow##suffix(base, exponent);                                                            \
  }                                                                                                          \
  FORMAT_FUNCTION Real quick_quotient(Real dividend, Real divisor) { return dividend / divisor; }

namespace in_f32 {
using Real = float;
BORROW_FROM_THE_C_LIBRARY(f)
FORMAT_FUNCTION float largest_real() { return __FLT_MAX__; }

/// 2^n times a Taylor polynomial in what is left of x.
FORMAT_FUNCTION float exp(float x) {
  constexpr float whole_numbers = 0x1.8p23F;  // Adding this rounds to an integer, which the low bits then hold.
  x = x < -104.0F ? -104.0F : x;
  x = x > 89.0F ? 89.0F : x;
  const float shifted = x * 1.44269504F + whole_numbers;
  const float n = shifted - whole_numbers;
  const float rest = x - n * 0x1.62E4p-1F - n * 0x1.7F7D1Cp-20F;
  const float tail =
      1.0F / 2 +
      rest * (1.0F / 6 + rest * (1.0F / 24 + rest * (1.0F / 120 + rest * (1.0F / 720 + rest * (1.0F / 5040)))));
  // In two factors, since 2^n itself may be out of range.
  const int exponent = static_cast<int>(bits_of_float(shifted) - bits_of_float(whole_numbers));
  return (1 + (rest + rest * rest * tail)) * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}
FORMAT_FUNCTION float quick_exp(float x) { return exp(x); }

/// Formula 7.1.26 of Abramowitz and Stegun. Its error is absolute, which is what GELU needs.
FORMAT_FUNCTION float erf(float x) {
  const float magnitude = fabs(x) > 5 ? 5 : fabs(x);
  const float t = 1 / (1 + 0.3275911F * magnitude);
  const float series =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  return __builtin_copysignf(1 - series * exp(-magnitude * magnitude), x);
}

#include "core/epilogue.h"
#include "core/quantizing.h"
}  // namespace in_f32

namespace in_f64 {
using Real = double;
BORROW_FROM_THE_C_LIBRARY()
BORROW(exp, )
BORROW(erf, )
FORMAT_FUNCTION double quick_exp(double x) { return exp(x); }
FORMAT_FUNCTION double largest_real() { return __DBL_MAX__; }
#include "core/epilogue.h"  // NOLINT(readability-duplicate-include)
}  // namespace in_f64

#undef BORROW_FROM_THE_C_LIBRARY
#undef BORROW
#undef FORMAT_FUNCTION

// NOLINTBEGIN(misc-unused-using-decls)
using in_f32::apply_post_op;
using in_f32::limit_float;
using in_f32::round_stochastically;
using in_f32::round_to_integer;
using in_f32::round_to_odd;
using in_f64::apply_post_op;
using in_f64::limit_float;
using in_f64::round_stochastically;
using in_f64::round_to_integer;
using in_f64::round_to_odd;
// NOLINTEND(misc-unused-using-decls)

}  // namespace gemmsmith::detail::cpu
