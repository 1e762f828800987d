// The CPU back end's threads, memory and instruction sets.
#include <atomic>
#include <cfenv>
#include <ctime>
#include <fstream>
#include <future>
#include <thread>

#include "cpu/runtime/thread_count.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

std::string threaded_fault() {
  const Problem problem = Form{}.tight(300, 300, 300);
  return oracle::DeviceFixture(Device::cpu(), oracle::Inputs(problem))
      .check(Plan(Device::cpu(), problem, {.limits = {.processors = 3}}))
      .fault;
}

TEST(CpuThreads, SurviveFork) {
  ASSERT_EQ(threaded_fault(), "");
  EXPECT_TRUE(holds_after_fork([] { return threaded_fault().empty(); }));
  EXPECT_EQ(threaded_fault(), "");
}

TEST(CpuThreads, StartOnFirstNeed) {
  EXPECT_TRUE(holds_after_fork([] {
    const Problem tiny = Form{}.tight(8, 8, 8);
    const bool is_right =
        oracle::DeviceFixture(Device::cpu(), oracle::Inputs(tiny)).check(Plan(Device::cpu(), tiny)).is_right();
    const std::int64_t before = process_status("Threads:");
    return is_right && before == 1 && threaded_fault().empty() && process_status("Threads:") > 1;
  }));
}

TEST(CpuThreads, ServeManyCallersAtOnce) {
  std::vector<std::future<std::string>> callers(12);
  for (auto& caller : callers) caller = std::async(std::launch::async, threaded_fault);
  for (auto& caller : callers) EXPECT_EQ(caller.get(), "");
}

TEST(CpuThreads, StopSpinningWhenIdle) {
  ASSERT_EQ(threaded_fault(), "");
  const auto running = [] {
    return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), [](const auto& thread) {
      std::string word;
      std::ifstream(thread.path() / "stat") >> word >> word >> word;
      return word == "R";
    });
  };
  for (int attempt = 0; attempt < 3000 && running() > 1; ++attempt)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(running(), 1);
}

TEST(CpuThreads, CanBeTheCallers) {
  EXPECT_TRUE(holds_after_fork([] {
    int lent = 0;
    cpu::set_executor([&](int count, const std::function<void(int)>& work) {
      std::vector<std::jthread> threads;
      for (; lent < count; ++lent) threads.emplace_back(work, lent);
    });
    const bool is_right = threaded_fault().empty();
    const auto is_ours = [](const auto& thread) {
      std::string name;
      std::ifstream(thread.path() / "comm") >> name;
      return name == "gemmsmith";
    };
    return is_right && lent == 3 &&
           std::ranges::none_of(std::filesystem::directory_iterator("/proc/self/task"), is_ours);
  }));
}

TEST(CpuThreads, RoundAsTheirCallerDoes) {
  const Problem problem = Form{}.tight(300, 300, 300);
  oracle::DeviceFixture fixture(Device::cpu(), oracle::Inputs(problem));
  const Plan plan(Device::cpu(), problem, {.limits = {.processors = 3}});
  const auto product = [&](int rounding) {
    const Operands operands = fixture.operands();
    std::fesetround(rounding);
    plan.run(operands);
    std::fesetround(FE_TONEAREST);
    const auto* const d = reinterpret_cast<const float*>(static_cast<std::byte*>(operands.d.base) + operands.d.offset);
    return std::vector(d, d + 300 * 300);
  };
  const std::vector<float> nearest = product(FE_TONEAREST);
  cpu::set_executor([](int /*count*/, const auto& /*work*/) {});  // It leaves all to the caller.
  const std::vector<float> upward = product(FE_UPWARD);
  EXPECT_NE(upward, nearest);
  cpu::set_executor([](int /*count*/, const auto& work) {
    std::jthread([&] {
      std::fesetround(FE_DOWNWARD);
      work(0);
      EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
    }).join();
  });
  EXPECT_TRUE(product(FE_UPWARD) == upward);
  cpu::set_executor({});
  for (int run = 0; run < 20; ++run) EXPECT_TRUE(product(FE_UPWARD) == upward);
}

