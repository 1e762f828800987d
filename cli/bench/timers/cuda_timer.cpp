// The benchmark's timer and ceilings on a CUDA device.
#include <algorithm>
#include <string>

#include "cli/bench/timers/timer.hpp"
#include "cuda/runtime/graph_timer.hpp"

namespace gemmsmith::cli {
namespace {

using detail::cuda::Attribute;
using detail::cuda::driver;
using detail::cuda::Handle;

constexpr std::size_t max_graph_calls = 512;

/// Dense operations that one multiprocessor does in a cycle, from NVIDIA's architecture papers.
struct Rates {
  double half;
  double f32;
  double f64;
};

Rates rates_of(int capability) {
  if (capability == 80) return {2048, 128, 128};
  if (capability == 90) return {4096, 256, 256};
  if (capability / 10 == 10) return {8192, 256, 128};
  return {1024, 256, 4};
}

class CudaTimer final : public Timer {
 public:
  explicit CudaTimer(int device) : device_(device), current_(detail::cuda::primary_context(device)) {
    driver().create_stream(&stream_, detail::cuda::non_blocking_stream);
  }
  ~CudaTimer() override { driver().destroy_stream.attempt(stream_); }
  CudaTimer(const CudaTimer&) = delete;
  CudaTimer& operator=(const CudaTimer&) = delete;

  [[nodiscard]] std::size_t sets_for(const Problem& problem) const override {
    const double sets = 3 * attribute(Attribute::l2_bytes) / std::max(traffic_of(problem), 1.0);
    return static_cast<std::size_t>(std::clamp(std::ceil(sets), 2.0, double{max_graph_calls}));
  }

  [[nodiscard]] Sampler sampler(const oracle::DeviceFixture& fixture, const Call& call,
                                std::size_t calls) const override {
    const std::size_t laps =
        std::clamp<std::size_t>((calls + fixture.sets() - 1) / fixture.sets(), 1, max_graph_calls / fixture.sets());
    return detail::cuda::graph_timer(stream_, laps * fixture.sets(), [&](std::size_t index) {
      call(fixture.operands(index % fixture.sets()), stream_);
    });
  }

  /// At the highest clock, which a GPU under full load does not hold.
  [[nodiscard]] double floor_seconds(const Problem& problem) const override {
    const Rates rates =
        rates_of(static_cast<int>(10 * attribute(Attribute::major_version) + attribute(Attribute::minor_version)));
    const double cycles = 1e3 * attribute(Attribute::clock_kilohertz) * attribute(Attribute::multiprocessors);
    const double bandwidth =
        2e3 * attribute(Attribute::memory_clock_kilohertz) * attribute(Attribute::memory_bus_bits) / 8;
    return std::max(operations_of(problem) / (rate_for(problem, rates) * cycles), traffic_of(problem) / bandwidth);
  }

 private:
  [[nodiscard]] double attribute(Attribute which) const { return detail::cuda::device_attribute(device_, which); }

  static double rate_for(const Problem& problem, const Rates& rates) {
    const int fraction_bits = oracle::format_of(problem.a.type).fraction_bits;
    const bool may_narrow_a = bits_of(problem.a.type) <= 8 || problem.numerics.math == Math::fp8;
    if (may_narrow_a && bits_of(problem.b.type) <= 8) return 2 * rates.half;
    if (fraction_bits > 23) return rates.f64;
    if (fraction_bits < 23) return rates.half;
    switch (problem.numerics.math) {
      case Math::ieee:
        return rates.f32;
      case Math::strict:
      case Math::split:
        return rates.half / 6;
      case Math::tf32:
        return rates.half / 2;
      case Math::bf16:
      case Math::f16:
      case Math::fp8:
      case Math::int8:
        break;
    }
    return rates.half;
  }

  int device_;
  detail::cuda::CurrentContext current_;
  Handle stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Timer> make_cuda_timer(const Device& device) {
  return std::make_unique<CudaTimer>(std::stoi(device.name().substr(device.name().find(':') + 1)));
}

}  // namespace gemmsmith::cli
