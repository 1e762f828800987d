// Predicts the time of a direct launch from its instructions, its accesses to L1, and its rounds of loads.
#pragma once

#include "cuda/common/costs.hpp"
#include "cuda/common/traits.hpp"
#include "cuda/direct/settings.hpp"
#include "cuda/runtime/hardware.hpp"

namespace gemmsmith::detail::cuda::direct {

/// With the reduction of its parts.
double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Costs& all_costs,
                        Traits* traits = nullptr);

}  // namespace gemmsmith::detail::cuda::direct
