// The shared arithmetic of epilogues, for the host, in both widths. The f32 exponential and error function are written
// without branches or calls, so that loops over them vectorise.
#pragma once

#include "numerics/host_formats.hpp"

namespace gemmsmith::detail::cpu {

#define FORMAT_FUNCTION [[maybe_unused, gnu::always_inline]] static inline
// clang-format off
#define BORROW(name, suffix) FORMAT_FUNCTION Real name(Real x) { return __builtin_##name##suffix(x); }
#define BORROW_FROM_THE_C_LIBRARY(suffix) \
  BORROW(expm1, suffix) BORROW(log, suffix) BORROW(log1p, suffix) BORROW(sqrt, suffix) \
  BORROW(tanh, suffix) BORROW(rint, suffix) BORROW(floor, suffix) BORROW(fabs, suffix) \
  FORMAT_FUNCTION Real pow(Real base, Real exponent) { return __builtin_pow##suffix(base, exponent); } \
  FORMAT_FUNCTION Real quick_quotient(Real dividend, Real divisor) { return dividend / divisor; }
// clang-format on

namespace in_f32 {
using Real = float;
BORROW_FROM_THE_C_LIBRARY(f)
FORMAT_FUNCTION float largest_real() { return __FLT_MAX__; }

FORMAT_FUNCTION float multiply_add(float left, float right, float addend) {
#ifdef __FP_FAST_FMAF
  return __builtin_fmaf(left, right, addend);
#else
  return left * right + addend;
#endif
}

/// 2^n times a Taylor polynomial in what is left of x. Its terms are paired, because a loop over this waits on its
/// longest chain.
FORMAT_FUNCTION float exp_from(float least, float x) {
  constexpr float whole_numbers = 0x1.8p23F;  // Adding this rounds to an integer, which the low bits then hold.
  x = x < least ? least : x;
  x = x > 89.0F ? 89.0F : x;
  const float shifted = multiply_add(x, 1.44269504F, whole_numbers);
  const float n = shifted - whole_numbers;
  const float rest = multiply_add(n, -0x1.7F7D1Cp-20F, multiply_add(n, -0x1.62E4p-1F, x));
  const float square = rest * rest;
  const float high =
      multiply_add(square, multiply_add(rest, 1.0F / 5040, 1.0F / 720), multiply_add(rest, 1.0F / 120, 1.0F / 24));
  const float low = multiply_add(square, multiply_add(rest, 1.0F / 6, 1.0F / 2), rest);
  // In two factors, since 2^n itself may be out of range.
  const int exponent = static_cast<int>(bits_of_float(shifted) - bits_of_float(whole_numbers));
  const float half = power_of_two(exponent >> 1);
  return multiply_add(multiply_add(square * square, high, low), half, half) * power_of_two(exponent - (exponent >> 1));
}

/// Its callers add it to 1, so it stops short of the subnormal results, which are slow.
FORMAT_FUNCTION float quick_exp(float x) { return exp_from(-40.0F, x); }
FORMAT_FUNCTION float exp(float x) { return exp_from(-104.0F, x); }

FORMAT_FUNCTION Real clamped(Real x, Real least, Real largest);

/// The quotient of polynomials that is nearest to erf up to 3.9. Its error is absolute, which is what GELU needs, and
/// under 4e-7. From there it rises just past 1, so the tails are exact.
FORMAT_FUNCTION float erf(float x) {
  x = clamped(x, -5, 5);
  const float square = x * x;
  float above = multiply_add(square, 2.0503846e-6F, 2.8745798e-4F);
  float below = multiply_add(square, 3.8230755e-5F, 1.1817408e-3F);
  above = multiply_add(square, multiply_add(square, above, 3.8369012e-3F), 0.052966993F);
  below = multiply_add(square, multiply_add(square, below, 0.015109253F), 0.11475843F);
  above = multiply_add(square, multiply_add(square, above, 0.19194157F), 1.128379F);
  below = multiply_add(square, multiply_add(square, below, 0.50343555F), 1);
  return clamped(x * above / below, -1, 1);
}

#include "numerics/epilogue.h"
#include "numerics/integer_post_ops.h"
#include "numerics/quantizing.h"
}  // namespace in_f32

namespace in_f64 {
using Real = double;
BORROW_FROM_THE_C_LIBRARY()
BORROW(exp, )
BORROW(erf, )
FORMAT_FUNCTION double quick_exp(double x) { return exp(x); }
FORMAT_FUNCTION double largest_real() { return __DBL_MAX__; }
#include "numerics/epilogue.h"  // NOLINT(readability-duplicate-include)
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
