// Times replays of CUDA graphs, which leaves the host's speed out and keeps the overlap between launches.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "cuda/runtime/driver.hpp"

namespace gemmsmith::detail::cuda {

/// The graph of what `queue_work` puts on the stream.
std::shared_ptr<void> capture(Handle stream, const std::function<void()>& queue_work);

/// Returns a function that gives the seconds for each of `count` calls of `launch`, which queues its work on `stream`.
std::function<double()> graph_timer(Handle stream, std::size_t count,
                                    const std::function<void(std::size_t index)>& launch);

}  // namespace gemmsmith::detail::cuda
