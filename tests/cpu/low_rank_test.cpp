// The packed kernel over a short k, where whole tiles have a microkernel of their own.
#include <random>

#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

TEST(CpuLowRank, TakesEveryDepthAndScalar) {
  using enum DType;
  for (const DType type : {f32, f64, c64, c128}) {
    const Form form{.a = type, .orders = "crr"};
    Conformance suite(Device::cpu(), form);
    for (const auto& [k, alpha, beta] : {std::array{4, 1, 0}, {7, 1, 1}, {9, -1, 1}, {64, 2, -3}}) {
      Problem problem = form.padded(13, k == 9 ? 1100 : 131, k);
      problem.a.conjugate = (type == c64 || type == c128) && k == 9;
      suite.check({problem, 1.0 * alpha, 1.0 * beta, {.processors = 1}}, "-block64x");
    }
    EXPECT_GE(suite.runs(), 8U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

// Six rows fill a tile, and the seventh takes the usual microkernel.
TEST(CpuLowRank, GivesTheBitsOfTheUsualMicrokernel) {
  constexpr std::int64_t n = 128;
  constexpr std::int64_t k = 11;
  std::minstd_rand engine;
  std::vector<float> b(k * n);
  std::ranges::generate(b, [&] { return std::normal_distribution<float>()(engine); });
  Problem problem = Form{}.tight(7, n, k);
  problem.a.row_stride = 0;
  int plans = 0;
  for (const auto& candidate : explain(Device::cpu(), problem).candidates) {
    if (candidate.kernel.find("-block64x") == std::string::npos) continue;
    ++plans;
    const Plan plan(Device::cpu(), problem, {.kernel = candidate.kernel});
    for (const double alpha : {1.0, -1.0, 0.3}) {
      std::vector<float> d(7 * n, 0.7F);
      plan.run({.a = b.data(), .b = b.data(), .d = d.data(), .alpha = alpha, .beta = 1.0});
      EXPECT_THAT(std::span(d).first(n), testing::ElementsAreArray(std::span(d).last(n))) << candidate.kernel;
    }
  }
  EXPECT_GT(plans, 0);
}

}  // namespace
}  // namespace gemmsmith::test
