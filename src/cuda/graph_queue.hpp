// Times replays of CUDA graphs, which leaves the host's speed out and keeps the overlap between launches.
#pragma once

#include <memory>

#include "core/trial_queue.hpp"
#include "cuda/gpu.hpp"

namespace gemmsmith::detail::cuda {

/// `stream` is non-blocking, and nothing else uses it while the queue exists.
std::unique_ptr<TrialQueue> make_graph_queue(const Backend& backend, const Gpu& gpu, Handle stream);

/// The graph of what `queue_work` puts on the stream.
std::shared_ptr<void> capture(Handle stream, const std::function<void()>& queue_work);

}  // namespace gemmsmith::detail::cuda
