// The kernels that read their operands where they lie.
#include <complex>
#include <limits>

#include "oracle/reference.hpp"
#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

const Limits one_thread{.processors = 1};

Problem with_conjugates(Problem problem, std::int64_t choice) {
  const bool is_complex = oracle::format_of(problem.a.type).is_complex;
  problem.a.conjugate = is_complex && choice % 2 == 1;
  problem.b.conjugate = is_complex && choice / 2 % 2 == 1;
  return problem;
}

/// Between them they take each way through a tile's scaling.
Case with_scalars(const Problem& problem, std::int64_t choice) {
  const double imaginary = oracle::format_of(problem.a.type).is_complex ? 1 : 0;
  const std::array<std::pair<Scalar, Scalar>, 5> scalars{
      {{1.0, 0.0}, {-1.0, 1.0}, {2.0, -3.0}, {{2, imaginary}, 1.0}, {1.0, {1, -2 * imaginary}}}};
  const auto [alpha, beta] = scalars[static_cast<std::size_t>(choice) % scalars.size()];
  return {with_conjugates(problem, choice), alpha, beta, one_thread};
}

class CpuDirect : public testing::TestWithParam<DType> {};

TEST_P(CpuDirect, TakesEveryTile) {
  const Form form{.a = GetParam()};
  Conformance suite(Device::cpu(), form);
  std::int64_t choice = 0;
  for (std::int64_t m = 1; m <= 19; m += m < 9 ? 1 : 5) {
    for (std::int64_t n = 1; n <= (m <= 2 ? 135 : 50); n += n < 18 ? 1 : 3)
      suite.check(with_scalars(form.padded(m, n, 3), ++choice), "direct");
  }
  for (std::int64_t k = 1; k <= 6; ++k) {
    for (const std::int64_t n : {81, 86, 96}) {
      for (int scalars = 0; scalars < 2; ++scalars)
        suite.check(
            {with_conjugates(form.tight(13, n, k), n + k), scalars == 0 ? 1.0 : -1.0, 2.0 * scalars, one_thread},
            "direct");
    }
  }
  const Form dots{.a = GetParam(), .orders = "rcr"};
  for (std::int64_t m = 1; m <= 5; ++m) {
    for (std::int64_t n = m; n <= 9; ++n, ++choice)
      suite.check(with_scalars(dots.padded(m, n, 200 + choice % 37), choice), "direct");
  }
  // A few rows times a transposed B, which tiles of c128 read as it lies.
  for (std::int64_t m = 1; m <= 3; ++m) {
    for (const std::int64_t n : {2, 3, 4, 5, 6, 7, 10, 11, 13, 70, 71})
      suite.check(with_scalars(dots.padded(m, n, 1 + n % 4), ++choice), "direct");
  }
  EXPECT_GT(suite.runs(), 400U);
  EXPECT_THAT(suite.faults(), testing::IsEmpty());
}