TEST(CpuThreads, DoNotInheritTheCoreThatTheirFirstCallerIsBoundTo) {
  if (detail::cpu::available_processors() == 1) GTEST_SKIP() << "there is only one";
  EXPECT_TRUE(holds_after_fork([] {
    const auto processors_of = [](pid_t thread) {
      cpu_set_t set{};
      return sched_getaffinity(thread, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 0;
    };
    std::jthread([] {
      cpu_set_t one{};
      CPU_SET(sched_getcpu(), &one);
      sched_setaffinity(0, sizeof one, &one);
      threaded_fault();
    }).join();
    const auto is_free = [&](const auto& thread) { return processors_of(std::stoi(thread.path().filename())) > 1; };
    for (int attempt = 0; attempt < 3000; ++attempt, std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      if (std::ranges::all_of(std::filesystem::directory_iterator("/proc/self/task"), is_free))
        return process_status("Threads:") > 1;
    }
    return false;
  }));
}

TEST(CpuInvariance, BitsDependOnNeitherThreadsNorM) {
  for (const Form& form : {Form{.orders = "rcr"}, Form{}, Form{.a = DType::bf16, .d = DType::f32, .orders = "rcr"}}) {
    for (const auto& [n, k] : {std::pair{8, 100000}, std::pair{200, 200}, std::pair{100, 4096}}) {
      Problem problem = form.tight(k > 5000 ? 8 : 150, n, k);
      problem.numerics.reproducibility = Reproducibility::invariant;
      oracle::DeviceFixture fixture(Device::cpu(), oracle::Inputs(problem));
      std::set<std::vector<float>> first_rows;
      for (const std::int64_t m : {problem.m, std::int64_t{7}, std::int64_t{1}}) {
        problem.m = m;
        for (const int threads : {1, 3, 8}) {
          for (const Plan& plan : oracle::plan_each(Device::cpu(), problem,
                                                    explain(Device::cpu(), problem, {.processors = threads}).candidates,
                                                    {.processors = threads})) {
            fixture.reserve_workspace(plan.workspace_bytes());
            plan.run(fixture.operands());
            const auto* const row = reinterpret_cast<const float*>(static_cast<std::byte*>(fixture.operands().d.base) +
                                                                   fixture.operands().d.offset);
            first_rows.emplace(row, row + n);
          }
        }
      }
      EXPECT_EQ(first_rows.size(), 1U) << form.name() << " " << k;
    }
  }
}

TEST(CpuBlocking, CrossesEveryBlock) {
  for (const Form& form : {Form{}, Form{.a = DType::f64, .orders = "ccr"}, Form{.a = DType::bf16}}) {
    Conformance suite(Device::cpu(), form);
    suite.check({form.tight(5003, 19, 530), 2.0, -1.0});
    suite.check({form.tight(13, 3001, 530), 2.0, -1.0});
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuBlocking, TakesDeepAndWideSkinnyProducts) {
  for (const Form& form :
       {Form{.orders = "rcr"}, Form{.a = DType::f64}, Form{.a = DType::f16, .orders = "ccr"},
        Form{.a = DType::c128, .orders = "crr"}, Form{.a = DType::u8, .d = DType::s32, .orders = "rcr"}}) {
    Conformance suite(Device::cpu(), form);
    suite.check({form.tight(2, 270, 17001), 2.0, -1.0, {.processors = 3}});
    suite.check({form.tight(110, 7, 4500), 2.0, -1.0, {.processors = 3}});
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuScratch, DoesNotGrowWithTheProblem) {
  EXPECT_TRUE(holds_after_fork([] {
    // A packed copy of either operand would take 128 MiB.
    constexpr std::int64_t side = 32768;
    constexpr std::int64_t depth = 1024;
    const std::vector<float> ones(side * depth, 1);
    std::vector<float> d(side * 64, -1);
    const std::int64_t before = process_status("VmRSS:");
    const MatmulOptions two_threads{.limits = {.processors = 2}};
    matmul(row_major(ones.data(), side, depth), row_major(ones.data(), depth, 64), row_major(d.data(), side, 64),
           two_threads);
    matmul(row_major(ones.data(), 64, depth), row_major(ones.data(), depth, side), row_major(d.data(), 64, side),
           two_threads);
    return d.back() == depth && process_status("VmHWM:") - before < std::int64_t{32 + 2 * 4} * 1024;
  }));
}

TEST(CpuIsa, CanBeCapped) {
  set_isa("portable");
  EXPECT_THAT(Plan(Device::cpu(), Form{}.tight(99, 99, 99)).kernel(), testing::HasSubstr("portable"));
  set_isa("");
  EXPECT_THAT(refusal_of([] { set_isa("mmx"); }), testing::HasSubstr("portable"));
}

}  // namespace
}  // namespace gemmsmith::test
