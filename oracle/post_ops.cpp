#include "oracle/post_ops.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "oracle/numbers.hpp"

namespace gemmsmith::oracle {
namespace {

using WideReal = long double;

constexpr double unbounded = std::numeric_limits<double>::infinity();

WideReal logistic(WideReal x) { return 1 / (1 + std::exp(-x)); }
WideReal soft_plus(WideReal x) { return x > 1000 ? x : std::log1p(std::exp(x)); }

WideReal function_of(const PostOp& post_op, WideReal x) {
  const auto alpha = [&](double by_default) -> WideReal { return post_op.alpha.value_or(by_default); };
  const auto beta = [&](double by_default) -> WideReal { return post_op.beta.value_or(by_default); };
  const auto hard_sigmoid = [&] { return std::clamp<WideReal>(alpha(1.0 / 6) * x + beta(0.5), 0, 1); };
  switch (post_op.op) {
    case Op::relu:
      return x <= 0 && alpha(0) == 0 ? 0 : x > 0 ? x : alpha(0) * x;
    case Op::elu:
      return x > 0 ? x : alpha(1) * std::expm1(x);
    case Op::linear:
      return alpha(1) * x + beta(0);
    case Op::clip:
      return std::clamp(x, alpha(-unbounded), beta(unbounded));
    case Op::pow:
      return alpha(1) * std::pow(x, beta(1));
    case Op::logistic:
      return logistic(x);
    case Op::swish:
      return x * logistic(alpha(1) * x);
    case Op::soft_relu:
      return soft_plus(alpha(1) * x) / alpha(1);
    case Op::mish:
      return x * std::tanh(soft_plus(x));
    case Op::hardsigmoid:
      return hard_sigmoid();
    case Op::hardswish:
      return x * hard_sigmoid();
    case Op::gelu_erf:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<WideReal>));
    case Op::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<WideReal>) * (x + 0.044715L * x * x * x)));
    case Op::abs:
      return std::abs(x);
    case Op::exp:
      return std::exp(x);
    case Op::log:
      return std::log(x);
    case Op::tanh:
      return std::tanh(x);
    default:
      return std::nearbyint(x);
  }
}

WideReal derivative_of(const PostOp& post_op, WideReal y) {
  constexpr WideReal pi = std::numbers::pi_v<WideReal>;
  if (post_op.op == Op::relu_gradient) return y <= 0 ? post_op.alpha.value_or(0) : 1;
  if (post_op.op == Op::swish_gradient) {
    const WideReal u = post_op.alpha.value_or(1) * y;
    return logistic(u) * (1 + u * logistic(-u));
  }
  if (post_op.op == Op::gelu_erf_gradient)
    return std::erfc(-y / std::numbers::sqrt2_v<WideReal>) / 2 + y * std::exp(-y * y / 2) / std::sqrt(2 * pi);
  const WideReal tangent = std::tanh(std::sqrt(2 / pi) * (y + 0.044715L * y * y * y));
  return (1 + tangent) / 2 + y / 2 * (1 - tangent * tangent) * std::sqrt(2 / pi) * (1 + 3 * 0.044715L * y * y);
}

/// Ops of one rounding are allowed no error of their own, so they are done in double: by way of Wide, an f64 result
/// would be rounded twice.
double result_of(const PostOp& post_op, double x, double y, double condition) {
  switch (post_op.op) {
    case Op::sqrt:
      return std::sqrt(x);
    case Op::square:
      return x * x;
    case Op::add:
      return x + y;
    case Op::sub:
      return x - y;
    case Op::mul:
      return x * y;
    case Op::div:
      return x / y;
    case Op::min:
      return std::min(x, y);
    case Op::max:
      return std::max(x, y);
    case Op::ge:
      return static_cast<double>(x >= y);
    case Op::gt:
      return static_cast<double>(x > y);
    case Op::le:
      return static_cast<double>(x <= y);
    case Op::lt:
      return static_cast<double>(x < y);
    case Op::eq:
      return static_cast<double>(x == y);
    case Op::ne:
      return static_cast<double>(x != y);
    case Op::prelu:
      return x > 0 ? x : x * y;
    case Op::sum:
      if (!post_op.alpha && !post_op.beta) return x + y;
      return static_cast<double>(x + post_op.alpha.value_or(1) * (WideReal{y} - post_op.beta.value_or(0)));
    case Op::select:
      return condition != 0 ? x : y;
    case Op::relu_gradient:
      return derivative_of(post_op, y) == 0 ? 0 : static_cast<double>(x * derivative_of(post_op, y));
    case Op::swish_gradient:
    case Op::gelu_erf_gradient:
    case Op::gelu_tanh_gradient:
      return static_cast<double>(x * derivative_of(post_op, y));
    default:
      return static_cast<double>(function_of(post_op, x));
  }
}

