// When memory, threads or disk run out, a call gives the right result or a clear error.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>
#include <utility>

#include "jit/disk_cache.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/tuning.hpp"

namespace {

/// When this counts down to zero, an allocation of this thread fails.
thread_local int allocations_left = -1;

}  // namespace

void* operator new(std::size_t bytes) {
  const bool fails = allocations_left == 0;
  if (allocations_left >= 0) --allocations_left;
  void* const memory = fails ? nullptr : std::malloc(std::max<std::size_t>(bytes, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes + 1); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace gemmsmith::test {
namespace {

using testing::HasSubstr;

/// Fails each allocation of a call in turn. Returns how many it has.
int fail_each_allocation(const Problem& problem, const PlanOptions& options, const std::function<void()>& forget) {
  oracle::DeviceFixture fixture(Device::cpu(), oracle::Inputs(problem, 1.0, 1.0));
  const Operands operands = fixture.operands();
  for (int allowed = 0;; ++allowed) {
    forget();
    fixture.restore_d();
    bool is_refused = false;
    allocations_left = allowed;
    try {
      matmul(Device::cpu(), problem, operands, {}, options);
    } catch (const std::bad_alloc&) {
      is_refused = true;
    }
    const bool has_failed = std::exchange(allocations_left, -1) < 0;
    if (is_refused) {
      EXPECT_EQ(fixture.read_d().relative_distance(fixture.inputs().d), 0) << allowed;
    } else {
      EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "") << allowed;
    }
    if (!has_failed) return allowed;
  }
}

TEST(Shortage, OfAnyOneAllocationLeavesDUntouchedOrRight) {
  const TuningScope scope;
  set_tuning_options({.milliseconds = 1, .samples = 1, .warmup_milliseconds = 0, .rotating_mebibytes = 0});
  const auto forget_plans_and_results = [&] {
    std::filesystem::remove(scope.file());
    set_tuning_file(scope.file());
  };
  Problem fused = Form{}.tight(5, 6, 5000);
  fused.epilogue = {.bias = Table::per_column(DType::f32, 6), .post_ops = {{Op::relu}}};
  EXPECT_GT(fail_each_allocation(fused, {.limits = {.processors = 2}}, forget_plans_and_results), 5);
  EXPECT_GT(fail_each_allocation(Form{}.tight(3, 4, 5), {.limits = {.processors = 1}, .tune = true},
                                 forget_plans_and_results),
            30);
}

void limit(int resource, rlim_t most) {
  rlimit limits{};
  getrlimit(resource, &limits);
  limits.rlim_cur = std::min(most, limits.rlim_max);
  setrlimit(resource, &limits);
}

TEST(Shortage, OfAddressSpaceIsAnErrorAndThenOfThreadsIsNone) {
  EXPECT_TRUE(holds_after_fork([] {
    const Problem problem = Form{.orders = "rcr"}.tight(200, 200, 200);
    oracle::DeviceFixture fixture(Device::cpu(), oracle::Inputs(problem));
    const Plan plan(Device::cpu(), problem, {.limits = {.processors = 4}});
    const Operands operands = fixture.operands();
    bool holds = false;
    // A new thread has no scratch yet.
    std::jthread([&] {
      limit(RLIMIT_AS, static_cast<rlim_t>(process_status("VmSize:") + 1024) * 1024);
      holds = refusal_of([&] { plan.run(operands); }, Status::out_of_memory).find("CPU scratch") != std::string::npos;
      limit(RLIMIT_AS, static_cast<rlim_t>(process_status("VmSize:") + 9 * 1024) * 1024);
      plan.run(operands);
      limit(RLIMIT_AS, RLIM_INFINITY);
    }).join();
    return holds && fixture.judge(fixture.read_d()).is_right();
  }));
}

TEST(Shortage, OfDiskLeavesNoPartOfACacheEntryAndKeepsTheTunedPlan) {
  const TuningScope scope;
  EXPECT_TRUE(holds_after_fork([&] {
    limit(RLIMIT_FSIZE, 60);
    set_cache_dir(scope.file("cache"));
    detail::store_binary("key", std::string(100, 'x'));
    const Problem problem = Form{}.tight(8, 8, 8);
    return std::filesystem::is_empty(scope.file("cache")) && !detail::load_binary("key") &&
           oracle::DeviceFixture(Device::cpu(), oracle::Inputs(problem))
               .check(tuned(Device::cpu(), problem))
               .is_right() &&
           testing::Value(scope.log(), testing::AllOf(HasSubstr("File too large"), HasSubstr("was not saved")));
  }));
}

TEST(Shortage, OfPermissionLeavesACacheThatIsOnlyRead) {
  const TuningScope scope;
  EXPECT_TRUE(holds_after_fork([&] {
    // Permissions do not bind root.
    constexpr uid_t nobody = 65534;
    const std::filesystem::path folder = scope.file("cache");
    if (geteuid() == 0 && (chown(folder.parent_path().c_str(), nobody, nobody) != 0 || seteuid(nobody) != 0))
      return false;
    set_cache_dir(folder.string());
    detail::store_binary("old", "code");
    std::filesystem::permissions(folder, std::filesystem::perms::owner_write, std::filesystem::perm_options::remove);
    detail::store_binary("new", "code");
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all);
    return detail::load_binary("old") == "code" && !detail::load_binary("new") &&
           testing::Value(scope.log(), HasSubstr("Permission denied"));
  }));
}

}  // namespace
}  // namespace gemmsmith::test
