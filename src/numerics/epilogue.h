/* The arithmetic of epilogues, in the C subset of formats.h, which comes first. With a constant `op` or `type`, each
 * function reduces to that case, and none of the common ones branches.
 *
 * It is included once for each floating type, so it has no guard. The includer defines that type as Real, and for it
 * exp, expm1, log, log1p, pow, sqrt, tanh, erf, rint, floor, fabs and largest_real. It also defines quick_exp, which
 * may be off by what a few units in the last place of its argument make, and quick_quotient, which may be off by two of
 * its own. They may take a subnormal power or reciprocal for zero. */

/* The values of Op and of Overflow. */
enum OpCode {
  op_relu,
  op_elu,
  op_linear,
  op_clip,
  op_pow,
  op_logistic,
  op_swish,
  op_soft_relu,
  op_mish,
  op_hardsigmoid,
  op_hardswish,
  op_gelu_erf,
  op_gelu_tanh,
  op_abs,
  op_exp,
  op_log,
  op_sqrt,
  op_square,
  op_tanh,
  op_round,
  op_add,
  op_sub,
  op_mul,
  op_div,
  op_min,
  op_max,
  op_ge,
  op_gt,
  op_le,
  op_lt,
  op_eq,
  op_ne,
  op_prelu,
  op_sum,
  op_select,
  op_relu_gradient,
  op_swish_gradient,
  op_gelu_erf_gradient,
  op_gelu_tanh_gradient,
  op_end
};
enum OverflowCode { overflow_standard, overflow_saturate, overflow_wrap };

/* NaN passes. */
FORMAT_FUNCTION Real clamped(Real x, Real least, Real largest) {
  const Real raised = x < least ? least : x;
  return raised > largest ? largest : raised;
}

FORMAT_FUNCTION Real times_logistic(Real factor, Real x) { return quick_quotient(factor, 1 + quick_exp(-x)); }

FORMAT_FUNCTION Real soft_plus(Real x) { return (x < 0 ? 0 : x) + log1p(exp(-fabs(x))); }

/* tanh(log(1 + e)) is (e^2 + 2e) / (e^2 + 2e + 2), which is 1 long before e^2 overflows. */
FORMAT_FUNCTION Real mish(Real x) {
  const Real power = exp(x > 30 ? (Real)30 : x);
  const Real numerator = power * (power + 2);
  return x * (numerator / (numerator + 2));
}

FORMAT_FUNCTION Real apply_function(int op, Real x, Real alpha, Real beta) {
  switch (op) {
    case op_relu:
      return x < 0 ? (alpha == 0 ? 0 : alpha * x) : x;
    case op_elu:
      return x > 0 ? x : alpha * expm1(x);
    case op_linear:
      return alpha * x + beta;
    case op_clip:
      return clamped(x, alpha, beta);
    case op_pow:
      return alpha * pow(x, beta);
    case op_logistic:
      return times_logistic(1, x);
    case op_swish:
      return times_logistic(x, alpha * x);
    case op_soft_relu:
      return soft_plus(alpha * x) / alpha;
    case op_mish:
      return mish(x);
    case op_hardsigmoid:
      return clamped(alpha * x + beta, 0, 1);
    case op_hardswish:
      return x * clamped(alpha * x + beta, 0, 1);
    case op_gelu_erf:
      return (Real)0.5 * x * (1 + erf(x * (Real)0.70710678118654752));
    /* (1 + tanh(u)) / 2 is logistic(2u), and the constants are 2 sqrt(2 / pi) and 0.044715 times that. */
    case op_gelu_tanh:
      return times_logistic(x, x * ((Real)1.5957691216057307 + (Real)0.071354816272600249 * x * x));
    case op_abs:
      return fabs(x);
    case op_exp:
      return exp(x);
    case op_log:
      return log(x);
    case op_sqrt:
      return sqrt(x);
    case op_square:
      return x * x;
    case op_tanh:
      return tanh(x);
    default:
      return rint(x);
  }
}

/* The derivative of x logistic(u), given u and x times u's derivative. It takes the same power and reciprocal as
 * times_logistic(), so a compiler can share them. Far out it is 0 or 1, though that product or the power may have
 * overflowed, and quick_exp may stop short of zero. */
FORMAT_FUNCTION Real logistic_product_slope(Real u, Real growth) {
  const Real logistic = times_logistic(1, u);
  const Real bend = growth * logistic * (quick_exp(-u) * logistic);
  return logistic + (fabs(u) > (sizeof(Real) == 4 ? 38 : 700) ? 0 : bend);
}

/* The derivative of relu, swish, gelu_erf or gelu_tanh. */
FORMAT_FUNCTION Real slope_of(int op, Real x, Real alpha) {
  switch (op) {
    case op_relu:
      return x <= 0 ? alpha : 1;
    case op_swish:
      return logistic_product_slope(alpha * x, alpha * x);
    case op_gelu_erf:
      return (Real)0.5 * (1 + erf(x * (Real)0.70710678118654752)) +
             clamped(x, -64, 64) * (Real)0.39894228040143268 * quick_exp((Real)-0.5 * x * x);
    default:
      return logistic_product_slope(x * ((Real)1.5957691216057307 + (Real)0.071354816272600249 * x * x),
                                    x * ((Real)1.5957691216057307 + (Real)0.21406444881780075 * x * x));
  }
}

