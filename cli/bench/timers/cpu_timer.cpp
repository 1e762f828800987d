#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <vector>

#include "cli/bench/timers/cpu_ceilings.hpp"
#include "cli/bench/timers/timer.hpp"

namespace gemmsmith::cli {
namespace {

class CpuTimer final : public Timer {
 public:
  explicit CpuTimer(int threads) : threads_(threads) {}

  /// A skinny product meets its weights once in each pass of a model, so they come from main memory.
  [[nodiscard]] std::size_t sets_for(const Problem& problem) const override {
    constexpr double beyond_caches = 256e6;
    const bool is_skinny = std::min(problem.m, problem.n) <= 32 &&
                           (problem.batch.count() == 1 || problem.grouping != Grouping::none) &&
                           traffic_of(problem) >= 1e6;
    return is_skinny ? static_cast<std::size_t>(beyond_caches / traffic_of(problem)) + 1 : 1;
  }

  [[nodiscard]] Sampler sampler(const oracle::DeviceFixture& fixture, const Call& call,
                                std::size_t calls) const override {
    std::vector<Operands> sets(fixture.sets());
    for (std::size_t set = 0; set < fixture.sets(); ++set) sets[set] = fixture.operands(set);
    return [this, call, calls, sets] {
      const Stream stream;
      const auto run = [&](std::size_t count) {
        for (std::size_t done = 0; done < count; ++done) {
          next_set_ = next_set_ + 1 < sets.size() ? next_set_ + 1 : 0;
          call(sets[next_set_], stream);
        }
      };
      // The threads of the contender before stop spinning in this pause, and a call wakes this one's.
      if (threads_ > 1) std::this_thread::sleep_for(std::chrono::milliseconds(3));
      if (calls > 1) run(1);
      const auto start = std::chrono::steady_clock::now();
      run(calls);
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
             static_cast<double>(calls);
    };
  }

  /// Operands that are not rotated may stay in the caches, so only arithmetic bounds them.
  [[nodiscard]] double floor_seconds(const Problem& problem) const override {
    const double arithmetic =
        operations_of(problem) / (peak_over_f32(problem.a.type, problem.b.type) * core_operations_ * threads_);
    if (sets_for(problem) == 1) return arithmetic;
    if (!bandwidth_) bandwidth_ = measure_memory_bandwidth(threads_);
    return std::max(arithmetic, traffic_of(problem) / *bandwidth_);
  }

 private:
  int threads_;
  double core_operations_ = measure_core_operations();
  mutable std::optional<double> bandwidth_;
  /// Shared by the contenders, so that none finds the set that another has just read.
  mutable std::size_t next_set_ = 0;
};

}  // namespace

std::unique_ptr<Timer> make_cpu_timer(int threads) { return std::make_unique<CpuTimer>(threads); }

}  // namespace gemmsmith::cli
