// Predicts the time of a Hopper launch by counting waves of tiles.
#pragma once

#include "cuda/hopper/settings.hpp"
#include "cuda/runtime/gpu.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// In microseconds unless said otherwise. bench/cost_model/fit_cost_model.cpp fits them to timings of an H100.
struct Costs {
  double launch = 2;
  double launch_beside_the_last = 0.396;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.187;
  // One step of k. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 3.2;
  double per_fetched_megabyte = 8.02;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.0826;
  double least_step = 0.12;
  double load_latency = 0.961;  ///< Spread over the stages.
  double promoting_latency = 0.126;
  double scaling_latency = 0.254;
  double per_promoted_sum = 0.000354;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double unhidden_decoding_share = 0.566;
  double uneven_share = 0.395;
  // For the whole launch.
  double power_per_million_sums = 0.00129;
  double power_per_l2_megabyte = 0.00842;
  double unhidden_memory_share = 0.112;
  // One tile's results.
  double store = 0.0548;
  double per_stored_megabyte = 5.08;
  double per_held_sum = 0.00272;
  double transposed_store_factor = 1.09;
  double plain_store_factor = 9.58;
  double per_million_operations = 10.3;
  double tile_change = 0.705;
  // Joining partial sums.
  double join = 1.33;
  double join_per_part = 0.429;
  double join_per_megabyte = 4.45;
  double join_per_total_megabyte = 0.181;
  double skew_share = 0.305;  ///< Of their loads, which workers at different steps of k no longer find in L2.
  double cluster_join = 0.0244;
  double cluster_join_per_megabyte = 25.2;
};

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
                        const Costs& costs = {});

}  // namespace gemmsmith::detail::cuda::hopper
