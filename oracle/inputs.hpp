// A problem with data for it.
#pragma once

#include <cstdint>

#include "gemmsmith/plan.hpp"
#include "oracle/host_operand.hpp"

namespace gemmsmith::oracle {

struct Inputs {
  Problem problem;
  Scalar alpha;
  Scalar beta;
  Data data;
  HostOperand a;
  HostOperand b;
  /// Empty unless the problem describes a C. If it does not, `d` holds C.
  HostOperand c;
  /// As it is before the product. Whatever the product must not read is left as guards.
  HostOperand d;

  /// The problem must be valid.
  explicit Inputs(const Problem& described, Scalar alpha_value = 1.0, Scalar beta_value = 0.0, Data kind = Data::random,
                  std::uint64_t seed = 1)
      : problem(described),
        alpha(alpha_value),
        beta(beta_value),
        data(kind),
        a(problem.a, problem.m, problem.k, problem.batch),
        b(problem.b, problem.k, problem.n, problem.batch),
        c(problem.c ? HostOperand(*problem.c, problem.m, problem.n, problem.batch) : HostOperand({}, 0, 0, {})),
        d(problem.d, problem.m, problem.n, problem.batch) {
    if (alpha != 0.0) a.fill(data, 3 * seed);
    if (alpha != 0.0) b.fill(data, 3 * seed + 1);
    if (beta != 0.0) (problem.c ? c : d).fill(data, 3 * seed + 2);
  }

  [[nodiscard]] const HostOperand& addend() const { return problem.c ? c : d; }
};

}  // namespace gemmsmith::oracle
