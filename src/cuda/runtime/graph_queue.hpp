// The tuner's queue on a CUDA device.
#pragma once

#include <memory>

#include "backend/trial_queue.hpp"
#include "cuda/runtime/gpu.hpp"

namespace gemmsmith::detail::cuda {

/// `stream` is non-blocking, and nothing else uses it while the queue exists.
std::unique_ptr<TrialQueue> make_graph_queue(const Backend& backend, const Gpu& gpu, Handle stream);

}  // namespace gemmsmith::detail::cuda
