// The coefficients of the CUDA cost models, which bench/cost_model/ fits to timings of an H100 and writes here.
#pragma once

#include <cmath>

namespace gemmsmith::detail::cuda {

/// In microseconds unless said otherwise.
struct HopperCosts {
  double launch = 1.489;
  double launch_beside_the_last = 0.9729;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.04306;
  // One k-tile. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 1.961;
  double per_fetched_megabyte = 6.451;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.1024;
  double per_thousand_box_rows = 1.2;  ///< TMA takes a row of a box at a time.
  // How much more a row costs if the rows do not start on sectors of 32 bytes, or on lines of 128.
  double off_sector_share = 1.069;
  double off_line_share = 0.2254;
  double least_k_tile = 0.1436;
  double load_latency = 0.8321;  ///< Spread over the stages.
  double promoting_latency = 0.09554;
  double scaling_latency = 0.1918;
  double per_promoted_sum = 0.000414;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double unhidden_decoding_share = 0.566;
  double uneven_share = 1.068;
  // How much longer it takes for FP8 and FP4, for groups of 16 or 32, and for transposed weights.
  double float_decoding_factor = 1.2;
  double short_groups_factor = 1.15;
  double transposed_decoding_factor = 1.5;
  double column_scales_factor = 4.443;
  double transposing_latency = 0.07238;
  double gathering = 0.1595;
  double per_thousand_gathered_rows = 1.189;
  double passed_rows_power = 0.2977;
  // For the whole launch.
  double late_start = 1.776;
  double power_per_million_sums = 0.001013;
  double power_per_l2_megabyte = 0.003858;
  double unhidden_memory_share = 0.1166;
  double narrow_stream_share = 0.01497;
  double written_share = 0.0428;  ///< How much longer memory takes to write D than to read as much.
  double off_sector_written_share = 0.2487;
  // One tile's results.
  double store = 0.0224;
  double per_stored_megabyte = 5.179;
  double per_held_sum = 0.005961;
  double transposed_store_factor = 3.295;
  double off_sector_store_factor = 1.701;
  double word_store_factor = 13.49;
  double element_store_factor = 46.34;
  double per_million_operations = 11.92;
  double tile_change = 0.5174;
  // Reducing partial sums.
  double reduction = 1.477;
  double reduction_per_part = 0.2458;
  double reduction_per_megabyte = 4.806;
  double reduction_per_total_megabyte = 0.4159;
  double skew_share = 0.3998;  ///< Of their loads, which workers at different k-tiles no longer find in L2.
  double cluster_reduction = 0.01394;
  double cluster_reduction_per_megabyte = 6.208;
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
  UnitCosts f32_fma{1.025, 0.2255, 1.018, 62.43, 0.8269};
  UnitCosts c64_fma{1.195, 0.2968, 1.431, 28.38, 0.8929};
  UnitCosts narrow_mma{0.5158, 0.3411, 2.565, 139.3, 1.529};
  UnitCosts tf32_mma{0.7189, 3.817, 1.48, 75.72, 1.105};
  UnitCosts f64_mma{0.5398, 0.5373, 1.965, 36.74, 1.416};
  UnitCosts c128_mma{0.6753, 0.8791, 1.926, 17.7, 1.705};
  UnitCosts f32_pieces{0.7865, 6.965, 1.517, 64.37, 1.129};
  UnitCosts c64_pieces{0.9798, 14.52, 0.9677, 49.62, 1.839};
  double per_copy = 24;
  double per_narrow_copy = 15.3;
  double per_register_copy = 9.738;
  double per_edge_copy = 2.064;
  double setup = 228.2;
  double setup_alone = 1.471;  ///< As `alone`, outside the main loop.
  double per_held_accumulator = 32.94;
  double per_stored_vector = 5.544;
  double per_stored_element = 12.21;
  double per_scattered_element = 38.45;
  double per_operation = 1.257;
  double first_load = 79.75;
  double load_latency = 417.7;  ///< Spread over the stages.
  double held_copy_latency = 702.4;
  double per_fetched_byte = 0.02107;  ///< Into one multiprocessor.
  double per_l2_byte = 0.0001525;
  double per_block = 103.7;  ///< Of a multiprocessor, which starts no more than one block at a time.
  // The bytes that are wasted on each run of contiguous ones.
  double fetched_run_bytes = 15.65;
  double read_run_bytes = 37.27;
  double written_run_bytes = 8.123;
  double off_sector_run_bytes = 53.47;  ///< More, if D's rows do not start on sectors.
  double launch_microseconds = 0.9451;
  double memory_slowdown = 0.6963;
  double unhidden_share = 0.3904;
};

/// In cycles of one warp scheduler unless said otherwise.
struct DirectCosts {
  double setup = 326.5;
  double per_multiply_add = 1.969;
  double per_load = 8.876;
  double per_widening = 0.5457;
  double per_shuffle = 9.132;
  double per_store = 49.09;
  double per_loaded_line = 1.538;  ///< Of L1, which four schedulers share.
  double per_stored_sector = 2.941;
  double per_fetched_byte = 0.0189;  ///< Into one multiprocessor.
  double first_load = 44.13;
  double load_latency = 684.3;
  double alone = 2.089;
  double block_reduction = 495.8;
  double launch_microseconds = 0.3353;
  double memory_slowdown = 0.841;
  double written_run_bytes = 23.85;
  double short_run_bytes = 5.778;  ///< What memory wastes on each run of contiguous bytes that a warp reads.
  double unhidden_share = 0.599;
};

/// Of the passes around inner products, in microseconds.
struct PassCosts {
  double copy_launch = 2.781;
  double per_copied_megabyte = 0.1537;
  double per_million_copied_places = 1.799;  ///< Of whole tiles, however few elements they hold.
  double guard = 1.994;                      ///< Reading a flag, and a kernel that it skips.
  double reduction_launch = 0.7803;
  double per_reduced_megabyte = 0.1864;
  double per_million_reduced_outputs = 13.2;
  double per_reduction_round = 1.008;
  double mirror_launch = 1.8;
  double per_mirrored_megabyte = 0.6;
  double real_parts_launch = 1.472;
  double per_megabyte_of_real_parts = 0.4781;
};

/// In cycles of a multiprocessor for a warp's elements, unless said otherwise.
struct OuterCosts {
  double per_element = 8.842;
  double per_term = 1.192;
  double per_complex_term = 2.122;
  double per_loaded_line = 2.906;
  double launch_microseconds = 1.236;
  double latency_per_term = 0.2413;  ///< In microseconds.
  double memory_slowdown = 1.128;
};

struct Costs {
  HopperCosts hopper;
  MultistageCosts multistage;
  DirectCosts direct;
  PassCosts passes;
  OuterCosts outer;
  /// The Hopper kernel with narrow weights, whose few large streams behave unlike the others.
  HopperCosts mixed_input{.launch = 1.713,
                          .launch_beside_the_last = 0.3665,
                          .cluster_launch = 0.1503,
                          .per_shared_megabyte = 3.175,
                          .per_fetched_megabyte = 7.64,
                          .per_l2_megabyte = 0.0728,
                          .per_thousand_box_rows = 0.2903,
                          .off_sector_share = 0.2565,
                          .off_line_share = 0.0508,
                          .least_k_tile = 0.12,
                          .load_latency = 0.8573,
                          .promoting_latency = 0.09542,
                          .scaling_latency = 0.254,
                          .per_promoted_sum = 0.0003443,
                          .decoding = 0.1739,
                          .decoding_latency = 0.3685,
                          .unhidden_decoding_share = 0.795,
                          .uneven_share = 0.3964,
                          .float_decoding_factor = 1.253,
                          .short_groups_factor = 1.066,
                          .transposed_decoding_factor = 1.5,
                          .column_scales_factor = 3,
                          .transposing_latency = 0.08,
                          .gathering = 0.1018,
                          .per_thousand_gathered_rows = 1.562,
                          .passed_rows_power = 0.4,
                          .late_start = 1.228,
                          .power_per_million_sums = 0.001318,
                          .power_per_l2_megabyte = 0.01101,
                          .unhidden_memory_share = 0.1036,
                          .narrow_stream_share = 0.0385,
                          .written_share = 0.01044,
                          .off_sector_written_share = 0.05717,
                          .store = 0.05479,
                          .per_stored_megabyte = 7.842,
                          .per_held_sum = 0.002787,
                          .transposed_store_factor = 1.081,
                          .off_sector_store_factor = 1,
                          .word_store_factor = 9.58,
                          .element_store_factor = 14.93,
                          .per_million_operations = 14.34,
                          .tile_change = 0.7033,
                          .reduction = 2.34,
                          .reduction_per_part = 0.3005,
                          .reduction_per_megabyte = 4.241,
                          .reduction_per_total_megabyte = 0.2722,
                          .skew_share = 0.2612,
                          .cluster_reduction = 0.02205,
                          .cluster_reduction_per_megabyte = 20.38};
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
