// One small product for each kind of CUDA kernel, which scripts/test-gpu runs under compute-sanitizer.
#include <regex>
#include <set>

#include "oracle/device_fixture.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"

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
        Form{.a = f16}.tight(131, 3, 2001), mirrored, formula("gate_and_residual"), formula("bf16_u4")}) {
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

}  // namespace
}  // namespace gemmsmith::test
