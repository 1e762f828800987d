#include "cpu/runtime/thread_count.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>

#include "cpu/runtime/openmp.hpp"
#include "gemmsmith/settings.hpp"
#include "support/control_groups.hpp"
#include "support/environment.hpp"
#include "support/fail.hpp"

namespace gemmsmith {
namespace {

using detail::cpu::max_threads;

std::atomic<int> requested_threads{0};

int default_threads() {
  if (const auto count = detail::integer_variable("GEMMSMITH_NUM_THREADS", 1, max_threads)) return *count;
  // It may be a list, which starts with the count of the outermost level.
  const std::string counts = detail::text_variable("OMP_NUM_THREADS").value_or("");
  int count = 0;
  std::from_chars(counts.data(), counts.data() + counts.size(), count);
  return std::min(count > 0 ? count : max_threads, detail::cpu::available_processors());
}

}  // namespace

cpu_set_t detail::cpu::allowed_processors() {
  cpu_set_t allowed{};
  cpu_set_t of_main_thread{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  sched_getaffinity(getpid(), sizeof of_main_thread, &of_main_thread);
  CPU_OR(&allowed, &allowed, &of_main_thread);
  add_openmp_places(allowed);
  return allowed;
}

int detail::cpu::available_processors() {
  const cpu_set_t allowed = allowed_processors();
  // The set stays empty on a machine with more processors than it can hold.
  const std::int64_t count = CPU_COUNT(&allowed) == 0 ? max_threads : CPU_COUNT(&allowed);
  return static_cast<int>(std::min(count, quota_processors()));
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
