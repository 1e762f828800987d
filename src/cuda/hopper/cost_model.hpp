// Predicts the time of a Hopper launch by counting waves of tiles.
#pragma once

#include "core/task.hpp"
#include "cuda/gpu.hpp"
#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// In microseconds unless said otherwise. bench/fit_cost_model.cpp fits them to timings of an H100.
struct Costs {
  double launch = 1.53;
  double launch_beside_the_last = 3.79e-08;  ///< When two blocks fit on a multiprocessor.
  double cluster_launch = 0.721;
  // One step of k. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 4.05;
  double least_step = 0.000168;
  double load_latency = 0.926;  ///< Spread over the stages.
  double per_l2_megabyte = 0.0849;
  // Work draws power, which lowers the clock. These count the whole launch, so idle multiprocessors are partly made up.
  double power_per_million_sums = 1.15e-08;
  double power_per_l2_megabyte = 4.89e-10;
  // One tile's results.
  double store = 0.0831;
  double per_stored_megabyte = 21.8;
  double plain_store_factor = 5.91;
  double tile_change = 0.209;
  // Joining partial sums.
  double join = 1.18;
  double join_per_part = 0.604;
  double join_per_megabyte = 3.66;
  double join_per_total_megabyte = 0.248;
  /// The share of their loads that workers at different steps of k no longer find in L2.
  double skew_share = 0.238;
  double unhidden_memory_share = 0.216;
};

double estimate_seconds(const Hardware& hardware, const Geometry& geometry, const Shape& shape,
                        const Schedule& schedule, const Costs& costs = {});

}  // namespace gemmsmith::detail::cuda::hopper
