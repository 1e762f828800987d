// Predicts the time of a Hopper launch by counting waves of tiles.
#pragma once

#include "core/task.hpp"
#include "cuda/gpu.hpp"
#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// In microseconds unless said otherwise. bench/fit_cost_model.cpp fits them to timings of an H100.
struct Costs {
  double launch = 1.98;
  double launch_beside_the_last = 0.678;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.137;
  // One step of k. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 3.34;
  double per_fetched_megabyte = 10.1;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.118;
  double least_step = 0.118;
  double load_latency = 0.872;  ///< Spread over the stages.
  double promoting_latency = 0.0975;
  double scaling_latency = 0.286;
  double per_promoted_sum = 0.000702;
  double decoding = 0.174;  ///< Of 64 lines.
  double decoding_latency = 0.34;
  double unhidden_decoding_share = 0.537;
  double uneven_share = 0.478;
  // For the whole launch.
  double power_per_million_sums = 0.00111;
  double power_per_l2_megabyte = 0.00373;
  double unhidden_memory_share = 0.149;
  // One tile's results.
  double store = 0.0725;
  double per_stored_megabyte = 11.2;
  double per_held_sum = 0.0092;
  double transposed_store_factor = 2.41;
  double plain_store_factor = 6.43;
  double per_million_operations = 17.9;
  double tile_change = 0.402;
  // Joining partial sums.
  double join = 1.04;
  double join_per_part = 0.438;
  double join_per_megabyte = 3.06;
  double join_per_total_megabyte = 0.112;
  double skew_share = 0.33;  ///< Of their loads, which workers at different steps of k no longer find in L2.
  double cluster_join = 0.0451;
  double cluster_join_per_megabyte = 18.6;
};

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
                        const Costs& costs = {});

}  // namespace gemmsmith::detail::cuda::hopper
