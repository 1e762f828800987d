#include "tune/search/parallel_build.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <numeric>
#include <set>

#include "backend/compile_gate.hpp"
#include "cpu/runtime/thread_count.hpp"
#include "support/log.hpp"
#include "support/stopwatch.hpp"

namespace gemmsmith::detail {
namespace {

/// A sixth of NVRTC's work is done under one lock, so more threads would only make each compilation end later.
constexpr std::size_t max_threads = 6;

class Builder {
 public:
  Builder(std::span<const BuildOrder> orders, std::size_t essential, double seconds)
      : orders_(orders), essential_(essential), seconds_(seconds), kernels_(orders.size()), pending_(orders.size()) {
    std::iota(pending_.begin(), pending_.end(), 0);
  }

  /// A thread does not wait for a program that another is compiling: it leaves that candidate to the next pass.
  std::vector<std::unique_ptr<Kernel>> build() {
    run_pass(1, false);  // Often all is compiled already, and no thread need start.
    for (bool is_last = false; !pending_.empty() && !is_last;) {
      run_pass(std::min({static_cast<std::size_t>(cpu::available_processors()), max_threads, pending_.size()}), true);
      is_last = claimed_.empty();
    }
    return std::move(kernels_);
  }

 private:
  void run_pass(std::size_t threads, bool may_compile) {
    const std::vector<std::size_t> pass = std::exchange(pending_, {});
    claimed_.clear();
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t place = next++; place < pass.size(); place = next++) attempt(pass[place], may_compile);
    };
    std::vector<std::future<void>> others;
    // Where no thread can start, the second policy leaves the work to this one.
    while (others.size() + 1 < threads) others.push_back(std::async(std::launch::async | std::launch::deferred, work));
    work();
    for (auto& other : others) other.get();
    std::ranges::sort(pending_);
  }

  void attempt(std::size_t index, bool may_compile) {
    const CompileGate::Admits admits = [&](const std::string& program) {
      const std::scoped_lock lock(mutex_);
      return may_compile && (index < essential_ || watch_.seconds() < seconds_) && claimed_.insert(program).second;
    };
    const CompileGate gate(admits);
    const auto& [task, candidate] = orders_[index];
    try {
      kernels_[index] = candidate->family->build(*task, *candidate);
    } catch (const CompilationDeclined&) {
      const std::scoped_lock lock(mutex_);
      pending_.push_back(index);
    } catch (const Error& error) {
      log(Level::plans, candidate->name(), " failed to build: ", error.what());
    }
  }

  std::span<const BuildOrder> orders_;
  std::size_t essential_;
  double seconds_;
  Stopwatch watch_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::mutex mutex_;
  std::vector<std::size_t> pending_;
  std::set<std::string> claimed_;  ///< The programs whose compilation began in this pass.
};

}  // namespace

std::vector<std::unique_ptr<Kernel>> build_in_parallel(std::span<const BuildOrder> orders, std::size_t essential,
                                                       double seconds) {
  return Builder(orders, essential, seconds).build();
}

}  // namespace gemmsmith::detail
