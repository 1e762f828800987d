#include "cuda/runtime/graph_timer.hpp"

namespace gemmsmith::detail::cuda {
namespace {

std::shared_ptr<void> make_event() {
  Handle event = nullptr;
  driver().create_event(&event, 0);
  return {event, [](Handle handle) { driver().destroy_event.attempt(handle); }};
}

}  // namespace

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

std::function<double()> graph_timer(Handle stream, std::size_t count,
                                    const std::function<void(std::size_t index)>& launch) {
  const std::shared_ptr<void> graph = capture(stream, [&] {
    for (std::size_t index = 0; index < count; ++index) launch(index);
  });
  Handle made = nullptr;
  driver().instantiate_graph(&made, graph.get(), 0);
  const std::shared_ptr<void> instance(made, [](Handle handle) { driver().destroy_instance.attempt(handle); });
  return [stream, instance, count, start = make_event(), stop = make_event()] {
    // The first replay keeps the GPU busy while the host queues the timed one.
    driver().launch_graph(instance.get(), stream);
    driver().record_event(start.get(), stream);
    driver().launch_graph(instance.get(), stream);
    driver().record_event(stop.get(), stream);
    driver().synchronize_event(stop.get());
    float milliseconds = 0;
    driver().elapsed_milliseconds(&milliseconds, start.get(), stop.get());
    return milliseconds / 1e3 / static_cast<double>(count);
  };
}

}  // namespace gemmsmith::detail::cuda
