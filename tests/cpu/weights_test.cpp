// A few rows times weights on the CPU, whose kernels widen them on the way.
#include <cmath>

#include "backend/family.hpp"
#include "cpu/isa.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/conformance.hpp"
#include "tests/harness/fenced_operands.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/stand_in.hpp"

namespace gemmsmith::test {
namespace {

Problem with_groups(Problem problem, std::int64_t group) {
  problem.b_quantization = {Table::per_block(DType::f32, problem.k, problem.n, group, 1),
                            Table::per_block(problem.b.type, problem.k, problem.n, group, 1)};
  return problem;
}

TEST(CpuDots, TakeEveryNumberOfRowsAndGroupsThatCrossSlices) {
  for (const DType weights : {DType::f32, DType::bf16, DType::u4, DType::s4}) {
    const Form form{.b = weights, .orders = "rcr"};
    Conformance suite(Device::cpu(), form);
    const auto check = [&](std::int64_t m, std::int64_t n, std::int64_t k) {
      const Problem problem = form.padded(m, n, k);
      suite.check({bits_of(weights) == 4 ? with_groups(problem, 192) : problem, 1.0, 0.0, {.processors = 1}}, "dots");
    };
    for (std::int64_t m = 1; m <= 16; ++m) check(m, 17 + m, 210 + m);
    check(7, 261, 4300);
    check(1, 259, 400);
    check(1, 7, 16384 + 330);
    EXPECT_EQ(suite.runs(), 2U * 19);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuDots, TakeSmallFloatsAndShortGroups) {
  Conformance suite(Device::cpu(), Form{});
  for (const auto& [weights, scales] : {std::pair{DType::e2m1, DType::e8m0},
                                        {DType::e2m1, DType::e4m3},
                                        {DType::e4m3, DType::f32},
                                        {DType::s4, DType::f16}}) {
    for (std::int64_t m = 1; m <= 6; ++m) {
      for (const std::int64_t group : {16, 32, 48, 128}) {
        Problem problem =
            Form{.b = weights, .orders = "rcr"}.padded(m, 17 + m, m == 5 && group == 32 ? 4096 + 330 : 340);
        if (weights == DType::s4) problem = with_groups(problem, group);
        problem.b_quantization.scale = Table::per_block(scales, problem.k, problem.n, group, m % 2 == 0 ? 8 : 1);
        suite.check({problem, 1.0, 0.0, {.processors = 1}}, "dots");
      }
    }
  }
  EXPECT_EQ(suite.runs(), 2U * 4 * 6 * 4);
  EXPECT_THAT(suite.faults(), testing::IsEmpty());
}

TEST(CpuNibbles, WidenGroupsOfSixteenWithScalesOfAByte) {
  for (const Device& device : {Device::cpu(), stand_in_device()}) {
    const Form form{.b = DType::e2m1, .orders = "rcr"};
    Conformance suite(device, form);
    for (const std::int64_t block_columns : {1, 4}) {
      Problem problem = form.padded(17, 21, 714);
      problem.b_quantization.scale = Table::per_block(DType::e4m3, problem.k, problem.n, 16, block_columns);
      suite.check({problem, 1.0, 0.0, {.processors = 1}});
    }
    EXPECT_NE(suite.runs(), 0U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuStreamed, CrossesItsChunksAndStrips) {
  using enum DType;
  for (const Form& form : {Form{.a = bf16}, Form{.a = f64}, Form{.b = s4}, Form{.a = f16, .orders = "ccr"}}) {
    Conformance suite(Device::cpu(), form);
    for (auto [m, n, k] : {std::array{1, 1100, 37}, {8, 70, 2100}, {3, 4200, 9}}) {
      if (form.a == f16) std::swap(m, n);
      const Problem problem = form.padded(m, n, k);
      suite.check({form.b == s4 ? with_groups(problem, 32) : problem, 2.0, 1.0, {.processors = m == 3 ? 1 : 2}},
                  "streamed");
    }
    EXPECT_EQ(suite.runs(), 6U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuStreamed, IsChosenForOneRowOfNarrowWeights) {
  const auto kernel_for = [](DType type) {
    return std::string(Plan(Device::cpu(), Form{.a = type}.tight(1, 2880, 2880)).kernel());
  };
  EXPECT_THAT(kernel_for(DType::f16), testing::StartsWith("streamed"));
  // A CPU that multiplies bf16 as it is stored may as well pack this much of it.
  const auto* microkernel = detail::cpu::best_microkernel(DType::bf16, DType::bf16, DType::f32).second;
  if (microkernel->b_format == microkernel->accumulator_type) {
    EXPECT_THAT(kernel_for(DType::bf16), testing::StartsWith("streamed"));
  }
}

/// Empty if the device has none.
std::string int8_kernel(const Device& device, const Problem& problem) {
  for (const auto& candidate : explain(device, problem).candidates) {
    if (candidate.kernel.starts_with("int8")) return candidate.kernel;
  }
  return {};
}

TEST(CpuInt8, IsChosenForAPrompt) {
  const Problem problem = Form{.b = DType::u4, .orders = "rcr", .numerics = {.math = Math::int8}}.tight(256, 1536, 576);
  if (int8_kernel(Device::cpu(), problem).empty()) GTEST_SKIP() << "this CPU has no such kernel";
  EXPECT_THAT(Plan(Device::cpu(), problem).kernel(), testing::StartsWith("int8"));
}

TEST(CpuInt8, TakesEveryEdgeOfItsBlocksAndPanels) {
  for (const Device& device : {Device::cpu(), stand_in_device()}) {
    for (const DType weights : {DType::u4, DType::s4, DType::u8, DType::s8}) {
      const Form form{.b = weights, .orders = "rcr", .numerics = {.math = Math::int8}};
      if (int8_kernel(device, form.padded(8, 8, 8)).empty()) continue;
      Conformance suite(device, form);
      for (const auto& [m, n, k] : {std::array{1, 1, 2}, {7, 131, 93}, {11, 17, 800}, {259, 9, 36}}) {
        suite.check({form.padded(m, n, k)}, "int8");
        suite.check({with_groups(form.padded(m, n, k), 96), 2.0, 1.0}, "int8");
      }
      suite.check({with_groups(form.padded(5, 33, 600), 128)}, "int8");
      EXPECT_EQ(suite.runs(), 18U);
      EXPECT_THAT(suite.faults(), testing::IsEmpty());
    }
  }
}

// Beside bytes, eight blocks share a scale and a sum if they are alike.
TEST(CpuInt8, KeepsSmallBlocksBesideLargeOnes) {
  constexpr std::int64_t k = 256;
  Problem problem = Form{.b = DType::u8, .orders = "rcr", .numerics = {.math = Math::int8}}.tight(7, 2, k);
  const std::string kernel = int8_kernel(Device::cpu(), problem);
  if (kernel.empty()) GTEST_SKIP() << "this CPU has no such kernel";
  std::vector<float> a(7 * k, 16383);
  std::fill_n(a.begin() + 3 * k, 32, 1e-3F);
  std::vector<std::uint8_t> b(2 * k, 255);
  std::fill(b.begin() + k + 32, b.end(), 0);
  std::vector<float> d(7 * 2);
  Plan(Device::cpu(), problem, {.kernel = kernel}).run({.a = a.data(), .b = b.data(), .d = d.data()});
  EXPECT_FLOAT_EQ(d[0], 16383.0F * 255 * k);
  EXPECT_FLOAT_EQ(d[3 * 2 + 1], 1e-3F * 255 * 32);
  EXPECT_FLOAT_EQ(d[4 * 2], d[0]);
}

TEST(CpuInt8, MakesNoNumberOfAnInfinityOrANan) {
  constexpr std::int64_t n = 3;
  constexpr std::int64_t k = 300;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  // Row 0 is finite. The others have one such element among ones or zeros, or nothing else.
  std::vector<float> a(6 * k, 1);
  a[k + 40] = std::nanf("");
  a[2 * k + 299] = -infinity;
  std::fill_n(a.begin() + 3 * k, 2 * k, 0.0F);
  a[3 * k] = infinity;
  a[4 * k + 255] = std::nanf("");
  std::fill_n(a.begin() + 5 * k, k, infinity);
  for (const Device& device : {Device::cpu(), stand_in_device()}) {
    for (const DType weights : {DType::u4, DType::s4, DType::u8, DType::s8}) {
      const Problem problem = Form{.b = weights, .orders = "rcr", .numerics = {.math = Math::int8}}.tight(6, n, k);
      const std::string kernel = int8_kernel(device, problem);
      if (kernel.empty()) continue;
      for (const std::uint8_t codes : {std::uint8_t{0}, std::uint8_t{0x11}}) {
        const std::vector<std::uint8_t> b(n * k, codes);
        std::vector<float> d(6 * n);
        Plan(device, problem, {.kernel = kernel}).run({.a = a.data(), .b = b.data(), .d = d.data()});
        for (std::size_t index = 0; index < d.size(); ++index)
          EXPECT_EQ(std::isfinite(d[index]), index < n) << name_of(weights) << " " << index;
      }
    }
  }
}

// Beside nibbles, a whole block is summed in 16 bits.
TEST(CpuInt8, LosesNothingAtTheEndsOfItsRange) {
  for (const auto& [code, zero_point] : {std::pair{15, 0}, {0, 15}}) {
    Problem problem = Form{.b = DType::u4, .orders = "rcr", .numerics = {.math = Math::int8}}.tight(64, 64, 64);
    problem.b_quantization.zero_point = Table::host_scalar();
    if (int8_kernel(Device::cpu(), problem).empty()) GTEST_SKIP() << "this CPU has no such kernel";
    const Plan plan(Device::cpu(), problem, {.kernel = int8_kernel(Device::cpu(), problem)});
    std::vector<float> a(64 * 64, -127);
    a[64] = std::nanf("");
    const std::vector<std::uint8_t> b(64 * 32, static_cast<std::uint8_t>(0x11 * code));
    std::vector<float> d(64 * 64);
    plan.run({.a = a.data(), .b = b.data(), .d = d.data(), .b_zero_point = zero_point});
    EXPECT_THAT(std::span(d).first(64), testing::Each(-127 * 64 * (code - zero_point)));
    EXPECT_THAT(std::span(d).subspan(64, 64), testing::Each(testing::IsNan()));
  }
}

TEST(CpuDots, KeepEveryBitOfTinyAndHugeRowsBesideNibbles) {
  constexpr std::int64_t k = 256;
  const std::vector<std::uint8_t> twos(8 * k / 2, 0x22);
  for (const float value : {0x1.234566p-120F, 0x1.234566p-99F, 0x1.234566p120F}) {
    std::vector<float> row(k);
    row[77] = value;
    std::vector<float> d(8);
    matmul(row_major(row.data(), 1, k), {twos.data(), k, 8, Layout::column_major(DType::u4, k)},
           row_major(d.data(), 1, 8));
    EXPECT_THAT(d, testing::Each(2 * value));
  }
}

TEST(CpuNibbles, WidenExactlyInEveryPlace) {
  constexpr std::int64_t k = 128;
  constexpr std::int64_t n = 256;  // Each code, in every step of a column, with each zero point.
  for (const DType type : {DType::u4, DType::s4}) {
    const int lowest = type == DType::s4 ? -8 : 0;
    std::vector<std::uint8_t> codes;
    std::vector<std::int8_t> zero_points;
    const auto code_at = [](std::int64_t step, std::int64_t column) { return static_cast<int>((step + column) % 16); };
    for (std::int64_t column = 0; column < n; ++column) {
      zero_points.push_back(static_cast<std::int8_t>(lowest + column / 16));
      for (std::int64_t step = 0; step < k; step += 2)
        codes.push_back(static_cast<std::uint8_t>(code_at(step, column) + 16 * code_at(step + 1, column)));
    }
    // A is the identity, taken so many rows at a time.
    std::vector<float> identity;
    std::vector<float> expected;
    for (std::int64_t step = 0; step < k; ++step) {
      for (std::int64_t other = 0; other < k; ++other) identity.push_back(other == step ? 1 : 0);
      for (std::int64_t column = 0; column < n; ++column) {
        const int value = (code_at(step, column) - lowest) % 16 + lowest;
        expected.push_back(static_cast<float>(value - zero_points[static_cast<std::size_t>(column)]));
      }
    }
    for (const std::int64_t m : {1, 4, 8, 16, 32}) {
      Problem problem = Form{.b = type, .orders = "rcr"}.tight(m, n, k);
      problem.b_quantization.zero_point = Table::per_column(DType::s8, n);
      const Plan plan(Device::cpu(), problem);
      std::vector<float> d(k * n, 99);
      for (std::int64_t row = 0; row < k; row += m) {
        plan.run({.a = identity.data() + row * k,
                  .b = codes.data(),
                  .d = d.data() + row * n,
                  .b_zero_point = zero_points.data()});
      }
      EXPECT_EQ(d, expected) << "with " << m << " rows";
    }
  }
}

/// Weights of each type that a tile widens, contiguous along k, with each kind of table.
std::vector<Problem> widened_products(std::int64_t m, std::int64_t n, std::int64_t k) {
  std::vector<Problem> problems;
  for (const DType type : {DType::f16, DType::bf16, DType::u4, DType::s4, DType::u8, DType::s8}) {
    Problem problem = Form{.b = type, .orders = "rcr"}.tight(m, n, k);
    problems.push_back(problem);
    if (bits_of(type) == 16) continue;
    for (const std::int64_t group : {32, 48, 96}) problems.push_back(with_groups(problem, group));
    Table by_lines = Table::per_block(DType::f16, k, n, 128, 1);
    by_lines.layout = Layout::column_major(DType::f16, by_lines.rows);
    problem.b_quantization = {by_lines, Table::host_scalar()};
    problems.push_back(problem);
    problem.b_quantization = {Table::per_block(DType::bf16, k, n, 64, 1), Table::per_column(DType::s32, n)};
    problems.push_back(problem);
  }
  return problems;
}

TEST(CpuWidening, TakesPartPanelsAndGroupsThatCrossSlices) {
  Conformance suite(Device::cpu(), Form{});
  for (const auto& [m, n, k] : {std::array{16, 18, 32}, {11, 29, 416}, {8, 12, 4096}, {3, 7, 4128}, {9, 13, 530}}) {
    for (const Problem& problem : widened_products(m, n, k)) {
      const std::size_t runs = suite.runs();
      suite.check({problem, 2.0, static_cast<double>(m % 2), {.processors = 2}}, "swapped");
      EXPECT_GT(suite.runs(), runs) << describe(detail::normalise(problem, 1));
    }
  }
  EXPECT_THAT(suite.faults(), testing::IsEmpty());
}

TEST(CpuWidening, ReadsNothingPastTheWeightsOrTheirTables) {
  for (const Problem& problem : widened_products(16, 24, 384)) {
    oracle::DeviceFixture fixture(Device::cpu(), oracle::Inputs(problem));
    for (const Plan& plan : oracle::plan_each(Device::cpu(), problem, explain(Device::cpu(), problem).candidates, {})) {
      EXPECT_EQ(fixture.check(plan).fault, "");
      for (const auto side : {FencedOperands::Side::before, FencedOperands::Side::after})
        FencedOperands(fixture, side).run(plan);
    }
  }
}

TEST(CpuWidening, GivesTheBitsOfWideningFirst) {
  constexpr std::int64_t n = 48;
  for (Problem problem : widened_products(40, n, 1120)) {
    problem.numerics.reproducibility = Reproducibility::invariant;
    oracle::DeviceFixture fixture(Device::cpu(), oracle::Inputs(problem));
    std::set<std::vector<float>> first_rows;
    for (const std::int64_t m : {40, 16, 5}) {
      problem.m = m;
      for (const Plan& plan :
           oracle::plan_each(Device::cpu(), problem, explain(Device::cpu(), problem).candidates, {})) {
        plan.run(fixture.operands());
        const auto* const row = reinterpret_cast<const float*>(detail::address(fixture.operands().d));
        first_rows.emplace(row, row + n);
      }
    }
    EXPECT_EQ(first_rows.size(), 1U) << describe(detail::normalise(problem, 1));
  }
}

}  // namespace
}  // namespace gemmsmith::test
