// The coefficients of the CUDA cost models, which bench/cost_model/ fits to timings of an H100 and writes here.
#pragma once

#include <cmath>

namespace gemmsmith::detail::cuda {

/// In microseconds unless said otherwise.
struct HopperCosts {
  double launch = 1.588;
  double launch_beside_the_last = 1.031;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.03168;
  // One k-tile. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 2.02;
  double per_fetched_megabyte = 5.935;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.1014;
  double per_thousand_box_rows = 1.142;  ///< TMA takes a row of a box at a time.
  // How much more a row costs if the rows do not start on sectors of 32 bytes, or on lines of 128.
  double off_sector_share = 1.233;
  double off_line_share = 0.457;
  double least_k_tile = 0.1465;
  double load_latency = 0.9717;  ///< Spread over the stages.
  double promoting_latency = 0.09358;
  double scaling_latency = 0.1205;
  double copying_scales = 0.2893;
  double per_promoted_sum = 0.0006561;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double unhidden_decoding_share = 0.566;
  double uneven_share = 0.8363;
  double uneven_share_of_large = 0.8434;  ///< For blocks of two consumers, outside a cluster.
  // How much longer it takes for FP8 and FP4, for groups of 16 or 32, and for transposed weights.
  double float_decoding_factor = 1.2;
  double short_groups_factor = 1.15;
  double transposed_decoding_factor = 1.5;
  double column_scales_factor = 4.8;
  double transposing_latency = 0.1806;
  double gathering = 0.2342;
  double per_thousand_gathered_rows = 0.4676;
  // For the whole launch.
  double late_start = 2.551;
  double power_per_million_sums = 0.0008682;
  double power_per_l2_megabyte = 0.003376;
  double unhidden_memory_share = 0.08695;
  double narrow_stream_share = 0.006619;
  double written_share = 0.04997;  ///< How much longer memory takes to write D than to read as much.
  double off_sector_written_share = 0.5624;
  // One tile's results.
  double store = 0.0135;
  double per_stored_megabyte = 4.158;
  double per_staged_megabyte = 7.064;
  double per_held_sum = 0.005439;
  double transposed_store_factor = 3.343;
  double off_sector_store_factor = 1.888;
  double word_store_factor = 23.15;
  double element_store_factor = 44.05;
  double per_million_operations = 20.66;
  double tile_change = 0.4543;
  // Reducing partial sums.
  double reduction = 1.485;
  double reduction_per_part = 0.1965;
  double reduction_per_megabyte = 8.952;
  double reduction_per_total_megabyte = 0.3316;
  double skew_share = 0.4103;  ///< Of their loads, which workers at different k-tiles no longer find in L2.
  double cluster_reduction = 0.009857;
  double cluster_reduction_per_megabyte = 3.032;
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
  UnitCosts f32_fma{1.02, 0.2427, 1.096, 39.22, 0.7955};
  UnitCosts c64_fma{1.105, 0.2913, 1.533, 24.63, 0.8921};
  UnitCosts narrow_mma{0.2175, 2.068, 1.844, 78.03, 1.229};
  UnitCosts tf32_mma{0.4858, 3.542, 1.364, 104.7, 1.066};
  UnitCosts f64_mma{0.5511, 0.4811, 1.67, 42.24, 1.214};
  UnitCosts c128_mma{0.6224, 0.8371, 1.985, 13.49, 1.579};
  UnitCosts f32_pieces{0.6796, 7.038, 1.573, 62.4, 1.168};
  UnitCosts c64_pieces{0.8819, 15.38, 0.9863, 52.02, 1.612};
  double per_copy = 26.41;
  double per_narrow_copy = 17.85;
  double per_register_copy = 12.64;
  double per_edge_copy = 1.385;
  double setup = 304.5;
  double setup_alone = 1.839;  ///< As `alone`, outside the main loop.
  double per_held_accumulator = 21.89;
  double per_stored_vector = 11.06;
  double per_stored_element = 1.664;
  double per_scattered_element = 43.99;
  double per_operation = 3.021;
  double first_load = 70.8;
  double load_latency = 424.1;  ///< Spread over the stages.
  double held_copy_latency = 769.6;
  double per_fetched_byte = 0.0145;  ///< Into one multiprocessor.
  double per_l2_byte = 0.0001129;
  double per_block = 111.9;  ///< Of a multiprocessor, which starts no more than one block at a time.
  // The bytes that are wasted on each run of contiguous ones.
  double fetched_run_bytes = 14.76;
  double read_run_bytes = 40.24;
  double written_run_bytes = 12.11;
  double off_sector_run_bytes = 159.1;  ///< More, if D's rows do not start on sectors.
  double launch_microseconds = 0.9244;
  double memory_slowdown = 0.6118;
  double unhidden_share = 0.4041;
  double unhidden_share_alone = 0.8232;  ///< With no other block to multiply while one starts or stores.
};

/// In cycles of one warp scheduler unless said otherwise.
struct DirectCosts {
  double setup = 351.6;
  double per_multiply_add = 2.243;
  double per_load = 8.24;
  double per_widening = 0.8472;
  double per_shuffle = 9.616;
  double per_store = 47.62;
  double per_loaded_line = 1.557;  ///< Of L1, which four schedulers share.
  double per_stored_sector = 2.925;
  double per_fetched_byte = 0.01878;  ///< Into one multiprocessor.
  double first_load = 25.95;
  double load_latency = 684.7;
  double alone = 2.13;
  double block_reduction = 533.2;
  double launch_microseconds = 0.2775;
  double memory_slowdown = 0.8906;
  double written_run_bytes = 32.43;
  double short_run_bytes = 6.024;  ///< What memory wastes on each run of contiguous bytes that a warp reads.
  double unhidden_share = 0.508;
};

/// Of the passes around inner products, in microseconds.
struct PassCosts {
  double copy_launch = 2.635;
  double per_copied_megabyte = 0.1365;
  double per_million_copied_places = 1.843;  ///< Of whole tiles, however few elements they hold.
  double guard = 2.834;                      ///< Reading a flag, and a kernel that it skips.
  double reduction_launch = 0.6817;
  double per_reduced_megabyte = 0.2424;
  double per_million_reduced_outputs = 12.09;
  double per_reduction_round = 1.159;
  double mirror_launch = 1.8;
  double per_mirrored_megabyte = 0.6;
  double real_parts_launch = 1.349;
  double per_megabyte_of_real_parts = 0.2854;
  double per_million_packed_weights = 2;
  double per_million_widened_weights = 5.787;
};

/// In cycles of a multiprocessor for each warp, unless said otherwise.
struct OuterCosts {
  double per_item = 30.23;
  double per_run = 6.2;
  double per_term = 3.209;
  double per_complex_term = 12.79;
  double per_loaded_line = 1.337;
  double launch_microseconds = 1.144;
  double latency_per_term = 0.1524;  ///< In microseconds.
  double memory_slowdown = 1.135;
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
  HopperCosts mixed_input{.launch = 1.188,
                          .launch_beside_the_last = 0.1339,
                          .cluster_launch = 0.02605,
                          .per_shared_megabyte = 3.038,
                          .per_fetched_megabyte = 6.754,
                          .per_l2_megabyte = 0.05518,
                          .per_thousand_box_rows = 0.2903,
                          .off_sector_share = 0.2565,
                          .off_line_share = 0.0508,
                          .least_k_tile = 0.12,
                          .load_latency = 0.5881,
                          .promoting_latency = 0.09542,
                          .scaling_latency = 0.254,
                          .copying_scales = 0.26,
                          .per_promoted_sum = 0.0003443,
                          .decoding = 0.1962,
                          .decoding_latency = 0.2601,
                          .unhidden_decoding_share = 1.31,
                          .uneven_share = 0.1462,
                          .uneven_share_of_large = 0.08735,
                          .float_decoding_factor = 1.317,
                          .short_groups_factor = 0.9481,
                          .transposed_decoding_factor = 1.5,
                          .column_scales_factor = 3,
                          .transposing_latency = 0.08,
                          .gathering = 0.09559,
                          .per_thousand_gathered_rows = 1.616,
                          .late_start = 2.148,
                          .power_per_million_sums = 0.00124,
                          .power_per_l2_megabyte = 0.008272,
                          .unhidden_memory_share = 0.07298,
                          .narrow_stream_share = 0.02093,
                          .written_share = 0.01043,
                          .off_sector_written_share = 0.05717,
                          .store = 0.05897,
                          .per_stored_megabyte = 9.35,
                          .per_staged_megabyte = 15,
                          .per_held_sum = 0.004867,
                          .transposed_store_factor = 0.5648,
                          .off_sector_store_factor = 0.9974,
                          .word_store_factor = 9.58,
                          .element_store_factor = 30.86,
                          .per_million_operations = 12.46,
                          .tile_change = 1.317,
                          .reduction = 2.962,
                          .reduction_per_part = 0.2264,
                          .reduction_per_megabyte = 2.4,
                          .reduction_per_total_megabyte = 0.4655,
                          .skew_share = 0.09283,
                          .cluster_reduction = 0.009126,
                          .cluster_reduction_per_megabyte = 14.41};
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
