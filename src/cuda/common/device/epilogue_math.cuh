// The shared arithmetic of epilogues, in both widths, and the conversion of its results.
#pragma once

#include "cuda/common/device/elements.cuh"

namespace gemmsmith::detail::cuda {

#define FORMAT_FUNCTION inline
namespace in_f32 {
using Real = float;
inline float largest_real() { return largest_float_of(f32); }
// Keeping subnormal results would more than double the instructions.
inline float quick_exp(float x) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.4426950408889634F));
  return power;
}
inline float quick_quotient(float dividend, float divisor) {
  float reciprocal = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(divisor));
  return dividend * reciprocal;
}
#include "numerics/epilogue.h"
#include "numerics/integer_post_ops.h"
#include "numerics/quantizing.h"
}  // namespace in_f32

namespace in_f64 {
using Real = double;
inline double largest_real() { return 0x1.FFFFFFFFFFFFFp1023; }
inline double quick_exp(double x) { return exp(x); }
inline double quick_quotient(double dividend, double divisor) { return dividend / divisor; }
#include "numerics/epilogue.h"  // NOLINT(readability-duplicate-include)
}  // namespace in_f64
#undef FORMAT_FUNCTION

// The functions of the two widths overload each other.
using namespace in_f32;
using namespace in_f64;

inline long long apply_post_op(int op, long long x, long long y, long long condition, long long alpha, long long beta) {
  return in_f32::apply_integer_post_op(op, x, y, condition, alpha, beta);
}

/// A result of the epilogue as the code of an output. `Overflow` is an OverflowCode.
template <int To, int From, int Overflow = in_f32::overflow_standard>
Stored<To> to_output(Stored<From> value) {
  if constexpr (is_complex(To)) {
    return convert<To, From>(value);
  } else if constexpr (is_integer(To) && is_integer(From)) {
    return static_cast<Stored<To>>(Overflow == in_f32::overflow_wrap ? value : saturate_integer(To, value));
  } else if constexpr (is_integer(To)) {
    return static_cast<Stored<To>>(round_to_integer(To, Overflow, value));
  } else if constexpr (is_integer(From)) {
    return to_output<To, f64, Overflow>(static_cast<double>(value));
  } else if constexpr (To == f32 || To == f64) {
    return static_cast<Stored<To>>(limit_float(To, Overflow, value));
  } else {
#if __CUDA_ARCH__ >= 800
    return narrow<To, f32>(round_to_odd(limit_float(To, Overflow, value)));
#else
    return convert<To, f32>(round_to_odd(limit_float(To, Overflow, value)));
#endif
  }
}

}  // namespace gemmsmith::detail::cuda
