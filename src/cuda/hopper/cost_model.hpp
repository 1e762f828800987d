// Predicts the time of a Hopper launch by counting waves of tiles.
#pragma once

#include "core/task.hpp"
#include "cuda/gpu.hpp"
#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// In microseconds unless said otherwise. bench/fit_cost_model.cpp fits them to timings of an H100.
struct Costs {
  double launch = 2.15;
  double launch_beside_the_last = 0.669;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.093;
  // One step of k. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 2.9;
  double per_fetched_megabyte = 9.23;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.113;
  double least_step = 0.12;
  double load_latency = 0.929;  ///< Spread over the stages.
  double promoting_latency = 0.106;
  double scaling_latency = 0.29;
  double per_promoted_sum = 0.000504;
  double decoding = 0.169;  ///< Of 64 lines.
  double decoding_latency = 0.342;
  double unhidden_decoding_share = 0.519;
  double uneven_share = 0.619;
  // For the whole launch.
  double power_per_million_sums = 0.00112;
  double power_per_l2_megabyte = 0.00757;
  double unhidden_memory_share = 0.114;
  // One tile's results.
  double store = 0.0648;
  double per_stored_megabyte = 10.2;
  double per_held_sum = 0.0107;
  double transposed_store_factor = 2.72;
  double plain_store_factor = 7.8;
  double per_million_operations = 13.7;
  double tile_change = 0.42;
  // Joining partial sums.
  double join = 1.23;
  double join_per_part = 0.429;
  double join_per_megabyte = 3.66;
  double join_per_total_megabyte = 0.248;
  double skew_share = 0.298;  ///< Of their loads, which workers at different steps of k no longer find in L2.
  double cluster_join = 0.0302;
  double cluster_join_per_megabyte = 24.4;
};

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
                        const Costs& costs = {});

}  // namespace gemmsmith::detail::cuda::hopper
