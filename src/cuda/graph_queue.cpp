#include "cuda/graph_queue.hpp"

#include <algorithm>

#include "core/family.hpp"

namespace gemmsmith::detail::cuda {
namespace {

constexpr std::size_t max_sets = 512;

std::shared_ptr<void> make_event() {
  Handle event = nullptr;
  driver().create_event(&event, 0);
  return {event, [](Handle handle) { driver().destroy_event.attempt(handle); }};
}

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
    const std::shared_ptr<void> graph = capture(stream_, [&] {
      for (std::size_t index = 0; index < count; ++index) launch(index % sets);
    });
    Handle made = nullptr;
    driver().instantiate_graph(&made, graph.get(), 0);
    const std::shared_ptr<void> instance(made, [](Handle handle) { driver().destroy_instance.attempt(handle); });
    return [this, instance, count] {
      // The first replay keeps the GPU busy while the host queues the timed one.
      driver().launch_graph(instance.get(), stream_);
      driver().record_event(start_.get(), stream_);
      driver().launch_graph(instance.get(), stream_);
      driver().record_event(stop_.get(), stream_);
      driver().synchronize_event(stop_.get());
      float milliseconds = 0;
      driver().elapsed_milliseconds(&milliseconds, start_.get(), stop_.get());
      return milliseconds / 1e3 / static_cast<double>(count);
    };
  }

 private:
  CurrentContext current_;
  BesideCapture beside_capture_;  // Another thread may be capturing.
  double l2_bytes_;
  Handle stream_;
  std::shared_ptr<void> start_ = make_event();
  std::shared_ptr<void> stop_ = make_event();
};

}  // namespace

std::unique_ptr<TrialQueue> make_graph_queue(const Backend& backend, const Gpu& gpu, Handle stream) {
  return std::make_unique<GraphQueue>(backend, gpu, stream);
}

std::shared_ptr<void> capture(Handle stream, const std::function<void()>& queue_work) {
  Handle graph = nullptr;
  driver().begin_capture(stream, CaptureMode::relaxed);
  try {
    queue_work();
  } catch (...) {
    if (driver().end_capture.attempt(stream, &graph)) driver().destroy_graph.attempt(graph);
    throw;
  }
  driver().end_capture(stream, &graph);
  return {graph, [](Handle handle) { driver().destroy_graph.attempt(handle); }};
}

}  // namespace gemmsmith::detail::cuda
