// Predicts the time of a Hopper launch by counting waves of tiles.
#pragma once

#include "core/task.hpp"
#include "cuda/gpu.hpp"
#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// In microseconds unless said otherwise. bench/fit_cost_model.cpp fits them to timings of an H100.
struct Costs {
  double launch = 1.5;
  double launch_beside_the_last = 1.0;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.2;
  // One step of k. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 4.05;
  double per_fetched_megabyte = 7;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.085;
  double least_step = 0.08;
  double load_latency = 0.8;  ///< Spread over the stages.
  double promoting_latency = 0.1;
  double scaling_latency = 0.15;
  double per_promoted_sum = 0.0012;
  double decoding = 0.16;  ///< Of 64 lines.
  double decoding_latency = 0.3;
  double unhidden_decoding_share = 0.5;
  double uneven_share = 0.2;
  // For the whole launch.
  double power_per_million_sums = 0.001;
  double power_per_l2_megabyte = 0.002;
  double unhidden_memory_share = 0.15;
  // One tile's results.
  double store = 0.1;
  double per_stored_megabyte = 15;
  double per_held_sum = 0.003;
  double transposed_store_factor = 1.5;
  double plain_store_factor = 6;
  double per_million_operations = 30;
  double tile_change = 0.2;
  // Joining partial sums.
  double join = 1.18;
  double join_per_part = 0.4;
  double join_per_megabyte = 3.66;
  double join_per_total_megabyte = 0.248;
  double skew_share = 0.238;  ///< Of their loads, which workers at different steps of k no longer find in L2.
  double cluster_join = 0.1;
  double cluster_join_per_megabyte = 20;
};

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
                        const Costs& costs = {});

}  // namespace gemmsmith::detail::cuda::hopper
