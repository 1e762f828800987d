#include "tests/harness/kernel_checks.hpp"

#include <gtest/gtest.h>

#include <regex>

#include "oracle/device_fixture.hpp"

namespace gemmsmith::test {

std::size_t check_kernels(const Device& device, const oracle::Inputs& inputs, const KernelChoice& choice) {
  const Problem& problem = inputs.problem;
  const std::regex wanted(choice.pattern);
  auto candidates = explain(device, problem, choice.limits).candidates;
  std::erase_if(candidates, [&](const auto& one) {
    return (one.tuning_only && !choice.includes_tuners) || !std::regex_search(one.kernel, wanted);
  });
  oracle::DeviceFixture fixture(device, inputs);
  for (const Plan& plan : oracle::plan_each(device, problem, candidates, choice.limits)) {
    EXPECT_EQ(fixture.check(plan).fault, "")
        << plan.kernel() << " at " << problem.m << "x" << problem.n << "x" << problem.k;
  }
  return candidates.size();
}

}  // namespace gemmsmith::test
