// Streams, events, graphs and contexts.
#include <regex>
#include <set>
#include <thread>

#include "cuda/runtime/counter_pool.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"
#include "tests/harness/tuning.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail::cuda;
using oracle::DeviceFixture;
using oracle::Inputs;
using Owned = std::shared_ptr<void>;

constexpr Form linear{.a = DType::bf16, .d = DType::f32, .orders = "rcr"};

Owned new_stream() {
  Handle stream = nullptr;
  driver().create_stream(&stream, non_blocking_stream);
  return {stream, [](Handle handle) { driver().destroy_stream.attempt(handle); }};
}

Owned capture(const std::function<void(Handle)>& work) {
  const CurrentContext current(primary_context(0));
  const Owned stream = new_stream();
  Handle graph = nullptr;
  Handle instance = nullptr;
  driver().begin_capture(stream.get(), CaptureMode::global);
  work(stream.get());
  driver().end_capture(stream.get(), &graph);
  driver().instantiate_graph(&instance, graph, 0);
  driver().destroy_graph(graph);
  return {instance, [](Handle handle) { driver().destroy_instance.attempt(handle); }};
}

/// The names of its families, and a plus if it has a workspace.
std::string chain_of(const Explanation::Candidate& candidate) {
  return std::regex_replace(candidate.kernel, std::regex("-[^/]*"), "") + (candidate.workspace_bytes == 0 ? "" : "+");
}

class CudaStreams : public OnCuda {
 protected:
  void SetUp() override {
    OnCuda::SetUp();
    if (!IsSkipped()) current_.emplace(primary_context(0));
  }

  /// On Hopper, one whose parts of k meet under counters.
  Plan plan_with_counters() {
    for (const auto& candidate : explain(device(), deep).candidates) {
      if (chain_of(candidate) == "hopper+") return {device(), deep, {.kernel = candidate.kernel}};
    }
    return {device(), deep};
  }

  /// So deep and narrow that the planner splits k.
  const Problem deep = linear.padded(16, 128, 16000);

 private:
  std::optional<CurrentContext> current_;
};

TEST_F(CudaStreams, TwoStreamsShareOnePlan) {
  const Plan plan = plan_with_counters();
  std::array fixtures{DeviceFixture(device(), Inputs(deep, 1.0, 0.0, oracle::Data::random, 1)),
                      DeviceFixture(device(), Inputs(deep, 1.0, 0.0, oracle::Data::random, 2))};
  const std::array streams{new_stream(), new_stream()};
  for (DeviceFixture& fixture : fixtures) fixture.reserve_workspace(plan.workspace_bytes());
  for (std::size_t run = 0; run < 1000; ++run) plan.run(fixtures[run % 2].operands(), streams[run % 2].get());
  for (const Owned& stream : streams) device().synchronize(stream.get());
  for (const DeviceFixture& fixture : fixtures) EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
}

TEST_F(CudaStreams, AGraphOutlivesTheThreadAndPlanThatMadeIt) {
  DeviceFixture fixture(device(), Inputs(deep));
  fixture.reserve_workspace(explain(device(), deep).candidates.front().workspace_bytes);
  Owned graph;
  std::thread([&] {
    graph = capture([&](Handle stream) { Plan(device(), deep).run(fixture.operands(), stream); });
  }).join();
  const Problem larger = linear.padded(64, 256, 16384);
  EXPECT_EQ(DeviceFixture(device(), Inputs(larger)).check(Plan(device(), larger)).fault, "");
  for (int replay = 0; replay < 3; ++replay) {
    fixture.restore_d();
    driver().launch_graph(graph.get(), nullptr);
    EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
  }
}

TEST_F(CudaStreams, EveryChainOfFamiliesCanBeCaptured) {
  std::set<std::string> seen;
  for (const Problem& problem : {linear.padded(40, 72, 2048), linear.tight(40, 71, 2049),
                                 Form{.numerics = {.math = Math::split}}.padded(40, 72, 2048)}) {
    DeviceFixture fixture(device(), Inputs(problem));
    for (const auto& candidate : explain(device(), problem).candidates) {
      if (!seen.insert(chain_of(candidate)).second) continue;
      const Plan plan(device(), problem, {.kernel = candidate.kernel});
      fixture.reserve_workspace(plan.workspace_bytes());
      const Owned graph = capture([&](Handle stream) { plan.run(fixture.operands(), stream); });
      for (int replay = 0; replay < 2; ++replay) {
        fixture.restore_d();
        driver().launch_graph(graph.get(), nullptr);
        EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "") << candidate.kernel;
      }
    }
  }
  EXPECT_THAT(seen, testing::IsSupersetOf({"general", "fma+", "mma", "parallel/fma+", "repack/swap/mma+"}));
}

