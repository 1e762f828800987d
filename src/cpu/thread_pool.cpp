#include "cpu/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "core/lock.hpp"
#include "cpu/scratch.hpp"
#include "cpu/thread_count.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Long enough to bridge the gap between a program's consecutive products, as waking a thread takes tens of
/// microseconds.
constexpr std::chrono::microseconds spin_time{200};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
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

  void drain(std::byte* scratch) {
    for (std::int64_t index = next++; index < jobs.count; index = next++) jobs.run(jobs.context, index, scratch);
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
        queue_->drain(scratch);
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

}  // namespace

void run_jobs(const Jobs& jobs, int threads) {
  std::byte* scratch = thread_scratch();
  const auto wanted = static_cast<std::size_t>(std::min<std::int64_t>(threads, jobs.count) - 1);
  if (threads <= 1 || jobs.count <= 1) {
    for (std::int64_t index = 0; index < jobs.count; ++index) jobs.run(jobs.context, index, scratch);
    return;
  }
  // Only the first threads - 1 workers are asked, so callers that run at once share them rather than add more.
  Queue queue{jobs};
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
