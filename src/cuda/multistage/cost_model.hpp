// Predicts the time of a multistage launch from a multiprocessor's instructions, its loads, and one block's latency.
#pragma once

#include "cuda/common/costs.hpp"
#include "cuda/common/traits.hpp"
#include "cuda/multistage/launch.hpp"

namespace gemmsmith::detail::cuda::multistage {

/// What the unit's peak allows for whole tiles, however k is split.
double least_seconds(const Hardware& hardware, const Task& task, const Settings& settings);

/// With the reduction of its parts.
double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Costs& all_costs,
                        Traits* traits = nullptr);

}  // namespace gemmsmith::detail::cuda::multistage
