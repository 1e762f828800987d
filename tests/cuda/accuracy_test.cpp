// What f32 in bf16 pieces, and long sums, promise beyond a result within tolerance.
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "oracle/device_fixture.hpp"
#include "tests/harness/forms.hpp"
#include "tests/harness/stated_results.hpp"

namespace gemmsmith::test {
namespace {

using oracle::DeviceFixture;
using oracle::HostOperand;
using oracle::Inputs;

bool uses_pieces(const std::string& kernel) {
  return kernel.starts_with("split/") || kernel.find("-pieces") != std::string::npos;
}

std::string family_of(const std::string& kernel) {
  return kernel.find("mma") != std::string::npos      ? "mma"
         : kernel.find("split/") != std::string::npos ? "split"
                                                      : "hopper";
}

class CudaAccuracy : public OnCuda {
 protected:
  /// The first few untuned candidates with pieces of each family.
  std::vector<Plan> plans_with_pieces(const Problem& problem) {
    auto candidates = explain(device(), problem).candidates;
    std::map<std::string, int> taken;
    std::erase_if(candidates, [&](const auto& one) {
      return one.tuning_only || !uses_pieces(one.kernel) || ++taken[family_of(one.kernel)] > 3;
    });
    EXPECT_FALSE(candidates.empty());
    return oracle::plan_each(device(), problem, candidates);
  }

  static HostOperand result(DeviceFixture& fixture, const Plan& plan) {
    fixture.reserve_workspace(plan.workspace_bytes());
    fixture.restore_d();
    plan.run(fixture.operands());
    return fixture.read_d();
  }

