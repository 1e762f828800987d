// Every kernel of every family, against the reference.
#include "tests/harness/conformance.hpp"

#include "support/environment.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

class EveryKernel : public DeviceTest, public testing::WithParamInterface<std::tuple<std::string, std::size_t>> {
 protected:
  void SetUp() override { open(std::get<0>(GetParam())); }
};

void expect_no_faults(const Conformance& suite, std::size_t least_runs) {
  EXPECT_GE(suite.runs(), least_runs);
  const std::vector<std::string>& faults = suite.faults();
  for (std::size_t index = 0; index < faults.size(); index += faults.size() / 6 + 1) {
    ADD_FAILURE() << index + 1 << " of " << faults.size() << " faults in " << suite.runs()
                  << " runs: " << faults[index];
  }
}

TEST_P(EveryKernel, MatchesTheReference) {
  Conformance suite(device(), all_forms()[std::get<1>(GetParam())]);
  suite.check_shapes();
  suite.check_tile_edges();
  suite.check_scalars();
  suite.check_strides();
  suite.check_batches();
  if (device().kind() != Device::Kind::opencl) {
    suite.check_pointer_arrays();
    suite.check_triangles();
  }
  expect_no_faults(suite, 50);
}

INSTANTIATE_TEST_SUITE_P(On, EveryKernel,
                         testing::Combine(testing::Values("cpu", "cuda", "opencl"),
                                          testing::Range(std::size_t{0}, all_forms().size())),
                         [](const auto& one) {
                           return std::get<0>(one.param) + "_" + all_forms()[std::get<1>(one.param)].name();
                         });

class EveryFormula : public EveryKernel {};

TEST_P(EveryFormula, MatchesTheReference) {
  const FormulaForm& formula = all_formulas()[std::get<1>(GetParam())];
  Conformance suite(device(), formula.form);
  suite.check_formula(formula);
  expect_no_faults(suite, 12);
}

INSTANTIATE_TEST_SUITE_P(On, EveryFormula,
                         testing::Combine(testing::Values("cpu", "cuda", "opencl"),
                                          testing::Range(std::size_t{0}, all_formulas().size())),
                         [](const auto& one) {
                           return std::get<0>(one.param) + "_" + all_formulas()[std::get<1>(one.param)].name;
                         });

class Experts : public EveryKernel {};

TEST_P(Experts, MatchTheReference) {
  const ExpertForm& experts = all_expert_forms()[std::get<1>(GetParam())];
  std::span<const ExpertForm::Size> sizes = expert_sizes;
  if (is_emulated(device()) && !detail::text_variable("GEMMSMITH_TEST_EXHAUSTIVE")) {
    // Between them, these have every feature.
    const std::set<std::string> few{"n_bf16", "k_fp8_block_on_both", "experts_gradient", "experts_fp8_to_fp8",
                                    "m_nvfp4"};
    if (!few.contains(experts.name)) GTEST_SKIP() << "each compiles for seconds here; set GEMMSMITH_TEST_EXHAUSTIVE=1";
    sizes = sizes.subspan(2, 1);
  }
  // One size of the large groups is enough there, as no CPU kernel minds their alignment.
  if (is_cpu()) sizes = std::get<1>(GetParam()) % 4 == 0 ? sizes.first(3) : sizes.last(3);
  Conformance suite(device(), experts.form);
  suite.check_experts(experts, sizes);
  expect_no_faults(suite, 2 * sizes.size());
}

INSTANTIATE_TEST_SUITE_P(On, Experts,
                         testing::Combine(testing::Values("cpu", "cuda", "opencl"),
                                          testing::Range(std::size_t{0}, all_expert_forms().size())),
                         [](const auto& one) {
                           return std::get<0>(one.param) + "_" + all_expert_forms()[std::get<1>(one.param)].name;
                         });

}  // namespace
}  // namespace gemmsmith::test
