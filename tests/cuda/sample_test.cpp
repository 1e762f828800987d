// One small product for each kind of CUDA kernel, which scripts/test-gpu runs under compute-sanitizer.
#include <regex>
#include <set>

#include "oracle/device_fixture.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/kernel_checks.hpp"

namespace gemmsmith::test {
namespace {

class CudaSample : public OnCuda {};

TEST_F(CudaSample, MatchesTheReference) {
  using enum DType;
  const auto formula = [](std::string_view name) {
    return std::ranges::find(all_formulas(), name, &FormulaForm::name)->padded(70, 136, 640);
  };
  Problem mirrored = Form{.a = f64, .orders = "rcr"}.tight(70, 70, 40);
  mirrored.d_triangle = Triangle::lower;
  mirrored.d_is_mirrored = true;
  // The family, the adapter before it, and how k is split.
  const std::regex details("-(?!split|streamk|clusterk|pieces|pingpong)[^-/]*|[0-9]+|swap/");
  std::set<std::string> kinds;
  for (const Problem& problem :
       {Form{.a = bf16, .orders = "rcr"}.padded(300, 270, 650), Form{}.tight(67, 75, 301),
        Form{.a = f16}.tight(131, 3, 2001), mirrored, formula("gate_and_residual"), formula("bf16_u4"),
        formula("f32_s4"), Form{.a = f16}.tight(67, 75, 2), Form{.a = c64}.tight(40, 35, 50),
        Form{.a = f16}.tight(13, 11, 21, {9}),
        Form{.a = f32, .orders = "ccr", .numerics = {.math = Math::tf32}}.padded(70, 136, 100)}) {
    auto candidates = explain(device(), problem).candidates;
    const std::string planned = candidates.front().kernel;
    std::erase_if(candidates, [&](const auto& one) {
      return one.tuning_only ||
             (!kinds.insert(std::regex_replace(one.kernel, details, "")).second && one.kernel != planned);
    });
    oracle::DeviceFixture fixture(device(), oracle::Inputs(problem, 2.0, 1.0));
    for (const Plan& plan : oracle::plan_each(device(), problem, candidates))
      EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel();
  }
  EXPECT_THAT(kinds, testing::Contains("general"));
}

TEST_F(CudaSample, EveryTileTakesOddPitchesWhereTheyLie) {
  for (const char* const orders : {"rcr", "crr"}) {
    for (const Problem& problem : {Form{.a = DType::bf16, .orders = orders}.tight(75, 13, 147, {3}),
                                   Form{.a = DType::bf16, .orders = orders}.tight(131, 259, 73)}) {
      SCOPED_TRACE(orders);
      EXPECT_GE(check_kernels(device(), oracle::Inputs(problem), {"^mma-.*by[0-9]$", true}), 10U);
    }
  }
}

TEST_F(CudaSample, ExpertsMatchTheReference) {
  for (const std::string_view name : {"experts_bf16", "experts_mxfp4", "experts_gradient", "experts_fp8_to_fp8",
                                      "k_bf16", "k_fp8_block", "bf16_u4_transposed"}) {
    const ExpertForm& form = *std::ranges::find(all_expert_forms(), name, &ExpertForm::name);
    const Problem problem = form.sized({40, true}, packer_of(device()));
    // The first choice, and that of a GPU without `hopper`.
    const auto candidates = explain(device(), problem).candidates;
    std::vector chosen{candidates.front()};
    const auto older = std::ranges::find_if(
        candidates, [](const auto& one) { return one.kernel.find("hopper") == std::string::npos; });
    if (older != candidates.begin() && older != candidates.end()) chosen.push_back(*older);
    oracle::DeviceFixture fixture(device(), oracle::Inputs(problem));
    for (const Plan& plan : oracle::plan_each(device(), problem, chosen))
      EXPECT_EQ(fixture.check(plan).fault, "") << name << ": " << plan.kernel();
  }
}

}  // namespace
}  // namespace gemmsmith::test
