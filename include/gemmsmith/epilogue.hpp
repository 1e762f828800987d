// What happens to each sum before it is stored.
#pragma once

#include <cstddef>
#include <cstdint>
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
  prelu,   ///< x > 0 ? x : x y
  sum,     ///< x + a (y - b)  [1, 0]. Without an operand, y is what D held.
  select,  ///< condition != 0 ? x : y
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

  bool operator==(const Epilogue&) const = default;
};

}  // namespace gemmsmith
