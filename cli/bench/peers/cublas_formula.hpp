// The part of a problem's formula that cuBLASLt, with one pass after it, can compute.
#pragma once

#include <optional>

#include "cli/bench/peers/cublaslt.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::cli {

struct CublasFormula {
  std::optional<cublaslt::ScaleMode> a_scale;
  std::optional<cublaslt::ScaleMode> b_scale;
  bool has_bias;
  bool has_gate;  ///< The post-ops are SiLU and a multiplication, which GatePass does.

  /// Nothing if the problem needs more. D must be row-major for all but a plain product.
  static std::optional<CublasFormula> of(const Problem& problem);
};

}  // namespace gemmsmith::cli