TEST_F(CudaStreams, OneCallMatmulCanBeCaptured) {
  const DeviceFixture fixture(device(), Inputs(deep));
  const Operands operands = fixture.operands();
  const Owned graph = capture([&](Handle stream) {
    matmul({operands.a, deep.m, deep.k, deep.a}, {operands.b, deep.k, deep.n, deep.b},
           {operands.d, deep.m, deep.n, deep.d}, {.device = device(), .stream = stream});
  });
  driver().launch_graph(graph.get(), nullptr);
  EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
}

TEST_F(CudaStreams, NothingIsTunedDuringCapture) {
  const TuningScope scope;
  set_online_tuning(true);
  const DeviceFixture fixture(device(), Inputs(deep));
  const Owned graph = capture([&](Handle stream) { matmul(device(), deep, fixture.operands(), stream); });
  EXPECT_TRUE(TuningScope::entries_of(scope.file()).empty());
  driver().launch_graph(graph.get(), nullptr);
  EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
  matmul(device(), deep, fixture.operands());
  EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
  EXPECT_EQ(TuningScope::entries_of(scope.file()).size(), 1U);
}

TEST_F(CudaStreams, TuningLeavesTheCaptureOfAnotherStreamIntact) {
  const TuningScope scope;
  DeviceFixture fixture(device(), Inputs(deep));
  fixture.reserve_workspace(std::size_t{64} << 20U);
  const Owned graph = capture([&](Handle stream) { tuned(device(), deep).run(fixture.operands(), stream); });
  driver().launch_graph(graph.get(), nullptr);
  EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
}

TEST_F(CudaStreams, LaunchesBeyondThePoolOfCountersStillWork) {
  const Plan plan = plan_with_counters();
  DeviceFixture fixture(device(), Inputs(deep));
  fixture.reserve_workspace(plan.workspace_bytes());
  std::vector<Owned> hoard(CounterPool::slice_count);
  for (Owned& graph : hoard) graph = capture([&](Handle stream) { plan.run(fixture.operands(), stream); });
  driver().launch_graph(capture([&](Handle stream) { plan.run(fixture.operands(), stream); }).get(), nullptr);
  EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
}

TEST_F(CudaStreams, EachRunSeesTheResultOfTheOneBefore) {
  // Launches overlap, and events hand the chain from one stream to the other.
  const Problem problem = linear.padded(512, 16, 640);
  constexpr int runs = 200;
  DeviceFixture fixture(device(), Inputs(problem, runs, 1.0, oracle::Data::small_integers));
  const std::array streams{new_stream(), new_stream()};
  Handle event = nullptr;
  driver().create_event(&event, 0);
  std::set<std::string> seen;
  for (const auto& candidate : explain(device(), problem).candidates) {
    if (candidate.tuning_only || !seen.insert(chain_of(candidate)).second) continue;
    const Plan plan(device(), problem, {.kernel = candidate.kernel});
    fixture.reserve_workspace(plan.workspace_bytes());
    fixture.restore_d();
    Operands operands = fixture.operands();
    operands.alpha = 1;
    for (std::size_t run = 0; run < runs; ++run) {
      Stream stream(streams[run / 10 % 2].get());
      if (run % 10 == 0) stream.wait_for = {&event, 1};
      if (run % 10 == 9) stream.completion = &event;
      plan.run(operands, stream);
    }
    driver().synchronize_event(event);
    EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "") << candidate.kernel;
  }
  driver().destroy_event(event);
  EXPECT_THAT(seen, testing::IsSupersetOf({"direct", "mma", "mma+"}));
}

TEST_F(CudaStreams, CallsLeaveTheCurrentContextAlone) {
  Handle after = this;
  std::thread([&] {
    EXPECT_EQ(DeviceFixture(device(), Inputs(deep)).check(Plan(device(), deep)).fault, "");
    driver().current_context(&after);
  }).join();
  EXPECT_EQ(after, nullptr);
}

}  // namespace
}  // namespace gemmsmith::test
