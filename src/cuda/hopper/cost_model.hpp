// Predicts the time of a Hopper launch by counting waves of tiles.
#pragma once

#include "cuda/common/costs.hpp"
#include "cuda/common/traits.hpp"
#include "cuda/hopper/settings.hpp"
#include "cuda/runtime/gpu.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// What the tensor cores alone take for a plain loop whose tiles are not split among workers.
double least_seconds(const Settings& settings, const Schedule& schedule);

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
                        const Costs& costs, Traits* traits = nullptr);

}  // namespace gemmsmith::detail::cuda::hopper