/// Ops of several roundings. Their error is a few units in the last place of the result and of what is returned here,
/// which stands for the terms that may cancel.
std::optional<double> cancelling_terms(const PostOp& post_op, double x, double y) {
  const double alpha = std::abs(post_op.alpha.value_or(1));
  switch (post_op.op) {
    case Op::elu:
    case Op::pow:
    case Op::exp:
    case Op::log:
    case Op::tanh:
    case Op::logistic:
    case Op::swish:
    case Op::soft_relu:
    case Op::mish:
      return 0;
    case Op::gelu_erf:
    case Op::gelu_tanh:
    case Op::hardswish:
    case Op::swish_gradient:
    case Op::gelu_erf_gradient:
    case Op::gelu_tanh_gradient:
      return std::abs(x);
    case Op::hardsigmoid:
      return 1;
    case Op::linear:
      return alpha * std::abs(x);
    case Op::relu:
    case Op::relu_gradient:
    case Op::clip:
      return post_op.alpha || post_op.beta ? std::optional(0.0) : std::nullopt;
    case Op::sum:
      return post_op.alpha || post_op.beta ? std::optional(alpha * (std::abs(y) + std::abs(post_op.beta.value_or(0))))
                                           : std::nullopt;
    default:
      return std::nullopt;
  }
}

Estimate product_of(const Estimate& left, const Estimate& right, DType type) {
  const double value = left.value * right.value;
  if (std::isinf(left.error + right.error) || std::isinf(left.value + right.value)) return {value, unbounded};
  if (std::isnan(value)) return {value};
  const double error = std::abs(left.value) * right.error + (std::abs(right.value) + right.error) * left.error;
  return Estimate{value, error}.rounded_to(type);
}

Estimate gate_factor(const Gate& gate, Estimate x, DType type) {
  if (std::isfinite(gate.limit)) x = apply({.op = Op::clip, .beta = gate.limit}, x, 0, 0, type);
  return apply({gate.activation, gate.alpha}, x, 0, 0, type);
}

Estimate value_factor(const Gate& gate, Estimate x, DType type) {
  if (std::isfinite(gate.limit)) x = apply({Op::clip, -gate.limit, gate.limit}, x, 0, 0, type);
  return apply({Op::add}, x, rounded(type, gate.offset).real(), 0, type);
}

}  // namespace

Estimate Estimate::rounded_to(DType type) const {
  const Format format = format_of(type);
  if (format.is_integer() || !std::isfinite(value) || (error == 0 && rounded(type, value) == value)) return *this;
  if (std::abs(value) + error > format.largest()) return {value, unbounded};
  return {value, error + format.spacing(std::abs(value) + error)};
}

Estimate apply(const PostOp& post_op, const Estimate& x, double operand, double condition, DType type) {
  const auto at = [&](double argument) { return result_of(post_op, argument, operand, condition); };
  const double unit = std::ldexp(1, -format_of(type).fraction_bits);
  const std::optional<double> terms = cancelling_terms(post_op, x.value, operand);
  const double reach = x.error + (terms && std::isfinite(x.value) ? 2 * unit * std::abs(x.value) : 0);
  Estimate result{at(x.value)};
  // Besides the ends, an op may turn or jump only at zero and at its operand.
  for (const double argument : {x.value - reach, x.value + reach, 0.0, operand}) {
    const bool is_within_reach = argument >= x.value - reach && argument <= x.value + reach;
    if (reach == 0 || !is_within_reach) continue;
    const double other = at(argument);
    if (other == result.value || (std::isnan(other) && std::isnan(result.value))) continue;
    result.error =
        std::isfinite(other - result.value) ? std::max(result.error, std::abs(other - result.value)) : unbounded;
  }
  // A derivative that is all but zero may be taken for zero, which makes NaN of an infinity.
  const bool is_gradient = post_op.op >= Op::swish_gradient && post_op.op <= Op::gelu_tanh_gradient;
  if (std::isinf(x.error) || (is_gradient && std::isinf(x.value))) result.error = unbounded;
  // A quick exponential flushes what would be subnormal.
  if (terms && std::isfinite(result.value)) {
    result.error += 4 * unit * (std::abs(result.value) + *terms) + 0x1p-125 * (1 + std::abs(x.value));
  }
  return result.rounded_to(type);
}

Estimate gated(const Gate& gate, const Estimate& gates, const Estimate& values, DType type) {
  return product_of(gate_factor(gate, gates, type), value_factor(gate, values, type), type);
}

GateGradients gradients_of(const Gate& gate, const Estimate& x, double saved_gate, double saved_value, DType type) {
  const Op derivative = gate.activation == Op::relu       ? Op::relu_gradient
                        : gate.activation == Op::swish    ? Op::swish_gradient
                        : gate.activation == Op::gelu_erf ? Op::gelu_erf_gradient
                                                          : Op::gelu_tanh_gradient;
  if (!std::isfinite(x.value)) return {{0, unbounded}, {0, unbounded}};
  const double limit = rounded(type, gate.limit).real();
  const Estimate of_activated = product_of(x, value_factor(gate, {saved_value}, type), type);
  return {saved_gate > limit ? Estimate{} : apply({derivative, gate.alpha}, of_activated, saved_gate, 0, type),
          std::abs(saved_value) > limit ? Estimate{} : product_of(x, gate_factor(gate, {saved_gate}, type), type)};
}

}  // namespace gemmsmith::oracle