  /// A times the identity must be A, bit for bit.
  void expect_identity_to_keep(DType type, const std::function<double(double)>& shape) {
    Inputs inputs(Form{.a = type}.padded(136, 96, 96));
    inputs.a.fill(shape, 1);
    fill(inputs.b, [](std::int64_t row, std::int64_t column) { return row == column ? 1 : 0; });
    DeviceFixture fixture(device(), inputs);
    for (const Plan& plan : plans_with_pieces(inputs.problem)) {
      const HostOperand d = result(fixture, plan);
      for (std::int64_t index = 0; index < 136 * 96; ++index) {
        const oracle::Place place{0, index / 96, index % 96};
        ASSERT_EQ(d.at(place), inputs.a.at(place)) << plan.kernel() << " at " << index;
      }
    }
  }
};

TEST_F(CudaAccuracy, PiecesHoldEveryBitOfEveryMagnitude) {
  for (const DType type : {DType::f32, DType::c64}) {
    for (const int exponent : {0, 127, -100, -115, -124, -135}) {
      SCOPED_TRACE(exponent);
      expect_identity_to_keep(type, [&](double draw) { return std::ldexp(draw, exponent); });
    }
    expect_identity_to_keep(type, [](double draw) { return std::copysign(std::numeric_limits<float>::max(), draw); });
  }
}

TEST_F(CudaAccuracy, PiecesTreatInfinityAndNanAsIeeeDoes) {
  const std::array values{HUGE_VAL, -HUGE_VAL, std::nan(""), 0.0, 1.0, -1.0009765625, 0x1p-140, 0.3};
  for (const Math math : {Math::strict, Math::split}) {
    Inputs inputs(Form{.numerics = {.math = math}}.tight(64, 64, 128));
    for (std::int64_t line = 0; line < 8; ++line) {
      inputs.a.set({0, line, 5}, values[static_cast<std::size_t>(line)]);
      inputs.b.set({0, 5, line}, values[static_cast<std::size_t>(line)]);
    }
    DeviceFixture fixture(device(), inputs);
    for (const Plan& plan : plans_with_pieces(inputs.problem))
      EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel();
  }
}

TEST_F(CudaAccuracy, ASumOfPiecesOverflowsToInfinity) {
  DeviceFixture fixture(device(), constants(Form{}.tight(64, 64, 512), 0x1.555p60, -0x1.555p60));
  for (const Plan& plan : plans_with_pieces(fixture.inputs().problem))
    EXPECT_EQ(result(fixture, plan).at({0, 63, 63}).real(), -HUGE_VAL) << plan.kernel();
}

TEST_F(CudaAccuracy, PiecesAreNoLessAccurateThanFusedMultiplyAdds) {
  for (const std::int64_t k : {128, 500, 8192}) {
    for (const bool is_positive : {false, true}) {
      Inputs inputs(Form{}.tight(96, 96, k));
      for (HostOperand* input : {&inputs.a, &inputs.b})
        input->fill([&](double draw) { return is_positive ? std::abs(draw) : draw; }, input == &inputs.a ? 1 : 2);
      DeviceFixture fixture(device(), inputs);
      const auto candidates = explain(device(), inputs.problem).candidates;
      const std::string general =
          std::ranges::find_if(candidates, [](const auto& one) { return one.kernel.starts_with("general"); })->kernel;
      const double plain = fixture.check(Plan(device(), inputs.problem, {.kernel = general})).error;
      for (const Plan& plan : plans_with_pieces(inputs.problem))
        EXPECT_LE(fixture.check(plan).error, plain)
            << plan.kernel() << " at k = " << k << ", positive: " << is_positive;
    }
  }
}

TEST_F(CudaAccuracy, IeeeNeverUsesPieces) {
  for (const DType type : {DType::f32, DType::c64}) {
    Problem problem = Form{.a = type}.tight(4096, 4096, 4096);
    EXPECT_PRED1(uses_pieces, explain(device(), problem).kernel);
    problem.numerics.math = Math::ieee;
    for (const auto& candidate : explain(device(), problem).candidates)
      EXPECT_FALSE(uses_pieces(candidate.kernel)) << candidate.kernel;
  }
}

// Each block of such a cluster adds up other rows.
TEST_F(CudaAccuracy, EqualRowsGetEqualBitsWhenAClusterSplitsK) {
  constexpr std::size_t size = 128;
  constexpr std::size_t k = 4096;
  const Problem problem = Form{.a = DType::bf16, .d = DType::f32, .orders = "rcr"}.tight(size, size, k);
  auto candidates = explain(device(), problem).candidates;
  std::erase_if(candidates, [](const auto& one) {
    return one.kernel.find("hopper-64x32") == std::string::npos ||
           one.kernel.find("residents2-clusterk4") == std::string::npos || one.workspace_bytes != 0;
  });
  if (candidates.empty()) GTEST_SKIP() << "it needs a Hopper GPU";

  // Numbers from 1/256 to 1, of either sign, whose sums are rounded at every step.
  std::vector<std::uint16_t> host(size * k);
  for (std::size_t index = 0; index < host.size(); ++index)
    host[index] = static_cast<std::uint16_t>(0x3B80 + index % k * 7919 % 1024 + (index % k % 3 == 0 ? 0x8000 : 0));
  Buffer input(device(), host.size() * sizeof(std::uint16_t));
  input.write(std::as_bytes(std::span(host)));
  std::vector<float> d(size * size);
  Buffer output(device(), d.size() * sizeof(float));
  for (const Plan& plan : oracle::plan_each(device(), problem, candidates)) {
    plan.run({.a = input.memory(), .b = input.memory(), .d = output.memory()});
    output.read(std::as_writable_bytes(std::span(d)));
    EXPECT_GT(d.front(), 1) << plan.kernel();
    EXPECT_THAT(d, testing::Each(d.front())) << plan.kernel();
  }
}

// The pieces of the whole of k would take 1.2 GB.
TEST_F(CudaAccuracy, LongOperandsAreCutIntoPiecesInPasses) {
  constexpr std::int64_t k = 200'000;
  Problem problem = Form{.orders = "rcr"}.tight(512, 512, k);
  auto candidates = explain(device(), problem).candidates;
  std::erase_if(candidates, [](const auto& one) { return !one.kernel.starts_with("split"); });
  if (candidates.empty()) GTEST_SKIP() << "it needs a Hopper GPU";
  const Plan plan = oracle::plan_each(device(), problem, std::span(candidates).first(1)).front();
  EXPECT_LE(plan.workspace_bytes(), std::size_t{544} << 20U);

  std::vector<float> host(512 * k);
  for (std::size_t index = 0; index < host.size(); ++index)
    host[index] = std::floor(static_cast<float>(index % k) / 50'000);
  Buffer input(device(), host.size() * sizeof(float));
  input.write(std::as_bytes(std::span(host)));
  std::vector<float> d(std::size_t{512} * 512, 5);
  Buffer output(device(), d.size() * sizeof(float));
  output.write(std::as_bytes(std::span(d)));
  const Buffer workspace(device(), plan.workspace_bytes());
  plan.run({.a = input.memory(),
            .b = input.memory(),
            .d = output.memory(),
            .alpha = 2.0,
            .beta = 3.0,
            .workspace = {workspace.memory(), workspace.bytes()}});
  output.read(std::as_writable_bytes(std::span(d)));
  EXPECT_THAT(d, testing::Each(2 * (1 + 4 + 9) * 50'000 + 15));
}

// One accumulator would lose 1e-4 of this sum, or on the tensor cores 1e-3.
TEST_F(CudaAccuracy, LongSumsKeepTheErrorOfShortOnes) {
  constexpr std::int64_t k = 300'000;
  for (const DType type : {DType::f32, DType::f16}) {
    for (const Reproducibility mode : {Reproducibility::deterministic, Reproducibility::invariant}) {
      const Inputs inputs =
          constants(Form{.a = type, .d = DType::f32, .numerics = {.reproducibility = mode}}.tight(24, 40, k), 0.7, 0.9);
      const double exact = k * inputs.a.at({0, 0, 0}).real() * inputs.b.at({0, 0, 0}).real();
      DeviceFixture fixture(device(), inputs);
      const Plan plan(device(), inputs.problem);
      EXPECT_NEAR(result(fixture, plan).at({0, 23, 39}).real() / exact, 1, 3e-5) << plan.kernel();
    }
  }
}

TEST_F(CudaAccuracy, TheCutOfALongSumIsTheSameForEveryM) {
  constexpr std::int64_t k = 40'008;
  for (const DType type : {DType::f32, DType::bf16}) {
    const Form form{.a = type, .d = DType::f32, .numerics = {.reproducibility = Reproducibility::invariant}};
    const Inputs first(form.tight(1, 24, k));
    std::set<std::vector<double>> rows;
    for (const std::int64_t m : {1, 150}) {
      Inputs inputs(form.tight(m, 24, k));
      inputs.b = first.b;
      for (std::int64_t index = 0; index < k; ++index) inputs.a.set({0, m - 1, index}, first.a.at({0, 0, index}));
      DeviceFixture fixture(device(), inputs);
      ASSERT_EQ(fixture.check(Plan(device(), inputs.problem)).fault, "");
      const HostOperand d = fixture.read_d();
      std::vector<double> row(24);
      for (std::size_t column = 0; column < row.size(); ++column)
        row[column] = d.at({0, m - 1, static_cast<std::int64_t>(column)}).real();
      rows.insert(row);
    }
    EXPECT_EQ(rows.size(), 1U) << form.name();
  }
}

}  // namespace
}  // namespace gemmsmith::test
