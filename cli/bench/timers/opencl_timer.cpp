// Times runs of launches by the host's clock, which treats every driver and every peer alike.
#include "cli/bench/timers/opencl_timer.hpp"

#include <algorithm>
#include <chrono>

#include "cli/bench/timers/timer.hpp"

namespace gemmsmith::cli {
namespace {

using namespace detail::opencl;

Handle handle_of(const Device& device) {
  return list_devices().at(std::stoul(device.name().substr(device.name().find(':') + 1)));
}

class OpenclTimer final : public Timer {
 public:
  explicit OpenclTimer(const Device& device)
      : queue_(make_opencl_queue(device)),
        is_cpu_(ask<std::uint64_t>(runtime().device_info, handle_of(device), CL_DEVICE_TYPE) == CL_DEVICE_TYPE_CPU) {}

  /// OpenCL does not tell the size of the last cache. This is three times that of an H100.
  [[nodiscard]] std::size_t sets_for(const Problem& problem) const override {
    return is_cpu_ ? 1
                   : static_cast<std::size_t>(std::clamp(160e6 / std::max(traffic_of(problem), 1.0) + 1, 2.0, 128.0));
  }

  [[nodiscard]] Sampler sampler(const oracle::DeviceFixture& fixture, const Call& call,
                                std::size_t calls) const override {
    return [this, &fixture, call, calls] {
      const auto start = std::chrono::steady_clock::now();
      for (std::size_t done = 0; done < calls; ++done)
        call(fixture.operands(next_set_++ % fixture.sets()), queue_.get());
      runtime().finish(queue_.get());
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
             static_cast<double>(calls);
    };
  }

  /// Nor does it tell the peak rate or the bandwidth.
  [[nodiscard]] double floor_seconds(const Problem& /*problem*/) const override { return 0; }

 private:
  Owned queue_;
  bool is_cpu_;
  mutable std::size_t next_set_ = 0;
};

}  // namespace

Owned make_opencl_queue(const Device& device) {
  auto* const context = ask<Handle>(runtime().buffer_info, Buffer(device, 4).memory().base, CL_MEM_CONTEXT);
  return runtime().queue(context, handle_of(device), 0);
}

std::unique_ptr<Timer> make_opencl_timer(const Device& device) { return std::make_unique<OpenclTimer>(device); }

}  // namespace gemmsmith::cli
