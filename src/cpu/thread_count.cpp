#include "cpu/thread_count.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <fstream>
#include <thread>

#include "core/environment.hpp"
#include "core/fail.hpp"
#include "gemmsmith/settings.hpp"

namespace gemmsmith {
namespace {

using detail::cpu::max_threads;

std::atomic<int> requested_threads{0};

/// Version 2 of control groups has the quota and the period in one file, and version 1 in two. Neither "max" nor -1 is
/// a limit.
int quota_in(const std::filesystem::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, max_threads))
                                 : max_threads;
}

int default_threads() {
  if (const auto count = detail::integer_variable("GEMMSMITH_NUM_THREADS", 1, max_threads)) return *count;
  // It may be a list, which starts with the count of the outermost level.
  const std::string counts = detail::text_variable("OMP_NUM_THREADS").value_or("");
  int count = 0;
  std::from_chars(counts.data(), counts.data() + counts.size(), count);
  return std::min(count > 0 ? count : max_threads, detail::cpu::available_processors());
}

}  // namespace

int detail::cpu::quota_processors(const std::filesystem::path& root) {
  int least = max_threads;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // In a container the group's own folder may be the root of the mount, so every level is tried.
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    least = std::min(least, quota_in(group));
    for (const auto& level : std::filesystem::path(path).relative_path())
      least = std::min(least, quota_in(group /= level));
  }
  return least;
}

int detail::cpu::available_processors() {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::clamp(is_known ? CPU_COUNT(&allowed) : static_cast<int>(std::thread::hardware_concurrency()), 1,
                    quota_processors());
}

void set_num_threads(int count) {
  if (count < 0 || count > max_threads) {
    detail::refuse("set_num_threads: the count is ", count, "; it must be from 1 to ", max_threads,
                   ", or 0 for the default");
  }
  requested_threads = count;
}

int num_threads() {
  static const int by_default = default_threads();
  const int requested = requested_threads.load(std::memory_order_relaxed);
  return requested == 0 ? by_default : requested;
}

}  // namespace gemmsmith
