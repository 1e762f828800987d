// The coefficients of the CUDA cost models, which bench/cost_model/ fits to timings of an H100 and writes here.
#pragma once

#include <cmath>

namespace gemmsmith::detail::cuda {

/// In microseconds unless said otherwise.
struct HopperCosts {
  double launch = 1.581;
  double launch_beside_the_last = 1.024;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.03307;
  // One k-tile. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 2.021;
  double per_fetched_megabyte = 6.068;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.1013;
  double per_thousand_box_rows = 1.169;  ///< TMA takes a row of a box at a time.
  // How much more a row costs if the rows do not start on sectors of 32 bytes, or on lines of 128.
  double off_sector_share = 1.177;
  double off_line_share = 0.4228;
  double least_k_tile = 0.1466;
  double load_latency = 0.9691;  ///< Spread over the stages.
  double promoting_latency = 0.0943;
  double scaling_latency = 0.1217;
  double copying_scales = 0.29;
  double per_promoted_sum = 0.0006331;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double unhidden_decoding_share = 0.566;
  double uneven_share = 0.8246;
  double uneven_share_of_large = 0.8112;  ///< For blocks of two consumers, outside a cluster.
  // How much longer it takes for FP8 and FP4, for groups of 16 or 32, and for transposed weights.
  double float_decoding_factor = 1.2;
  double short_groups_factor = 1.15;
  double transposed_decoding_factor = 1.5;
  double column_scales_factor = 4.974;
  double transposing_latency = 0.1598;
  double gathering = 0.2306;
  double per_thousand_gathered_rows = 0.5089;
  // For the whole launch.
  double late_start = 2.558;
  double power_per_million_sums = 0.0008988;
  double power_per_l2_megabyte = 0.003415;
  double unhidden_memory_share = 0.08691;
  double narrow_stream_share = 0.007472;
  double written_share = 0.04942;  ///< How much longer memory takes to write D than to read as much.
  double off_sector_written_share = 0.5334;
  // One tile's results.
  double store = 0.01492;
  double per_stored_megabyte = 4.209;
  double per_staged_megabyte = 8.061;
  double per_held_sum = 0.005438;
  double transposed_store_factor = 3.211;
  double off_sector_store_factor = 1.965;
  double word_store_factor = 23.45;
  double element_store_factor = 42.92;
  double per_million_operations = 19.55;
  double tile_change = 0.4595;
  // Reducing partial sums.
  double reduction = 1.486;
  double reduction_per_part = 0.2022;
  double reduction_per_megabyte = 8.453;
  double reduction_per_total_megabyte = 0.3452;
  double skew_share = 0.4097;  ///< Of their loads, which workers at different k-tiles no longer find in L2.
  double cluster_reduction = 0.0103;
  double cluster_reduction_per_megabyte = 3.337;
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
  UnitCosts f32_fma{1.022, 0.2396, 1.097, 42.15, 0.7905};
  UnitCosts c64_fma{1.095, 0.2924, 1.541, 25.26, 0.8954};
  UnitCosts narrow_mma{0.2714, 2.09, 1.803, 78.93, 1.231};
  UnitCosts tf32_mma{0.5129, 3.62, 1.374, 99.76, 1.05};
  UnitCosts f64_mma{0.5854, 0.49, 1.662, 40.38, 1.224};
  UnitCosts c128_mma{0.6311, 0.8457, 1.966, 14.24, 1.595};
  UnitCosts f32_pieces{0.6822, 7.069, 1.575, 63.47, 1.169};
  UnitCosts c64_pieces{0.9313, 15.37, 0.9683, 51.28, 1.631};
  double per_copy = 25.48;
  double per_narrow_copy = 17.51;
  double per_register_copy = 12.22;
  double per_edge_copy = 1.451;
  double setup = 297.6;
  double setup_alone = 1.843;  ///< As `alone`, outside the main loop.
  double per_held_accumulator = 22.54;
  double per_stored_vector = 9.988;
  double per_stored_element = 2.081;
  double per_scattered_element = 43.58;
  double per_operation = 3.189;
  double first_load = 73.06;
  double load_latency = 422.6;  ///< Spread over the stages.
  double held_copy_latency = 772.7;
  double per_fetched_byte = 0.01493;  ///< Into one multiprocessor.
  double per_l2_byte = 0.000116;
  double per_block = 109.8;  ///< Of a multiprocessor, which starts no more than one block at a time.
  // The bytes that are wasted on each run of contiguous ones.
  double fetched_run_bytes = 14.84;
  double read_run_bytes = 39.54;
  double written_run_bytes = 11.15;
  double off_sector_run_bytes = 155.3;  ///< More, if D's rows do not start on sectors.
  double launch_microseconds = 0.9256;
  double memory_slowdown = 0.6118;
  double unhidden_share = 0.4108;
};

/// In cycles of one warp scheduler unless said otherwise.
struct DirectCosts {
  double setup = 350.2;
  double per_multiply_add = 2.231;
  double per_load = 8.207;
  double per_widening = 0.8593;
  double per_shuffle = 9.816;
  double per_store = 48.13;
  double per_loaded_line = 1.56;  ///< Of L1, which four schedulers share.
  double per_stored_sector = 2.901;
  double per_fetched_byte = 0.01869;  ///< Into one multiprocessor.
  double first_load = 28.26;
  double load_latency = 685.5;
  double alone = 2.124;
  double block_reduction = 533.9;
  double launch_microseconds = 0.2781;
  double memory_slowdown = 0.8899;
  double written_run_bytes = 31.84;
  double short_run_bytes = 5.82;  ///< What memory wastes on each run of contiguous bytes that a warp reads.
  double unhidden_share = 0.5122;
};

/// Of the passes around inner products, in microseconds.
struct PassCosts {
  double copy_launch = 2.638;
  double per_copied_megabyte = 0.1344;
  double per_million_copied_places = 1.845;  ///< Of whole tiles, however few elements they hold.
  double guard = 2.752;                      ///< Reading a flag, and a kernel that it skips.
  double reduction_launch = 0.689;
  double per_reduced_megabyte = 0.2618;
  double per_million_reduced_outputs = 11.7;
  double per_reduction_round = 1.141;
  double mirror_launch = 1.8;
  double per_mirrored_megabyte = 0.6;
  double real_parts_launch = 1.367;
  double per_megabyte_of_real_parts = 0.3062;
  double per_million_packed_weights = 2;
  double per_million_widened_weights = 5.756;
};

/// In cycles of a multiprocessor for each warp, unless said otherwise.
struct OuterCosts {
  double per_item = 29.27;
  double per_run = 6.941;
  double per_term = 3.04;
  double per_complex_term = 12.57;
  double per_loaded_line = 1.376;
  double launch_microseconds = 1.146;
  double latency_per_term = 0.1518;  ///< In microseconds.
  double memory_slowdown = 1.132;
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
  HopperCosts mixed_input{.launch = 1.235,
                          .launch_beside_the_last = 0.1528,
                          .cluster_launch = 0.03597,
                          .per_shared_megabyte = 3.032,
                          .per_fetched_megabyte = 6.736,
                          .per_l2_megabyte = 0.05553,
                          .per_thousand_box_rows = 0.2903,
                          .off_sector_share = 0.2565,
                          .off_line_share = 0.0508,
                          .least_k_tile = 0.12,
                          .load_latency = 0.6048,
                          .promoting_latency = 0.09542,
                          .scaling_latency = 0.254,
                          .copying_scales = 0.26,
                          .per_promoted_sum = 0.0003443,
                          .decoding = 0.1953,
                          .decoding_latency = 0.2642,
                          .unhidden_decoding_share = 1.302,
                          .uneven_share = 0.1703,
                          .uneven_share_of_large = 0.09308,
                          .float_decoding_factor = 1.33,
                          .short_groups_factor = 0.9406,
                          .transposed_decoding_factor = 1.5,
                          .column_scales_factor = 3,
                          .transposing_latency = 0.08,
                          .gathering = 0.09707,
                          .per_thousand_gathered_rows = 1.644,
                          .late_start = 2.186,
                          .power_per_million_sums = 0.001238,
                          .power_per_l2_megabyte = 0.00753,
                          .unhidden_memory_share = 0.0697,
                          .narrow_stream_share = 0.02446,
                          .written_share = 0.01043,
                          .off_sector_written_share = 0.05717,
                          .store = 0.05655,
                          .per_stored_megabyte = 10.55,
                          .per_staged_megabyte = 15,
                          .per_held_sum = 0.005064,
                          .transposed_store_factor = 0.6585,
                          .off_sector_store_factor = 0.9986,
                          .word_store_factor = 9.58,
                          .element_store_factor = 30.78,
                          .per_million_operations = 14.18,
                          .tile_change = 1.235,
                          .reduction = 2.901,
                          .reduction_per_part = 0.2331,
                          .reduction_per_megabyte = 2.614,
                          .reduction_per_total_megabyte = 0.4463,
                          .skew_share = 0.1114,
                          .cluster_reduction = 0.01109,
                          .cluster_reduction_per_megabyte = 18.26};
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
