#include "tests/harness/stated_results.hpp"

#include "oracle/device_fixture.hpp"
#include "support/environment.hpp"

namespace gemmsmith::test {

using oracle::HostOperand;
using oracle::Inputs;

void fill(HostOperand& operand, const std::function<double(std::int64_t, std::int64_t)>& value) {
  for (std::int64_t row = 0; row < operand.rows(); ++row) {
    for (std::int64_t column = 0; column < operand.columns(); ++column)
      operand.set({0, row, column}, value(row, column));
  }
}

void fill(HostOperand& operand, double value) {
  operand.fill([&](double /*draw*/) { return value; }, 1);
}

Inputs constants(const Problem& problem, double a, double b) {
  Inputs inputs(problem);
  fill(inputs.a, a);
  fill(inputs.b, b);
  return inputs;
}

void StatedResults::SetUp() {
  OnEachDevice::SetUp();
  if (is_emulated(device()) && !detail::text_variable("GEMMSMITH_TEST_EXHAUSTIVE"))
    GTEST_SKIP() << "these tests compile for minutes on this device; set GEMMSMITH_TEST_EXHAUSTIVE=1";
}

std::vector<HostOperand> StatedResults::results(const Inputs& inputs, bool of_every_kernel, std::uint64_t seed) {
  oracle::DeviceFixture fixture(device(), inputs);
  auto candidates = explain(device(), inputs.problem).candidates;
  if (!of_every_kernel || is_emulated(device())) candidates.resize(1);
  // A GPU has hundreds more for the tuner, and each formula compiles them anew.
  std::erase_if(candidates, [&](const auto& one) {
    return !is_cpu() && one.tuning_only && !is_in_sample(one.kernel, 64) &&
           !detail::text_variable("GEMMSMITH_TEST_EXHAUSTIVE");
  });
  std::vector<HostOperand> all;
  for (const Plan& plan : oracle::plan_each(device(), inputs.problem, candidates)) {
    fixture.reserve_workspace(plan.workspace_bytes());
    fixture.restore_d();
    Operands operands = fixture.operands();
    operands.seed = seed;
    plan.run(operands);
    all.push_back(fixture.read_d());
  }
  return all;
}

void StatedResults::expect_everywhere(const Inputs& inputs, double value, double tolerance) {
  for (const HostOperand& d : results(inputs)) {
    for (const oracle::Place& place : {oracle::Place{0, 0, 0}, {0, d.rows() - 1, d.columns() - 1}})
      EXPECT_NEAR(d.at(place).real(), value, tolerance);
  }
}

void StatedResults::expect_reference(const Inputs& inputs) {
  EXPECT_EQ(oracle::DeviceFixture(device(), inputs).check(Plan(device(), inputs.problem)).fault, "");
}

}  // namespace gemmsmith::test
