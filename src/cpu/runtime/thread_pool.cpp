#include "cpu/runtime/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <csignal>
#include <memory>
#include <thread>

#include "cpu/runtime/openmp.hpp"
#include "cpu/runtime/scratch.hpp"
#include "cpu/runtime/thread_count.hpp"
#include "gemmsmith/cpu.hpp"
#include "support/lock.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Long enough to bridge the gap between a program's consecutive products, as waking a thread takes tens of
/// microseconds.
constexpr std::chrono::microseconds spin_time{200};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Returns false if the condition is still unmet after spin_time.
template <class Condition>
bool spin_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int round = 0; round < 32; ++round) {
      if (condition()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Jobs that several threads are drawing from.
struct Queue {
  const Jobs& jobs;
  std::atomic<std::int64_t> next{0};
  femode_t callers_modes{};

  explicit Queue(const Jobs& given) : jobs(given) { fegetmode(&callers_modes); }

  void drain(std::byte* scratch) {
    for (std::int64_t index = next++; index < jobs.count; index = next++) jobs.run(jobs.context, index, scratch);
  }

  /// Rounds, and flushes to zero, as the caller does, or a result's bits would depend on which thread drew a job.
  void help(std::byte* scratch) {
    femode_t own_modes{};
    fegetmode(&own_modes);
    fesetmode(&callers_modes);
    drain(scratch);
    fesetmode(&own_modes);
  }
};

/// One pool thread. A caller reserves it, offers it a queue, and withdraws the offer when the queue is empty, so a
/// thread that is slow to wake delays nobody.
class alignas(128) Worker {
 public:
  /// Fails if another caller has the worker, or its thread cannot start.
  bool try_offer(Queue& queue) {
    if (is_reserved_.exchange(true, std::memory_order_acquire)) return false;
    if (!has_thread_ && !start()) return false;  // It stays reserved, so nobody tries again.
    queue_ = &queue;
    if (state_.exchange(offered) == asleep) futex(FUTEX_WAKE_PRIVATE, 1);
    return true;
  }

  /// Waits until the worker has left the queue.
  void withdraw() {
    int state = offered;
    if (!state_.compare_exchange_strong(state, idle)) {
      while (!spin_until([&] { return state_.load(std::memory_order_acquire) != working; })) std::this_thread::yield();
    }
    is_reserved_.store(false, std::memory_order_release);
  }

  /// fork() copies no thread but its caller.
  void forget_thread() {
    state_ = idle;
    has_thread_ = false;
    is_reserved_ = false;
  }

 private:
  enum State : std::uint8_t { idle, asleep, offered, working };

  void futex(int operation, int value) { syscall(SYS_futex, &state_, operation, value, nullptr, nullptr, 0); }

  bool start() {
    // The new thread inherits this mask: the host's signal handlers should not run on it.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    pthread_t thread{};
    const auto entry = [](void* worker) -> void* {
      static_cast<Worker*>(worker)->serve();
      return nullptr;
    };
    has_thread_ = pthread_create(&thread, nullptr, entry, this) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (has_thread_) {
      pthread_setname_np(thread, "gemmsmith");
      pthread_detach(thread);
    }
    return has_thread_;
  }

  void serve() {
    std::byte* scratch = nullptr;
    try {
      // It has inherited the affinity of its first caller, which may be bound to one core.
      const cpu_set_t allowed = allowed_processors();
      sched_setaffinity(0, sizeof allowed, &allowed);
      scratch = thread_scratch();
    } catch (const std::exception&) {
      return;  // Offers then go untaken, and the callers do the work.
    }
    while (true) {
      if (!spin_until([&] { return state_.load(std::memory_order_relaxed) == offered; })) {
        int state = idle;
        state_.compare_exchange_strong(state, asleep);
        while (state_ == asleep) futex(FUTEX_WAIT_PRIVATE, asleep);
      }
      if (int state = offered; state_.compare_exchange_strong(state, working)) {
        queue_->help(scratch);
        state_.store(idle, std::memory_order_release);
      }
    }
  }

  std::atomic<int> state_{idle};
  std::atomic<bool> is_reserved_{false};
  bool has_thread_ = false;
  Queue* queue_ = nullptr;
};

struct Pool {
  std::array<Worker, max_threads - 1> workers;

  Pool() {
    pthread_atfork(nullptr, nullptr, [] {
      for (Worker& worker : immortal<Pool>().workers) worker.forget_thread();
    });
  }
};

struct CallersExecutor {
  ForkSafeMutex mutex;
  std::shared_ptr<const gemmsmith::cpu::Executor> function;

  std::shared_ptr<const gemmsmith::cpu::Executor> get() {
    const std::scoped_lock lock(mutex);
    return function;
  }
};

void lend(const gemmsmith::cpu::Executor& executor, Queue& queue, int threads) {
  executor(threads, [&queue](int /*index*/) {
    try {
      queue.help(thread_scratch());
    } catch (const std::exception&) {
      return;  // This thread has no scratch, so the others do its share.
    }
  });
}

}  // namespace

void run_jobs(const Jobs& jobs, int threads) {
  std::byte* scratch = thread_scratch();
  const auto wanted = static_cast<std::size_t>(std::min<std::int64_t>(threads, jobs.count) - 1);
  if (threads <= 1 || jobs.count <= 1 || is_inside_openmp()) {
    for (std::int64_t index = 0; index < jobs.count; ++index) jobs.run(jobs.context, index, scratch);
    return;
  }
  Queue queue(jobs);
  if (const auto executor = immortal<CallersExecutor>().get()) {
    lend(*executor, queue, static_cast<int>(wanted) + 1);
    queue.drain(scratch);
    return;
  }
  // Only the first threads - 1 workers are asked, so callers that run at once share them rather than add more.
  std::array<Worker*, max_threads> helpers;
  std::size_t helper_count = 0;
  auto& workers = immortal<Pool>().workers;
  for (std::size_t index = 0; index + 1 < static_cast<std::size_t>(threads) && helper_count < wanted; ++index) {
    if (workers[index].try_offer(queue)) helpers[helper_count++] = &workers[index];
  }
  queue.drain(scratch);
  for (std::size_t index = 0; index < helper_count; ++index) helpers[index]->withdraw();
}

}  // namespace gemmsmith::detail::cpu

void gemmsmith::cpu::set_executor(Executor executor) {
  auto given = executor ? std::make_shared<const Executor>(std::move(executor)) : nullptr;
  auto& state = detail::immortal<detail::cpu::CallersExecutor>();
  const std::scoped_lock lock(state.mutex);
  state.function.swap(given);
}
