#include "cpu/thread_count.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "core/environment.hpp"
#include "core/fail.hpp"
#include "gemmsmith/settings.hpp"

namespace gemmsmith {
namespace {

using detail::cpu::max_threads;

std::atomic<int> requested_threads{0};

}  // namespace

int detail::cpu::available_processors() {
  cpu_set_t allowed;
  const bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return std::clamp(is_known ? CPU_COUNT(&allowed) : static_cast<int>(std::thread::hardware_concurrency()), 1,
                    max_threads);
}

void set_num_threads(int count) {
  if (count < 0 || count > max_threads) {
    detail::refuse("set_num_threads: the count is ", count, "; it must be from 1 to ", max_threads,
                   ", or 0 for the default");
  }
  requested_threads = count;
}

int num_threads() {
  static const int by_default =
      detail::integer_variable("GEMMSMITH_NUM_THREADS", 1, max_threads).value_or(detail::cpu::available_processors());
  const int requested = requested_threads.load(std::memory_order_relaxed);
  return requested == 0 ? by_default : requested;
}

}  // namespace gemmsmith
