// The kernel for batches of tiny matrices, which the conformance suite's sizes seldom reach.
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/kernel_checks.hpp"

namespace gemmsmith::test {
namespace {

using oracle::Inputs;

class CudaTiny : public OnCuda {
 protected:
  /// Returns whether the kernel takes the problem.
  bool check(const Problem& problem, double beta = 1) {
    return check_kernels(device(), Inputs(problem, 2.0, beta), {"^(swap/)?tiny$", true, {.processors = 2}}) != 0;
  }
};

TEST_F(CudaTiny, EverySizeAndOrderMatchesTheReference) {
  for (const DType type : {DType::f16, DType::bf16}) {
    for (const char* const orders : {"rrr", "rcr", "crr", "ccc"}) {
      for (std::int64_t n = 1; n <= 16; ++n)
        EXPECT_TRUE(check(Form{.a = type, .orders = orders}.tight(1 + 7 * n % 16, n, n * n / 2, {7, 3})));
    }
  }
}

TEST_F(CudaTiny, FormulasMatchTheReference) {
  int taken = 0;
  for (const FormulaForm& formula : all_formulas()) {
    SCOPED_TRACE(formula.name);
    if (!formula.packs_b && bits_of(formula.form.a) == 16) taken += check(formula.padded(13, 11, 37, {2, 9})) ? 1 : 0;
  }
  EXPECT_GE(taken, 4);
}

TEST_F(CudaTiny, TrianglesAndArraysOfPointersMatchTheReference) {
  Problem problem = Form{.a = DType::bf16, .orders = "rcr"}.padded(13, 13, 20, {19});
  problem.d_triangle = Triangle::upper;
  EXPECT_TRUE(check(problem));
  problem.d_is_mirrored = true;
  EXPECT_TRUE(check(problem, 0));
  problem = Form{.a = DType::f16}.padded(9, 14, 20, {19});
  for (Layout* const layout : {&problem.a, &problem.b, &problem.d}) {
    layout->pointer_array = true;
    layout->batch_strides = {1};
  }
  EXPECT_TRUE(check(problem));
}

}  // namespace
}  // namespace gemmsmith::test
