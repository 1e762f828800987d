// Products whose k is summed in chunks, and integers wider than a byte.
#include <cmath>
#include <numeric>
#include <random>

#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

TEST(CpuLongSums, KeepTheErrorOfAShortOne) {
  constexpr std::int64_t k = 1 << 20;
  // Terms of one sign make the running sum, and with it each rounding error, as large as can be.
  std::minstd_rand engine;
  std::vector<float> terms(k);
  std::ranges::generate(terms, [&] { return std::uniform_real_distribution<float>(0.5F, 1.0F)(engine); });
  const double exact = std::inner_product(terms.begin(), terms.end(), terms.begin(), 0.0, std::plus(),
                                          [](double left, double right) { return left * right; });
  for (const auto mode : {Reproducibility::deterministic, Reproducibility::invariant, Reproducibility::none}) {
    for (const auto& [side, threads] : {std::pair{1, 1}, {3, 2}, {20, 1}, {64, 2}}) {
      // Every row of A and column of B is the same vector.
      Problem problem{.m = side,
                      .n = side,
                      .k = k,
                      .a = Layout::row_major(DType::f32, 0),
                      .b = Layout::column_major(DType::f32, 0),
                      .d = Layout::row_major(DType::f32, side)};
      problem.numerics.reproducibility = mode;
      std::vector<float> d(static_cast<std::size_t>(side * side));
      matmul(Device::cpu(), problem, {.a = terms.data(), .b = terms.data(), .d = d.data()}, {},
             {.limits = {.processors = threads}});
      // Adding the 4096 k blocks one after another errs by about 1e-6.
      for (const float sum : {d.front(), d.back()}) EXPECT_NEAR(sum / exact, 1, 3e-7) << name_of(mode) << " " << side;
    }
  }
}

TEST(CpuLongSums, TakeEveryKindOfOutput) {
  using enum DType;
  for (const Form& form : {Form{.orders = "crc"}, Form{.a = c64, .orders = "rcr"}, Form{.a = bf16}}) {
    Conformance suite(Device::cpu(), form);
    suite.check({form.tight(3, 5, 140001), 2.0, -1.0, {.processors = 2}}, "threads1");
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuLongSums, FillTheTriangleOfATallMatrix) {
  for (const auto& [orders, triangle] : {std::pair{"crr", Triangle::lower}, {"rcr", Triangle::upper}}) {
    const Form form{.orders = orders};
    Conformance suite(Device::cpu(), form);
    Problem problem = form.tight(19, 19, 33001);
    problem.d_triangle = triangle;
    suite.check({problem, 2.0, -1.0, {.processors = 1}}, "direct");
    EXPECT_EQ(suite.runs(), 2U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuLongSums, OfBytesStayExactOnTheKernelsForBytes) {
  constexpr std::int64_t k = 70001;
  const std::vector<std::uint8_t> bytes(k, 255);
  for (const std::int64_t m : {1, 40}) {
    Problem problem{.m = m,
                    .n = 30,
                    .k = k,
                    .a = Layout::row_major(DType::u8, 0),
                    .b = Layout::column_major(DType::u8, 0),
                    .d = Layout::row_major(DType::s64, 30)};
    for (const int threads : {1, 3}) {
      std::vector<std::int64_t> d(static_cast<std::size_t>(m * 30));
      matmul(Device::cpu(), problem, {.a = bytes.data(), .b = bytes.data(), .d = d.data()}, {},
             {.limits = {.processors = threads}});
      EXPECT_THAT(d, testing::Each(255 * 255 * k));
    }
    const std::string kernel = Plan(Device::cpu(), problem, {.limits = {.processors = 1}}).kernel();
    problem.k = 30000;
    EXPECT_EQ(kernel, Plan(Device::cpu(), problem, {.limits = {.processors = 1}}).kernel());
  }
}

TEST(CpuLongSums, OfIntegersCrossTheirChunks) {
  using enum DType;
  for (const auto& [form, k] : {std::pair{Form{.a = u8, .d = s64, .orders = "rcr"}, 33100},
                                {Form{.a = s16, .b = s8, .d = s64}, 900},
                                {Form{.a = s16, .d = s64}, 300},
                                {Form{.a = s32, .b = s16, .d = s64, .orders = "ccr"}, 300}}) {
    Conformance suite(Device::cpu(), form);
    suite.check({form.padded(7, 19, k), 2.0, -1.0, {.processors = 2}});
    if (k < 1000) suite.check({form.padded(400, 450, k), 1.0, 0.0, {.processors = 1}}, "256x");
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

}  // namespace
}  // namespace gemmsmith::test
