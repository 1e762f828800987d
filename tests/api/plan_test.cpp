// What plans and the planner promise.
#include <algorithm>

#include "oracle/device_fixture.hpp"
#include "plan/plan_cache.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"
#include "tests/harness/planted_backend.hpp"

namespace gemmsmith::test {
namespace {

using oracle::DeviceFixture;
using oracle::Inputs;
using testing::HasSubstr;

class Plans : public OnEachDevice {
 protected:
  /// One that the device has fast kernels for.
  [[nodiscard]] Form form() const { return {.a = is_cpu() ? DType::f32 : DType::bf16, .orders = "rcr"}; }
};
RUN_ON_EACH_DEVICE(Plans);

TEST_P(Plans, TakeASmallerMAndNewBatchStrides) {
  const Plan plan(device(), form().padded(300, 136, 2000, {2}));
  for (const std::int64_t m : {0, 1, 65, 299}) {
    const Problem smaller = form().padded(m, 136, 2000, {2});
    DeviceFixture fixture(device(), Inputs(smaller, 2.0, 1.0));
    fixture.reserve_workspace(plan.workspace_bytes());
    Operands operands = fixture.operands();
    operands.m = m;
    operands.a_batch_strides = smaller.a.batch_strides;
    operands.d_batch_strides = smaller.d.batch_strides;
    plan.run(operands);
    EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "") << m;
  }
}

TEST_P(Plans, GiveTheSameBitsOnEveryRun) {
  const Problem problem = form().padded(40, 72, 20000);
  const Plan plan(device(), problem);
  DeviceFixture fixture(device(), Inputs(problem));
  ASSERT_EQ(fixture.check(plan).fault, "");
  const oracle::HostOperand first = fixture.read_d();
  for (int run = 0; run < 20; ++run) {
    plan.run(fixture.operands());
    ASSERT_EQ(fixture.read_d().relative_distance(first), 0);
  }
}

TEST_P(Plans, UnderInvarianceARowDependsOnNeitherMNorProcessorsNorKernel) {
  Form invariant = form();
  invariant.d = DType::f32;
  invariant.numerics.reproducibility = Reproducibility::invariant;
  const Inputs one_row(invariant.padded(1, 72, 4096));
  std::vector<oracle::Value> expected;
  for (const std::int64_t m : {1, 17, 512}) {
    Inputs inputs(invariant.padded(m, 72, 4096));
    inputs.b = one_row.b;
    for (std::int64_t step = 0; step < 4096; ++step) inputs.a.set({0, m - 1, step}, one_row.a.at({0, 0, step}));
    DeviceFixture fixture(device(), inputs);
    for (const int processors : {1, 3, 8, 0}) {
      const Limits limits{.processors = processors};
      auto candidates = explain(device(), inputs.problem, limits).candidates;
      candidates.resize(std::min<std::size_t>(candidates.size(), 4));
      for (const Plan& plan : oracle::plan_each(device(), inputs.problem, candidates, limits)) {
        ASSERT_EQ(fixture.check(plan).fault, "");
        const oracle::HostOperand d = fixture.read_d();
        std::vector<oracle::Value> row(72);
        for (std::int64_t column = 0; column < 72; ++column)
          row[static_cast<std::size_t>(column)] = d.at({0, m - 1, column});
        if (expected.empty()) expected = row;
        ASSERT_EQ(row, expected) << plan.kernel() << " at m = " << m;
      }
    }
  }
}

TEST_P(Plans, StrictMathKeepsEveryBitOfTheInputs) {
  for (const Math math : {Math::tf32, Math::strict}) {
    Inputs inputs(Form{.orders = "rcr", .numerics = {.math = math}}.padded(128, 128, 128));
    for (std::int64_t index = 0; index < inputs.problem.k * inputs.problem.n; ++index) {
      inputs.b.set({0, index / 128, index % 128}, index / 128 == index % 128 ? 1 : 0);
    }
    DeviceFixture fixture(device(), inputs);
    const oracle::Verdict verdict = fixture.check(Plan(device(), inputs.problem));
    EXPECT_EQ(verdict.fault, "");
    EXPECT_TRUE(math != Math::strict || verdict.error == 0);
  }
}

TEST_P(Plans, MatmulFindsTheAlignmentAndItsOwnWorkspace) {
  for (const int alignment : {16, 4}) {
    Problem problem = form().padded(20, 72, 9000);
    problem.a.alignment = problem.d.alignment = alignment;
    const DeviceFixture fixture(device(), Inputs(problem, 2.0, -1.0));
    const Operands operands = fixture.operands();
    matmul({operands.a, 20, 9000, problem.a}, {operands.b, 9000, 72, problem.b}, {operands.d, 20, 72, problem.d},
           {.alpha = 2.0, .beta = -1.0, .device = device()});
    EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
  }
}

TEST_P(Plans, ExplainRanksTheChoiceFirstAndSaysWhyOthersReject) {
  const Problem problem = form().padded(512, 512, 512);
  EXPECT_EQ(explain(device(), problem).candidates.front().kernel, Plan(device(), problem).kernel());
  const Explanation mixed = explain(device(), Form{.a = DType::c64, .b = DType::c128}.padded(8, 8, 8));
  ASSERT_FALSE(mixed.rejections.empty());
  for (const auto& rejection : mixed.rejections) EXPECT_NE(rejection.reason, "") << rejection.family;
}

TEST(Planner, FallsThroughWhenAKernelFailsToBuild) {
  const Device device =
      plant({{.name = "fast", .seconds = 1, .on_build = [] { throw Error(Status::device_error, "no luck"); }},
             {.name = "slow", .seconds = 2}});
  std::string log;
  set_log_sink([&](int /*level*/, std::string_view line) { log += line; });
  EXPECT_EQ(Plan(device, Form{}.tight(2, 2, 2)).kernel(), "slow-8x8");
  set_log_sink({});
  EXPECT_THAT(log, HasSubstr("no luck"));
}

TEST(Planner, HonoursTheWorkspaceLimit) {
  const Device device = plant({{.name = "fast", .seconds = 1, .workspace_bytes = 64}, {.name = "slow", .seconds = 2}});
  EXPECT_EQ(Plan(device, Form{}.tight(2, 2, 2)).kernel(), "fast-8x8");
  EXPECT_EQ(Plan(device, Form{}.tight(2, 2, 2), {.limits = {.workspace_bytes = 63}}).kernel(), "slow-8x8");
}

TEST(Planner, KeepsRecentPlansInABoundedCache) {
  int builds = 0;
  const Device device = plant({{.name = "counted", .on_build = [&] { ++builds; }}});
  const auto is_built_anew = [&](std::int64_t m) {
    const int before = builds;
    const Plan plan(device, Form{}.tight(m, 2, 2));
    return builds != before;
  };
  EXPECT_TRUE(is_built_anew(1));
  EXPECT_TRUE(is_built_anew(2));
  for (std::int64_t m = 3; m < 8 * std::int64_t{detail::PlanCache::ways * detail::PlanCache::sets}; ++m) {
    ASSERT_TRUE(is_built_anew(m));
    ASSERT_FALSE(is_built_anew(1));
  }
  EXPECT_TRUE(is_built_anew(2));
}

TEST(Matmul, TakesItsWorkspaceFromTheCallersAllocator) {
  struct Arena {
    alignas(16) std::array<std::byte, 64> bytes{};
    std::string events;
  } arena;
  const Allocator allocator{.allocate = [](void* context, std::size_t bytes, void* /*stream*/) -> void* {
                              static_cast<Arena*>(context)->events += "take " + std::to_string(bytes);
                              return static_cast<Arena*>(context)->bytes.data();
                            },
                            .release = [](void* context, void* /*memory*/,
                                          void* /*stream*/) { static_cast<Arena*>(context)->events += ", give back"; },
                            .context = &arena};
  const float two = 2;
  float d = 0;
  matmul(row_major(&two, 1, 1), row_major(&two, 1, 1), row_major(&d, 1, 1),
         {.device = plant({{.name = "needy", .workspace_bytes = 64}}), .allocator = allocator});
  EXPECT_EQ(d, 4);
  EXPECT_EQ(arena.events, "take 64, give back");
}

}  // namespace
}  // namespace gemmsmith::test
