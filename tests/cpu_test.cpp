// The CPU back end's threads, memory and instruction sets.
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include "oracle/rig.hpp"
#include "tests/support/conformance.hpp"
#include "tests/support/fixtures.hpp"

namespace gemmsmith::test {
namespace {

std::string threaded_fault() {
  const Problem problem = Form{}.tight(300, 300, 300);
  return oracle::Rig(Device::cpu(), oracle::Inputs(problem))
      .check(Plan(Device::cpu(), problem, {.limits = {.processors = 3}}))
      .fault;
}

std::int64_t process_status(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::int64_t value = 0; word == field && status >> value) return value;
  }
  throw std::runtime_error("no " + field);
}

/// Whether `check` holds in a child process, which starts with one thread.
bool holds_after_fork(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(CpuThreads, SurviveFork) {
  ASSERT_EQ(threaded_fault(), "");
  EXPECT_TRUE(holds_after_fork([] { return threaded_fault().empty(); }));
  EXPECT_EQ(threaded_fault(), "");
}

TEST(CpuThreads, StartOnFirstNeed) {
  EXPECT_TRUE(holds_after_fork([] {
    const Problem tiny = Form{}.tight(8, 8, 8);
    const bool is_right = oracle::Rig(Device::cpu(), oracle::Inputs(tiny)).check(Plan(Device::cpu(), tiny)).is_right();
    const std::int64_t before = process_status("Threads:");
    return is_right && before == 1 && threaded_fault().empty() && process_status("Threads:") > 1;
  }));
}

TEST(CpuThreads, ServeManyCallersAtOnce) {
  std::vector<std::future<std::string>> callers(12);
  for (auto& caller : callers) caller = std::async(std::launch::async, threaded_fault);
  for (auto& caller : callers) EXPECT_EQ(caller.get(), "");
}

TEST(CpuBlocking, CrossesEveryBlock) {
  for (const Form& form : {Form{}, Form{.a = DType::f64, .orders = "ccr"}, Form{.a = DType::bf16}}) {
    Conformance suite(Device::cpu(), form);
    suite.check({form.tight(5003, 19, 530), 2.0, -1.0});
    suite.check({form.tight(13, 3001, 530), 2.0, -1.0});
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
  EXPECT_THAT(Plan(Device::cpu(), Form{}.tight(99, 99, 99)).kernel(), testing::StartsWith("portable"));
  set_isa("");
  EXPECT_THAT(refusal_of([] { set_isa("mmx"); }), testing::HasSubstr("portable"));
}

}  // namespace
}  // namespace gemmsmith::test
