// Post-ops from their definitions, on numbers that carry the error which the library may have made so far.
#pragma once

#include "gemmsmith/problem.hpp"

namespace gemmsmith::oracle {

struct Estimate {
  double value = 0;
  double error = 0;  ///< Infinite if nothing can be said.

  /// After one rounding to `type`, which leaves an exact value of that type exact.
  [[nodiscard]] Estimate rounded_to(DType type) const;
};

/// `type` is the one that the epilogue runs in.
Estimate apply(const PostOp& post_op, const Estimate& x, double operand, double condition, DType type);

Estimate gated(const Gate& gate, const Estimate& gates, const Estimate& values, DType type);

struct GateGradients {
  Estimate of_gate;
  Estimate of_value;
};
/// `x` is the gradient of the gate's result.
GateGradients gradients_of(const Gate& gate, const Estimate& x, double saved_gate, double saved_value, DType type);

}  // namespace gemmsmith::oracle
