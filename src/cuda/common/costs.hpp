// The coefficients of the CUDA cost models, which bench/cost_model/ fits to timings of an H100 and writes here.
#pragma once

#include <cmath>

namespace gemmsmith::detail::cuda {

/// In microseconds unless said otherwise.
struct HopperCosts {
  double launch = 1.655;
  double launch_beside_the_last = 1.021;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.0305;
  // One k-tile. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 2.043;
  double per_fetched_megabyte = 7.541;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.1019;
  double per_thousand_box_rows = 1.146;  ///< TMA takes a row of a box at a time.
  // How much more a row costs if the rows do not start on sectors of 32 bytes, or on lines of 128.
  double off_sector_share = 1.303;
  double off_line_share = 0.3876;
  double least_k_tile = 0.1365;
  double load_latency = 0.8875;    ///< Spread over the stages.
  double memory_latency = 0.1809;  ///< More, for the share of loads that miss L2.
  double promoting_latency = 0.09083;
  double scaling_latency = 0.1085;
  double copying_scales = 0.2751;
  double per_promoted_sum = 0.0007428;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double shortest_groups_latency = 0.4;  ///< With groups of 16, whose scales come a k-tile ahead.
  double unhidden_decoding_share = 0.566;
  double uneven_share = 0.4336;
  double uneven_share_of_large = 0.6943;  ///< For blocks of two consumers, outside a cluster.
  // How much longer it takes for FP8 and FP4, for groups of 16 or 32, and for transposed weights.
  double float_decoding_factor = 1.2;
  double short_groups_factor = 1.15;
  double transposed_decoding_factor = 1.5;
  double column_scales_factor = 4.332;
  double transposing_latency = 0.09407;
  double gathering = 0.2608;
  double per_thousand_gathered_rows = 0.4361;
  // For the whole launch.
  double late_start = 1.786;
  double power_per_million_sums = 0.0007861;
  double power_per_l2_megabyte = 0.003034;
  double unhidden_memory_share = 0.09895;
  double narrow_stream_share = 0.005769;
  double written_share = 0.04562;  ///< How much longer memory takes to write D than to read as much.
  double off_sector_written_share = 0.6565;
  // One tile's results.
  double store = 0.01173;
  double per_stored_megabyte = 3.072;
  double per_staged_megabyte = 4.899;
  double per_held_sum = 0.005735;
  double transposed_store_factor = 4.153;
  double off_sector_store_factor = 1.864;
  double word_store_factor = 9.444;
  double element_store_factor = 28.88;
  double short_run_share = 0.4368;  ///< More for threads' stores, each time that a subtile's rows go into a cache line.
  double per_million_operations = 22.96;
  double tile_change = 0.4432;
  // Reducing partial sums.
  double reduction = 1.575;
  double reduction_per_part = 0.2175;
  double reduction_per_megabyte = 8.099;
  double reduction_per_total_megabyte = 0.2992;
  double skew_share = 0.3494;  ///< Of their loads, which workers at different k-tiles no longer find in L2.
  double cluster_reduction = 0.009221;
  double cluster_reduction_per_megabyte = 2.586;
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
  UnitCosts f32_fma{1.166, 0.2491, 1.099, 48.62, 0.7255};
  UnitCosts c64_fma{1.173, 0.29, 1.191, 21.48, 0.9484};
  UnitCosts narrow_mma{0.175, 2.264, 1.955, 108, 1.208};
  UnitCosts tf32_mma{0.4914, 4.112, 1.565, 109.1, 0.9807};
  UnitCosts f64_mma{0.7005, 0.4887, 1.515, 50, 1.107};
  UnitCosts c128_mma{0.7646, 0.8466, 1.768, 13.53, 1.599};
  UnitCosts f32_pieces{1.064, 6.075, 1.785, 54.72, 1.492};
  UnitCosts c64_pieces{0.7663, 21.03, 1.326, 62.7, 1.328};
  double per_copy = 14.98;
  double per_narrow_copy = 13.26;
  double per_register_copy = 11.08;
  double per_edge_copy = 1.164;
  double setup = 341.1;
  double setup_alone = 2.144;  ///< As `alone`, outside the main loop.
  double per_held_accumulator = 28.1;
  double per_stored_vector = 10.91;
  double direct_store_share = 0.7275;  ///< What is left of those two where accumulators go straight to D.
  double per_stored_element = 1.379;
  double per_scattered_element = 41.48;
  double per_operation = 2.392;
  double first_load = 56.24;
  double load_latency = 914.1;  ///< Spread over the stages.
  double memory_latency = 607;  ///< More, for the share of loads that miss L2.
  double held_copy_latency = 652;
  double per_fetched_byte = 0.01577;  ///< Into one multiprocessor.
  double per_l2_byte = 0.0001356;
  double per_block = 113.7;  ///< Of a multiprocessor, which starts no more than one block at a time.
  // The bytes that are wasted on each run of contiguous ones.
  double fetched_run_bytes = 15.19;
  double read_run_bytes = 41.88;
  double written_run_bytes = 11.53;
  double off_sector_run_bytes = 173.1;  ///< More, if D's rows do not start on sectors.
  double launch_microseconds = 0.7583;
  double memory_slowdown = 0.7749;
  double unhidden_share = 0.2961;
  double unhidden_share_alone = 1.167;  ///< With no other block to multiply while one starts or stores.
};

/// In cycles of one warp scheduler unless said otherwise.
struct DirectCosts {
  double setup = 364.6;
  double per_multiply_add = 2.67;
  double per_load = 7.92;
  double per_widening = 0.5996;
  double per_shuffle = 9.202;
  double per_store = 40.1;
  double per_loaded_line = 1.43;  ///< Of L1, which four schedulers share.
  double per_stored_sector = 2.533;
  double per_fetched_byte = 0.01885;  ///< Into one multiprocessor.
  double first_load = 20.8;
  double load_latency = 567.7;
  double alone = 2.373;
  double block_reduction = 457.9;
  double launch_microseconds = 0.3315;
  double memory_slowdown = 0.8284;
  double written_run_bytes = 28.22;
  double short_run_bytes = 4.521;  ///< What memory wastes on each run of contiguous bytes that a warp reads.
  double unhidden_share = 0.5433;
};

/// Of the passes around inner products, in microseconds.
struct PassCosts {
  double copy_launch = 1.907;
  double per_copied_megabyte = 0.169;
  double per_million_copied_places = 1.018;  ///< Of whole tiles, however few elements they hold.
  double guard = 5.86;                       ///< Reading a flag, and a kernel that it skips.
  double reduction_launch = 0.6398;
  double per_reduced_megabyte = 0.1766;
  double per_million_reduced_outputs = 13.26;
  double per_reduction_round = 1.469;
  double mirror_launch = 1.8;
  double per_mirrored_megabyte = 0.6;
  double real_parts_launch = 1.161;
  double per_megabyte_of_real_parts = 0.4813;
  double per_million_packed_weights = 2;
  double per_million_widened_weights = 6.584;
};

/// In cycles of a multiprocessor for each warp, unless said otherwise.
struct OuterCosts {
  double per_item = 28.6;
  double per_run = 4.703;
  double per_term = 2.839;
  double per_complex_term = 13.81;
  double per_loaded_line = 1.409;
  double launch_microseconds = 1.165;
  double latency_per_term = 0.1398;  ///< In microseconds.
  double memory_slowdown = 1.118;
};

/// In cycles of a multiprocessor for each block, unless said otherwise.
struct GemvCosts {
  double per_tile = 600;
  double per_step = 550;
  double per_column = 130;
  double launch_microseconds = 2;
  double latency_per_step = 1;  ///< In microseconds.
};

/// What the Hopper kernel's cutting loop adds to HopperCosts, in microseconds.
struct CuttingCosts {
  double start = 0.2341;
  double load_latency = 0.8533;
  double per_k_tile = 0.08367;
  double per_chunk = 0.06915;        ///< Of the producer.
  double shared_per_chunk = 0.1586;  ///< What it keeps shared memory from the tensor cores.
  double per_read_megabyte = 4.466;  ///< Of shared memory, by the tensor cores.
  double memory_slowdown = 1.229;
};

struct Costs {
  HopperCosts hopper;
  MultistageCosts multistage;
  DirectCosts direct;
  PassCosts passes;
  OuterCosts outer;
  GemvCosts gemv;
  CuttingCosts cutting;
  /// The Hopper kernel with narrow weights, whose few large streams behave unlike the others.
  HopperCosts mixed_input{.launch = 1.089,
                          .launch_beside_the_last = 0.1151,
                          .cluster_launch = 0.02164,
                          .per_shared_megabyte = 2.986,
                          .per_fetched_megabyte = 6.607,
                          .per_l2_megabyte = 0.0534,
                          .per_thousand_box_rows = 0.2903,
                          .off_sector_share = 0.2565,
                          .off_line_share = 0.0508,
                          .least_k_tile = 0.12,
                          .load_latency = 0.5688,
                          .memory_latency = 0.3615,
                          .promoting_latency = 0.09542,
                          .scaling_latency = 0.254,
                          .copying_scales = 0.26,
                          .per_promoted_sum = 0.0003443,
                          .decoding = 0.1791,
                          .decoding_latency = 0.2447,
                          .shortest_groups_latency = 0.4698,
                          .unhidden_decoding_share = 1.398,
                          .uneven_share = 0.04699,
                          .uneven_share_of_large = 0.1018,
                          .float_decoding_factor = 1.28,
                          .short_groups_factor = 0.8094,
                          .transposed_decoding_factor = 1.5,
                          .column_scales_factor = 3,
                          .transposing_latency = 0.08,
                          .gathering = 0.09469,
                          .per_thousand_gathered_rows = 1.552,
                          .late_start = 2.102,
                          .power_per_million_sums = 0.001227,
                          .power_per_l2_megabyte = 0.009877,
                          .unhidden_memory_share = 0.0975,
                          .narrow_stream_share = 0.0204,
                          .written_share = 0.01043,
                          .off_sector_written_share = 0.05717,
                          .store = 0.05849,
                          .per_stored_megabyte = 8.874,
                          .per_staged_megabyte = 15,
                          .per_held_sum = 0.01296,
                          .transposed_store_factor = 0.513,
                          .off_sector_store_factor = 0.9975,
                          .word_store_factor = 6,
                          .element_store_factor = 20.9,
                          .short_run_share = 0.1645,
                          .per_million_operations = 12.77,
                          .tile_change = 1.06,
                          .reduction = 3.333,
                          .reduction_per_part = 0.2628,
                          .reduction_per_megabyte = 3.017,
                          .reduction_per_total_megabyte = 0.3739,
                          .skew_share = 0.0974,
                          .cluster_reduction = 0.008051,
                          .cluster_reduction_per_megabyte = 43.07};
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
