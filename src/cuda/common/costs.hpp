// The coefficients of the CUDA cost models, which bench/cost_model/ fits to timings of an H100 and writes here.
#pragma once

#include <cmath>

namespace gemmsmith::detail::cuda {

/// In microseconds unless said otherwise.
struct HopperCosts {
  double launch = 1.576;
  double launch_beside_the_last = 1.02;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.03514;
  // One k-tile. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 2.025;
  double per_fetched_megabyte = 6.255;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.1008;
  double per_thousand_box_rows = 1.264;  ///< TMA takes a row of a box at a time.
  // How much more a row costs if the rows do not start on sectors of 32 bytes, or on lines of 128.
  double off_sector_share = 1.001;
  double off_line_share = 0.381;
  double least_k_tile = 0.1485;
  double load_latency = 0.9345;  ///< Spread over the stages.
  double promoting_latency = 0.09485;
  double scaling_latency = 0.123;
  double copying_scales = 0.2852;
  double per_promoted_sum = 0.0006107;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double unhidden_decoding_share = 0.566;
  double uneven_share = 0.9611;
  double uneven_share_of_large = 0.7302;  ///< For blocks of two consumers, outside a cluster.
  // How much longer it takes for FP8 and FP4, for groups of 16 or 32, and for transposed weights.
  double float_decoding_factor = 1.2;
  double short_groups_factor = 1.15;
  double transposed_decoding_factor = 1.5;
  double column_scales_factor = 5.195;
  double transposing_latency = 0.07544;
  double gathering = 0.2233;
  double per_thousand_gathered_rows = 0.5712;
  // For the whole launch.
  double late_start = 2.571;
  double power_per_million_sums = 0.0009301;
  double power_per_l2_megabyte = 0.00343;
  double unhidden_memory_share = 0.08622;
  double narrow_stream_share = 0.008583;
  double written_share = 0.04859;  ///< How much longer memory takes to write D than to read as much.
  double off_sector_written_share = 0.4722;
  // One tile's results.
  double store = 0.0165;
  double per_stored_megabyte = 4.499;
  double per_staged_megabyte = 9.994;
  double per_held_sum = 0.005123;
  double transposed_store_factor = 2.773;
  double off_sector_store_factor = 2.036;
  double word_store_factor = 23.92;
  double element_store_factor = 45.37;
  double per_million_operations = 18.72;
  double tile_change = 0.4787;
  // Reducing partial sums.
  double reduction = 1.584;
  double reduction_per_part = 0.2023;
  double reduction_per_megabyte = 7.196;
  double reduction_per_total_megabyte = 0.3967;
  double skew_share = 0.4139;  ///< Of their loads, which workers at different k-tiles no longer find in L2.
  double cluster_reduction = 0.01084;
  double cluster_reduction_per_megabyte = 3.734;
};

/// Of one kind of main loop of the multistage kernel.
struct UnitCosts {
  double slowdown;      ///< From the unit's peak.
  double per_fragment;  ///< Cycles for each element of A or B that a lane reads from a stage.
  double alone;         ///< How much longer a warp takes that has no other to hide its latencies.
  double per_k_tile;
  double outside;  ///< Scales what a warp does outside the main loop.
};

/// In cycles of one warp scheduler unless said otherwise.
struct MultistageCosts {
  UnitCosts f32_fma{1.015, 0.2359, 1.104, 45.34, 0.7887};
  UnitCosts c64_fma{1.101, 0.2935, 1.541, 25.98, 0.8965};
  UnitCosts narrow_mma{0.3655, 2.013, 1.711, 82.83, 1.262};
  UnitCosts tf32_mma{0.5439, 3.61, 1.387, 93.13, 1.031};
  UnitCosts f64_mma{0.5849, 0.5016, 1.665, 39.7, 1.232};
  UnitCosts c128_mma{0.6287, 0.8542, 1.976, 15, 1.608};
  UnitCosts f32_pieces{0.6778, 7.045, 1.584, 63.99, 1.175};
  UnitCosts c64_pieces{0.9474, 15.18, 0.9642, 50.87, 1.65};
  double per_copy = 25.14;
  double per_narrow_copy = 17.11;
  double per_register_copy = 11.96;
  double per_edge_copy = 1.556;
  double setup = 285.6;
  double setup_alone = 1.808;  ///< As `alone`, outside the main loop.
  double per_held_accumulator = 23.11;
  double per_stored_vector = 8.881;
  double per_stored_element = 2.718;
  double per_scattered_element = 43.98;
  double per_operation = 3.052;
  double first_load = 75.63;
  double load_latency = 421.1;  ///< Spread over the stages.
  double held_copy_latency = 761.1;
  double per_fetched_byte = 0.01553;  ///< Into one multiprocessor.
  double per_l2_byte = 0.0001202;
  double per_block = 108;  ///< Of a multiprocessor, which starts no more than one block at a time.
  // The bytes that are wasted on each run of contiguous ones.
  double fetched_run_bytes = 14.93;
  double read_run_bytes = 36.84;
  double written_run_bytes = 10.34;
  double off_sector_run_bytes = 137.7;  ///< More, if D's rows do not start on sectors.
  double launch_microseconds = 0.9439;
  double memory_slowdown = 0.6223;
  double unhidden_share = 0.4283;
};

/// In cycles of one warp scheduler unless said otherwise.
struct DirectCosts {
  double setup = 349.7;
  double per_multiply_add = 2.214;
  double per_load = 8.198;
  double per_widening = 0.8731;
  double per_shuffle = 9.759;
  double per_store = 48.47;
  double per_loaded_line = 1.562;  ///< Of L1, which four schedulers share.
  double per_stored_sector = 2.872;
  double per_fetched_byte = 0.01858;  ///< Into one multiprocessor.
  double first_load = 30.9;
  double load_latency = 683.5;
  double alone = 2.12;
  double block_reduction = 537;
  double launch_microseconds = 0.2803;
  double memory_slowdown = 0.8774;
  double written_run_bytes = 30.44;
  double short_run_bytes = 5.588;  ///< What memory wastes on each run of contiguous bytes that a warp reads.
  double unhidden_share = 0.5322;
};

/// Of the passes around inner products, in microseconds.
struct PassCosts {
  double copy_launch = 2.617;
  double per_copied_megabyte = 0.1323;
  double per_million_copied_places = 1.874;  ///< Of whole tiles, however few elements they hold.
  double guard = 2.597;                      ///< Reading a flag, and a kernel that it skips.
  double reduction_launch = 0.716;
  double per_reduced_megabyte = 0.2555;
  double per_million_reduced_outputs = 10.94;
  double per_reduction_round = 1.106;
  double mirror_launch = 1.8;
  double per_mirrored_megabyte = 0.6;
  double real_parts_launch = 1.386;
  double per_megabyte_of_real_parts = 0.331;
  double per_million_packed_weights = 2;
  double per_million_widened_weights = 5.835;
};

/// In cycles of a multiprocessor for each warp, unless said otherwise.
struct OuterCosts {
  double per_item = 28.36;
  double per_run = 7.962;
  double per_term = 2.764;
  double per_complex_term = 12.03;
  double per_loaded_line = 1.46;
  double launch_microseconds = 1.15;
  double latency_per_term = 0.15;  ///< In microseconds.
  double memory_slowdown = 1.134;
};

/// In cycles of a multiprocessor for each block, unless said otherwise.
struct GemvCosts {
  double per_tile = 600;
  double per_step = 550;
  double per_column = 130;
  double launch_microseconds = 2;
  double latency_per_step = 1;  ///< In microseconds.
};

struct Costs {
  HopperCosts hopper;
  MultistageCosts multistage;
  DirectCosts direct;
  PassCosts passes;
  OuterCosts outer;
  GemvCosts gemv;
  /// The Hopper kernel with narrow weights, whose few large streams behave unlike the others.
  HopperCosts mixed_input{.launch = 1.52,
                          .launch_beside_the_last = 0.1826,
                          .cluster_launch = 0.05876,
                          .per_shared_megabyte = 3.035,
                          .per_fetched_megabyte = 6.739,
                          .per_l2_megabyte = 0.05599,
                          .per_thousand_box_rows = 0.2903,
                          .off_sector_share = 0.2565,
                          .off_line_share = 0.0508,
                          .least_k_tile = 0.12,
                          .load_latency = 0.6351,
                          .promoting_latency = 0.09542,
                          .scaling_latency = 0.254,
                          .copying_scales = 0.26,
                          .per_promoted_sum = 0.0003443,
                          .decoding = 0.1811,
                          .decoding_latency = 0.2617,
                          .unhidden_decoding_share = 1.282,
                          .uneven_share = 0.2541,
                          .uneven_share_of_large = 0.09784,
                          .float_decoding_factor = 1.494,
                          .short_groups_factor = 0.8954,
                          .transposed_decoding_factor = 1.5,
                          .column_scales_factor = 3,
                          .transposing_latency = 0.08,
                          .gathering = 0.09859,
                          .per_thousand_gathered_rows = 1.678,
                          .late_start = 2.245,
                          .power_per_million_sums = 0.001247,
                          .power_per_l2_megabyte = 0.007163,
                          .unhidden_memory_share = 0.06665,
                          .narrow_stream_share = 0.02928,
                          .written_share = 0.01043,
                          .off_sector_written_share = 0.05717,
                          .store = 0.05402,
                          .per_stored_megabyte = 15.19,
                          .per_staged_megabyte = 15,
                          .per_held_sum = 0.005877,
                          .transposed_store_factor = 0.8203,
                          .off_sector_store_factor = 1,
                          .word_store_factor = 9.58,
                          .element_store_factor = 37.27,
                          .per_million_operations = 18.21,
                          .tile_change = 0.919,
                          .reduction = 3.004,
                          .reduction_per_part = 0.2941,
                          .reduction_per_megabyte = 3.087,
                          .reduction_per_total_megabyte = 0.3664,
                          .skew_share = 0.1445,
                          .cluster_reduction = 0.01463,
                          .cluster_reduction_per_megabyte = 42.99};
};
inline constexpr Costs h100_costs{};

/// The clock that an H100 drops to under load.
inline constexpr double cycles_per_microsecond = 1755;

/// A maximum with rounded corners: limits that are close to each other cost more than the largest alone.
template <class... Times>
double overlapped(Times... times) {
  const auto eighth_power = [](double time) {
    const double fourth = time * time * (time * time);
    return fourth * fourth;
  };
  return std::sqrt(std::sqrt(std::sqrt((eighth_power(times) + ...))));
}

}  // namespace gemmsmith::detail::cuda