TEST_P(CpuDirect, AddsShallowProductsToD) {
  const std::int64_t lanes = 256 / bits_of(GetParam());
  std::int64_t choice = 0;
  for (const char* orders : {"rrr", "crr"}) {
    const Form form{.a = GetParam(), .orders = orders};
    Conformance suite(Device::cpu(), form);
    for (const std::int64_t m : {2, 3, 4, 5, 6, 23}) {
      for (const std::int64_t n : {2 * lanes - 1, 3 * lanes, 4 * lanes - 1, 11 * lanes + 1}) {
        for (const double alpha : {1.0, -1.0}) {
          ++choice;
          suite.check({with_conjugates(form.padded(m, n, 1 + choice % 11), choice / 3), alpha, 1.0, one_thread},
                      "direct");
        }
      }
    }
    EXPECT_GE(suite.runs(), 48U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST_P(CpuDirect, TakesThinShapesInEveryLayout) {
  std::int64_t choice = 0;
  for (const char* orders : {"rrr", "rcr", "crr", "ccr", "rcc"}) {
    const Form form{.a = GetParam(), .orders = orders};
    Conformance suite(Device::cpu(), form);
    for (const auto& [m, n, k] : std::initializer_list<std::array<std::int64_t, 3>>{{1, 1, 1},
                                                                                    {3, 3, 3},
                                                                                    {13, 22, 17},
                                                                                    {1, 1, 5001},
                                                                                    {3, 5, 9000},
                                                                                    {2, 700, 300},
                                                                                    {1, 260, 2100},
                                                                                    {700, 3, 300},
                                                                                    {2100, 1, 3},
                                                                                    {1, 2100, 3},
                                                                                    {210, 300, 2},
                                                                                    {6, 500, 70},
                                                                                    {17, 330, 25},
                                                                                    {1100, 60, 6}}) {
      suite.check(with_scalars(form.padded(m, n, k), ++choice), "direct");
    }
    for (const std::int64_t side : {2, 3, 9})
      suite.check(with_scalars(form.tight(side, side + 1, side, {3, 70}), ++choice), "direct");
    EXPECT_GE(suite.runs(), 17U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST_P(CpuDirect, StreamsAnInputFromMainMemory) {
  const Form form{.a = GetParam()};
  Conformance suite(Device::cpu(), form);
  suite.check(with_scalars(form.padded(3, 24 * (4096 * 8 / bits_of(GetParam())) + 19, 129), 2), "direct");
  EXPECT_GE(suite.runs(), 1U);
  EXPECT_THAT(suite.faults(), testing::IsEmpty());
}

TEST_P(CpuDirect, TakesStridedDotProductsAndShortColumns) {
  std::int64_t choice = 0;
  for (const char* orders : {"rrr", "rcr", "crr", "ccr", "rcc"}) {
    const Form form{.a = GetParam(), .orders = orders};
    Conformance suite(Device::cpu(), form);
    for (const std::int64_t k : {64, 65, 79, 4111}) suite.check(with_scalars(form.padded(1, 1, k), ++choice), "direct");
    for (std::int64_t k = 2; k <= 9; ++k) {
      suite.check(with_scalars(form.padded(1, 16 + k, k), ++choice), "direct");
      suite.check(with_scalars(form.tight(17 + k, 1, k, {3}), ++choice), "direct");
    }
    ++choice;
    EXPECT_GE(suite.runs(), 20U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST_P(CpuDirect, IsThePlannersChoiceForThinProducts) {
  for (const char* orders : {"rrr", "rcr", "crr", "ccr"}) {
    const Form form{.a = GetParam(), .orders = orders};
    for (const Problem& problem :
         {form.tight(1, 1, 300000), form.tight(1, 1, 300001), form.tight(5, 5, 5, 1000), form.tight(900, 900, 2)})
      EXPECT_THAT(Plan(Device::cpu(), problem).kernel(), testing::StartsWith("direct"));
  }
}

INSTANTIATE_TEST_SUITE_P(In, CpuDirect, testing::Values(DType::f32, DType::f64, DType::c64, DType::c128),
                         [](const auto& one) { return std::string(name_of(one.param)); });

TEST(CpuTransposingTiles, TakeTallRealInputs) {
  std::int64_t choice = 0;
  for (const auto& [type, orders] :
       {std::pair{DType::f32, "crr"}, {DType::f32, "ccr"}, {DType::f64, "ccr"}, {DType::f64, "rcr"}}) {
    const std::int64_t lanes = 256 / bits_of(type);
    const Form form{.a = type, .orders = orders};
    Conformance suite(Device::cpu(), form);
    // Each takes every height of tile, with and without C and a rest of less than a tile. Some have several bands.
    for (const std::int64_t rest : {0, 0, 5, 7, 9}) {
      for (const std::int64_t n : {2, 3, 4, 5, 6, 9, 10})
        suite.check(with_scalars(form.padded(592 + rest, n, 29 + rest), ++choice), "direct");
      for (const std::int64_t m : {lanes, 2 * lanes - 2, 2 * lanes - 1, 3 * lanes})
        suite.check(with_scalars(form.padded(m, 408 + rest, 64 + rest), ++choice), "direct");
    }
    suite.check(with_scalars(form.tight(261, 5, 20, {3}), ++choice), "direct");
    suite.check(with_scalars(form.tight(lanes, 261, 20, {3}), ++choice), "direct");
    EXPECT_GE(suite.runs(), 57U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuScalars, AComplexOneKeepsInfinities) {
  using Number = std::complex<double>;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  // The longest k takes several k blocks, each of which is added to D with a beta of 1.
  for (const auto& [side, k] :
       {std::pair<std::int64_t, std::int64_t>{1, 1}, {2, 700}, {37, 5}, {37, 700}, {2, 140000}}) {
    for (const char* orders : {"rrr", "rcr", "ccr"}) {
      const Problem problem = Form{.a = DType::c128, .orders = orders}.tight(side, side, k);
      for (const auto& candidate : explain(Device::cpu(), problem, {.processors = 2}).candidates) {
        if (candidate.tuning_only && !candidate.kernel.starts_with("direct")) continue;
        const Plan plan(Device::cpu(), problem, {.limits = {.processors = 2}, .kernel = candidate.kernel});
        std::vector<Number> a(static_cast<std::size_t>(side * k), 1.0);
        const std::vector<Number> b(a.size(), {1, 1});
        std::vector<Number> d(static_cast<std::size_t>(side * side), 0.0);
        std::vector<Number> workspace(plan.workspace_bytes());
        a.front() = infinity;
        d.back() += Number(infinity, 2);
        plan.run({.a = a.data(),
                  .b = b.data(),
                  .d = d.data(),
                  .beta = 1.0,
                  .workspace = {workspace.data(), workspace.size()}});
        EXPECT_EQ(d.front(), Number(infinity, infinity)) << candidate.kernel;
        if (side > 1) {
          EXPECT_EQ(d.back(), Number(infinity, static_cast<double>(k) + 2)) << candidate.kernel;
        }
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