/* A gated activation is the product of these two. */
FORMAT_FUNCTION Real gate_factor(int activation, Real gate, Real alpha, Real limit) {
  return apply_function(activation, gate > limit ? limit : gate, alpha, 0);
}
FORMAT_FUNCTION Real value_factor(Real value, Real limit, Real offset) {
  return clamped(value, -limit, limit) + offset;
}

/* Its gradients, given that of its result. They are computed and then chosen, since a branch for each element would
 * keep a GPU from working on several at once. */
FORMAT_FUNCTION Real value_gradient(int activation, Real x, Real gate, Real value, Real alpha, Real limit) {
  const Real gradient = x * gate_factor(activation, gate, alpha, limit);
  return fabs(value) > limit ? 0 : gradient;
}
FORMAT_FUNCTION Real gate_gradient(int activation, Real x, Real gate, Real value, Real alpha, Real limit, Real offset) {
  const Real slope = slope_of(activation, gate > limit ? limit : gate, alpha);
  const Real gradient = x * value_factor(value, limit, offset) * slope;
  return gate > limit ? 0 : gradient;
}

FORMAT_FUNCTION int compare(int op, Real x, Real y) {
  switch (op) {
    case op_ge:
      return (int)(x >= y);
    case op_gt:
      return (int)(x > y);
    case op_le:
      return (int)(x <= y);
    case op_lt:
      return (int)(x < y);
    case op_eq:
      return (int)(x == y);
    default:
      return (int)(x != y);
  }
}

/* An op ignores the arguments that it does not take. */
FORMAT_FUNCTION Real apply_post_op(int op, Real x, Real y, Real condition, Real alpha, Real beta) {
  switch (op) {
    case op_add:
      return x + y;
    case op_sub:
      return x - y;
    case op_mul:
      return x * y;
    case op_div:
      return x / y;
    case op_min:
      return y < x || y != y ? y : x;
    case op_max:
      return y > x || y != y ? y : x;
    case op_prelu:
      return x < 0 ? x * y : x;
    case op_sum:
      return x + alpha * (y - beta);
    case op_select:
      return condition != 0 ? x : y;
    case op_relu_gradient:
      return y <= 0 && alpha == 0 ? 0 : x * slope_of(op_relu, y, alpha);
    case op_swish_gradient:
      return x * slope_of(op_swish, y, alpha);
    case op_gelu_erf_gradient:
      return x * slope_of(op_gelu_erf, y, alpha);
    case op_gelu_tanh_gradient:
      return x * slope_of(op_gelu_tanh, y, alpha);
    case op_ge:
    case op_gt:
    case op_le:
    case op_lt:
    case op_eq:
    case op_ne:
      return (Real)compare(op, x, y);
    default:
      return apply_function(op, x, alpha, beta);
  }
}

/* An f32 that any narrower format rounds as it would x: if inexact, the neighbour whose last bit is set. */
FORMAT_FUNCTION float round_to_odd(Real x) {
  const float nearest = (float)x; /* NOLINT(modernize-use-auto): this is C. */
  const unsigned bits = bits_of_float(nearest);
  if (sizeof(Real) == 4 || (Real)nearest == x || x != x) return nearest;
  return float_of_bits((fabs((Real)nearest) > fabs(x) ? bits - 1U : bits) | 1U);
}

/* The value of `type` next above or next below x, the nearer being the more likely. */
FORMAT_FUNCTION Real round_stochastically(int type, Real x, unsigned random) {
  const bool holds_integers = IS_INTEGER_TYPE(type);
  Real spacing = 1;
  if (!holds_integers) {
    x = clamped(x, -largest_float_of(type), largest_float_of(type));
    const float binade = float_of_bits(bits_of_float(round_to_odd(x)) & 0x7F800000U);
    const float least_normal = power_of_two(1 - exponent_bias_of(type));
    spacing = (binade > least_normal ? binade : least_normal) * power_of_two(-fraction_bits_of(type));
  }
  const Real steps = fabs(x) / spacing;
  const Real whole = floor(steps);
  const Real magnitude = ((Real)(int)(random >> 8U) * (Real)0x1p-24 < steps - whole ? whole + 1 : whole) * spacing;
  return x < 0 ? -magnitude : magnitude;
}

/* What a float D is to be converted from. */
FORMAT_FUNCTION Real limit_float(int type, int overflow, Real x) {
  if (overflow != overflow_saturate) return x;
  const Real largest = type == type_f64 ? largest_real() : (Real)largest_float_of(type);
  return clamped(x, -largest, largest);
}

/* The integer nearest to x whose low bits an integer D stores. NaN gives 0. */
FORMAT_FUNCTION long round_to_integer(int type, int overflow, Real x) {
  const int range = overflow == overflow_wrap ? (int)type_s64 : type;
  /* The largest Real that fits. */
  Real largest = (Real)largest_integer_of(range);
  if (range == type_s64) largest = sizeof(Real) == 4 ? (Real)0x1.FFFFFEp62 : (Real)0x1.FFFFFFFFFFFFFp62;
  if (range == type_s32 && sizeof(Real) == 4) largest = (Real)0x1.FFFFFEp30;
  const Real whole = rint(clamped(x == x ? x : 0, (Real)least_integer_of(range), largest));
  return range == type_s64 ? (long)whole : (long)(int)whole;
}
