// Paths of the multistage kernel that the conformance suite's sizes seldom reach.
#include <cmath>
#include <cstring>

#include "gemmsmith/weights.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/kernel_checks.hpp"

namespace gemmsmith::test {
namespace {

using oracle::Inputs;

class CudaMultistage : public OnCuda {};

TEST_F(CudaMultistage, WhatAStageStillHoldsPastAnEdgeReachesNoElementOfD) {
  for (const DType type : {DType::f64, DType::c128}) {
    for (const char* const orders : {"rrr", "ccr"}) {
      for (const std::int64_t n : {138, 139}) {
        Inputs inputs(Form{.a = type, .orders = orders}.padded(n - 6, n, 150), 2.0, 1.0);
        // With one block, every whole tile leaves these in the stages for those at the edges.
        for (std::int64_t index = 0; index < 8 * 150; ++index) {
          inputs.a.set({0, index / 150 * 16 + 15, index % 150}, std::nan(""));
          inputs.b.set({0, index % 150, index / 150 * 16 + 15}, std::nan(""));
        }
        EXPECT_GE(check_kernels(device(), inputs, {"^mma.*by[0-9]$", false, {.processors = 1}}), 4U) << orders;
      }
    }
  }
}

class CudaClusters : public OnCuda {
 protected:
  void SetUp() override {
    OnCuda::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const auto properties = device().properties();
    const auto architecture = std::ranges::find(properties, "architecture", &decltype(properties)::value_type::first);
    if (std::stoi(architecture->second.substr(std::strlen("sm_"))) < 90) GTEST_SKIP() << "it needs sm_90 or newer";
  }

  /// `tile` and `parts` are patterns.
  std::size_t check(const Inputs& inputs, const std::string& tile = "", const std::string& parts = "") {
    return check_kernels(device(), inputs, {"^(swap/)?[mf]ma-" + tile + ".*clusterk" + parts, true});
  }
};

TEST_F(CudaClusters, AddUpEveryNumberOfParts) {
  for (const DType type : {DType::f32, DType::f64, DType::c64, DType::c128, DType::bf16, DType::s8}) {
    const Form form{.a = type, .d = type == DType::s8 ? DType::s32 : type, .orders = "rcr"};
    const std::int64_t step = std::int64_t{128} / bits_of(type);
    for (std::int64_t parts = 2; parts <= 8; ++parts) {
      const Inputs inputs(form.padded(67, 75, 16 * step * parts + 3, {2}), 2.0, 1.0);
      EXPECT_GE(check(inputs, "", std::to_string(parts)), 1U) << form.name() << " in " << parts;
    }
  }
}

TEST_F(CudaClusters, MeetWhenAlphaLeavesNothingToMultiply) {
  EXPECT_GE(check(Inputs(Form{.a = DType::f64}.padded(67, 75, 600), 0.0, 3.0)), 3U);
}

TEST_F(CudaClusters, ApplyFormulas) {
  std::size_t checked = 0;
  for (const FormulaForm& formula : all_formulas()) {
    SCOPED_TRACE(formula.name);
    Problem problem = formula.padded(70, 136, 640);
    if (formula.packs_b) problem.b = best_layouts(device(), problem, Weights::packed).b;
    checked += check(Inputs(problem, 2.0), "(32x32|64x(16|64)-depth128)");
  }
  EXPECT_GE(checked, 10U);
}

TEST_F(CudaClusters, KeepToTrianglesAndFollowArraysOfPointers) {
  Problem problem = Form{.a = DType::f64, .orders = "rcc"}.padded(75, 75, 200, {3});
  problem.d_triangle = Triangle::upper;
  EXPECT_GE(check(Inputs(problem, 2.0, 1.0)), 3U);
  problem.d_is_mirrored = true;
  EXPECT_GE(check(Inputs(problem)), 3U);
  problem = Form{.a = DType::f64}.padded(75, 40, 200, {3});
  for (Layout* const layout : {&problem.a, &problem.b, &problem.d}) {
    layout->pointer_array = true;
    layout->batch_strides = {1};
  }
  EXPECT_GE(check(Inputs(problem, 2.0, 1.0)), 3U);
}

TEST_F(CudaClusters, TakeFewerRowsAtRunTime) {
  const Problem planned = Form{.a = DType::f64}.tight(200, 70, 300);
  Problem actual = planned;
  actual.m = 37;
  auto candidates = explain(device(), planned).candidates;
  std::erase_if(candidates, [](const auto& one) { return one.kernel.find("clusterk") == std::string::npos; });
  ASSERT_FALSE(candidates.empty());
  oracle::DeviceFixture fixture(device(), Inputs(actual, 2.0, 1.0));
  for (const Plan& plan : oracle::plan_each(device(), planned, candidates)) {
    fixture.restore_d();
    fixture.reserve_workspace(plan.workspace_bytes());
    Operands operands = fixture.operands();
    operands.m = actual.m;
    plan.run(operands);
    EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "") << plan.kernel();
  }
}

}  // namespace
}  // namespace gemmsmith::test
