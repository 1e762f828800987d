// Predicts the time of a multistage launch from a multiprocessor's instructions, its loads, and one block's latency.
#pragma once

#include "cuda/common/costs.hpp"
#include "cuda/multistage/launch.hpp"

namespace gemmsmith::detail::cuda::multistage {

/// With the reduction of its parts.
double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Costs& all_costs);

}  // namespace gemmsmith::detail::cuda::multistage
