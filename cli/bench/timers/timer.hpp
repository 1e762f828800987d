// How products are timed on one kind of device, and the speed that the device cannot exceed.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "oracle/device_fixture.hpp"

namespace gemmsmith::cli {

/// Queues one product, ours or a peer's.
using Call = std::function<void(const Operands&, const Stream&)>;

/// Takes one sample: the seconds of one call, averaged over several that rotate through the fixture's sets.
using Sampler = std::function<double()>;

class Timer {
 public:
  virtual ~Timer() = default;

  /// How many copies of the operands give the cache state that the method asks for.
  [[nodiscard]] virtual std::size_t sets_for(const Problem& problem) const = 0;

  /// Each sample is `calls` calls or, where they must be, a few more. The fixture must outlive the sampler.
  [[nodiscard]] virtual Sampler sampler(const oracle::DeviceFixture& fixture, const Call& call,
                                        std::size_t calls) const = 0;

  /// The larger of operations over the peak rate, and bytes over the bandwidth. Zero if they are unknown.
  [[nodiscard]] virtual double floor_seconds(const Problem& problem) const = 0;
};

std::unique_ptr<Timer> make_cpu_timer(int threads);
std::unique_ptr<Timer> make_cuda_timer(const Device& device);
std::unique_ptr<Timer> make_opencl_timer(const Device& device);

inline double operations_of(const Problem& problem) {
  const auto n = static_cast<double>(problem.n);
  const double columns = problem.d_triangle == Triangle::none ? n : (n + 1) / 2;
  const std::int64_t products =
      (problem.grouping == Grouping::none ? problem.batch.count() : 1) * (problem.epilogue.gate ? 2 : 1);
  return (oracle::format_of(problem.d.type).is_complex ? 8 : 2) * static_cast<double>(problem.m) * columns *
         static_cast<double>(problem.k) * static_cast<double>(products);
}

/// With each input read once and D written once.
inline double traffic_of(const Problem& problem) {
  const auto bytes = [&](const Layout& layout, std::int64_t rows, std::int64_t columns) {
    const std::int64_t matrices = layout.batch_strides == BatchStrides{} ? 1 : problem.batch.count();
    return static_cast<double>(rows) * static_cast<double>(columns) * static_cast<double>(matrices) *
           bits_of(layout.type) / 8;
  };
  // Fewer rows than groups leave some weights unread.
  const bool has_idle_groups = problem.grouping == Grouping::m && problem.m < problem.batch[0];
  const double weights = (problem.epilogue.gate ? 2 : 1) *
                         (has_idle_groups ? static_cast<double>(problem.m) / static_cast<double>(problem.batch[0]) : 1);
  return bytes(problem.a, std::min(problem.m, problem.a_stored_rows.value_or(problem.m)), problem.k) +
         weights * bytes(problem.b, problem.k, problem.n) + bytes(problem.d, problem.m, problem.n);
}

}  // namespace gemmsmith::cli
