#include "cuda/runtime/graph_queue.hpp"

#include <algorithm>

#include "backend/family.hpp"
#include "cuda/runtime/graph_timer.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr std::size_t max_sets = 512;

class GraphQueue final : public TrialQueue {
 public:
  GraphQueue(const Backend& backend, const Gpu& gpu, Handle stream)
      : TrialQueue(backend), current_(gpu.context()), l2_bytes_(gpu.hardware().l2_bytes), stream_(stream) {}

  [[nodiscard]] void* stream() const override { return stream_; }
  void write(Memory destination, std::span<const std::byte> source) override {
    driver().copy_on_stream(address(destination), source.data(), source.size(), stream_);
    driver().synchronize_stream(stream_);
  }
  void read(std::span<std::byte> destination, ConstMemory source) override {
    driver().copy_on_stream(destination.data(), address(source), destination.size(), stream_);
    driver().synchronize_stream(stream_);
  }

  [[nodiscard]] double usual_seconds() const override { return 1.2; }
  [[nodiscard]] std::size_t max_bytes() const override { return SIZE_MAX; }
  [[nodiscard]] std::size_t cold_sets(const Geometry& /*geometry*/, std::size_t set_bytes) const override {
    return std::min(static_cast<std::size_t>(3 * l2_bytes_) / set_bytes + 1, max_sets);
  }

  [[nodiscard]] Sampler sampler(const Launch& launch, std::size_t sets, std::size_t calls) override {
    const std::size_t count = (std::min(calls, max_sets) + sets - 1) / sets * sets;
    return graph_timer(stream_, count, [&](std::size_t index) { launch(index % sets); });
  }

 private:
  CurrentContext current_;
  BesideCapture beside_capture_;  // Another thread may be capturing.
  double l2_bytes_;
  Handle stream_;
};

}  // namespace

std::unique_ptr<TrialQueue> make_graph_queue(const Backend& backend, const Gpu& gpu, Handle stream) {
  return std::make_unique<GraphQueue>(backend, gpu, stream);
}

}  // namespace gemmsmith::detail::cuda
