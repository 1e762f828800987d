// What happens to each sum before it is stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "gemmsmith/export.h"
#include "gemmsmith/layout.hpp"
#include "gemmsmith/table.hpp"

namespace gemmsmith {

/// x is the running value, y the post-op's operand, and a and b are its alpha and beta, with their defaults in
/// brackets.
enum class Op : std::uint8_t {
  relu,         ///< x > 0 ? x : a x  [0]
  elu,          ///< x > 0 ? x : a (exp(x) - 1)  [1]
  linear,       ///< a x + b  [1, 0]
  clip,         ///< x clamped between a and b  [no limits]
  pow,          ///< a x^b  [1, 1]
  logistic,     ///< 1 / (1 + exp(-x))
  swish,        ///< x logistic(a x)  [1, which is SiLU]
  soft_relu,    ///< log(1 + exp(a x)) / a  [1]
  mish,         ///< x tanh(log(1 + exp(x)))
  hardsigmoid,  ///< a x + b, clamped between 0 and 1  [1/6, 1/2]
  hardswish,    ///< x hardsigmoid(x)  [1/6, 1/2]
  gelu_erf,
  gelu_tanh,
  abs,
  exp,
  log,
  sqrt,
  square,
  tanh,
  round,  ///< Ties go to even.
  add,
  sub,  ///< x - y
  mul,
  div,  ///< x / y
  min,
  max,
  ge,  ///< x >= y ? 1 : 0, and likewise the next five.
  gt,
  le,
  lt,
  eq,
  ne,
  prelu,          ///< x > 0 ? x : x y
  sum,            ///< x + a (y - b)  [1, 0]. Without an operand, y is what D held.
  select,         ///< condition != 0 ? x : y
  relu_gradient,  ///< x times the derivative of relu at y, with relu's alpha. Likewise the next three.
  swish_gradient,
  gelu_erf_gradient,
  gelu_tanh_gradient,
};

struct Arity {
  int inputs = 0;      ///< The tables that an op reads: its operand, and then its condition.
  int parameters = 0;  ///< Alpha, and then beta.
};
GEMMSMITH_API Arity arity_of(Op op);

struct PostOp {
  Op op = Op::linear;
  std::optional<double> alpha{};
  std::optional<double> beta{};
  /// Tables over D. One may be D's own memory, if it has D's strides and an element of the same size.
  std::optional<Table> operand{};
  std::optional<Table> condition{};

  bool operator==(const PostOp&) const = default;
};

inline constexpr std::size_t max_post_ops = 32;

/// What becomes of a result that D's type cannot hold.
enum class Overflow : std::uint8_t {
  standard,  ///< Integers and FP4 saturate. Other floats become infinite, or NaN if they have no infinity.
  saturate,  ///< The largest finite value of that sign.
  wrap,      ///< The low bits. For an integer D.
};

enum class Rounding : std::uint8_t {
  nearest_even,
  /// Up or down at random, without bias, for an integer D or one of at most 16 bits. The choice depends only on the
  /// value, the run's seed and the element's place.
  stochastic,
};

/// A gated activation, which makes one number of a gate g and a value v:
///
///     activation(min(g, limit)) * (clamp(v, -limit, limit) + offset)
///
/// The defaults give SwiGLU. gpt-oss has an alpha of 1.702, a limit of 7 and an offset of 1.
struct Gate {
  Op activation = Op::swish;  ///< swish, gelu_erf, gelu_tanh or relu.
  std::optional<double> alpha{};
  double limit = std::numeric_limits<double>::infinity();
  double offset = 0;
  /// A promise that the gates' weights start half a column stride before B, so that the columns of the two alternate.
  /// B's alignment is then that of the gates' weights. matmul() sets it from the addresses.
  bool is_interleaved = false;

  bool operator==(const Gate&) const = default;
};

/// Takes x, after the post-ops, for the gradient of a gate's result. D gets the gradient of the values, and a second
/// output with D's layout that of the gates.
struct GateGradient {
  Gate gate{};
  Layout pre_activation{};  ///< m x n: of the values and of the gates that the forward product stored.

  bool operator==(const GateGradient&) const = default;
};

/// Scales that the product chooses, as quantize() does, for a D of at most 8 bits. D times its scale is the result.
struct OutputScale {
  Table table{};
  bool is_power_of_two = false;

  bool operator==(const OutputScale&) const = default;
};

struct Epilogue {
  std::optional<Table> bias{};  ///< Over D.
  std::vector<PostOp> post_ops{};
  Overflow overflow = Overflow::standard;
  Rounding rounding = Rounding::nearest_even;

  // Further outputs.
  std::optional<Layout> pre_activation{};  ///< m x n: x before the post-ops.
  bool amax = false;                       ///< One f32: the largest |post_ops(x)| of the whole batch, or NaN.
  /// m x 1 and 1 x n: the sums along k of the elements as stored, or zeros if alpha is 0.
  std::optional<Layout> a_row_sums{};
  std::optional<Layout> b_column_sums{};

  /// Makes two products of the same A. B gives the values. A second B, with tables, a bias and a pre-activation that
  /// are laid out as the first's, gives the gates: see GateOperands. The post-ops start from their gated result. Such a
  /// product has no C.
  std::optional<Gate> gate{};
  std::optional<GateGradient> gate_gradient{};
  std::optional<OutputScale> output_scale{};

  bool operator==(const Epilogue&) const = default;
};

}  // namespace gemmsmith
