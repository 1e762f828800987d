// The coefficients of the CUDA cost models, which bench/cost_model/ fits to timings of an H100 and writes here.
#pragma once

#include <cmath>

namespace gemmsmith::detail::cuda {

/// In microseconds unless said otherwise.
struct HopperCosts {
  double launch = 1.441;
  double launch_beside_the_last = 0.9328;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.04844;
  // One k-tile. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 1.946;
  double per_fetched_megabyte = 6.342;  ///< Into one multiprocessor.
  double per_l2_megabyte = 0.09987;
  double per_thousand_box_rows = 1.161;  ///< TMA takes a row of a box at a time.
  // How much more a row costs if the rows do not start on sectors of 32 bytes, or on lines of 128.
  double off_sector_share = 1.026;
  double off_line_share = 0.2032;
  double least_k_tile = 0.1398;
  double load_latency = 0.8539;  ///< Spread over the stages.
  double promoting_latency = 0.09542;
  double scaling_latency = 0.254;
  double per_promoted_sum = 0.0003443;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double unhidden_decoding_share = 0.566;
  double uneven_share = 0.8839;
  // How much longer it takes for FP8 and FP4, for groups of 16 or 32, and for transposed weights.
  double float_decoding_factor = 1.2;
  double short_groups_factor = 1.15;
  double transposed_decoding_factor = 1.5;
  double column_scales_factor = 3;
  double transposing_latency = 0.08;
  double gathering = 0.1;
  double per_thousand_gathered_rows = 1.5;
  double passed_rows_power = 0.4;
  // For the whole launch.
  double late_start = 1.2;
  double power_per_million_sums = 0.001061;
  double power_per_l2_megabyte = 0.004494;
  double unhidden_memory_share = 0.1031;
  double narrow_stream_share = 0.01701;
  double written_share = 0.04177;  ///< How much longer memory takes to write D than to read as much.
  double off_sector_written_share = 0.2287;
  // One tile's results.
  double store = 0.02438;
  double per_stored_megabyte = 5.387;
  double per_held_sum = 0.005797;
  double transposed_store_factor = 4.56;
  double off_sector_store_factor = 1.799;
  double word_store_factor = 12.66;
  double element_store_factor = 31.01;
  double per_million_operations = 10.3;
  double tile_change = 0.5559;
  // Reducing partial sums.
  double reduction = 1.409;
  double reduction_per_part = 0.2875;
  double reduction_per_megabyte = 4.036;
  double reduction_per_total_megabyte = 0.3716;
  double skew_share = 0.4186;  ///< Of their loads, which workers at different k-tiles no longer find in L2.
  double cluster_reduction = 0.0155;
  double cluster_reduction_per_megabyte = 7.606;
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
  UnitCosts f32_fma{1.101, 0.2227, 1.205, 60.04, 0.7303};
  UnitCosts c64_fma{1.167, 0.2974, 1.362, 29.11, 1.088};
  UnitCosts narrow_mma{0.4982, 0.2925, 1.895, 218.4, 1.361};
  UnitCosts tf32_mma{0.7263, 2.827, 1.284, 59.13, 1.193};
  UnitCosts f64_mma{0.5946, 0.5469, 2.003, 34.8, 1.33};
  UnitCosts c128_mma{0.6664, 0.8771, 2.07, 17.83, 1.656};
  UnitCosts f32_pieces{0.7934, 7.322, 1.6, 67.97, 1.073};
  UnitCosts c64_pieces{0.932, 13.16, 1.219, 47.82, 1.953};
  double per_copy = 20.34;
  double per_narrow_copy = 13.78;
  double per_register_copy = 9.063;
  double per_edge_copy = 1.989;
  double setup = 274.2;
  double setup_alone = 1.58;  ///< As `alone`, outside the main loop.
  double per_held_accumulator = 31.92;
  double per_stored_vector = 5.563;
  double per_stored_element = 10.68;
  double per_scattered_element = 32.57;
  double per_operation = 1.262;
  double first_load = 87.44;
  double load_latency = 417.4;  ///< Spread over the stages.
  double held_copy_latency = 700;
  double per_fetched_byte = 0.02639;  ///< Into one multiprocessor.
  double per_l2_byte = 0.0001704;
  double per_block = 103.5;  ///< Of a multiprocessor, which starts no more than one block at a time.
  // The bytes that are wasted on each run of contiguous ones.
  double fetched_run_bytes = 16.1;
  double read_run_bytes = 41.43;
  double written_run_bytes = 8.197;
  double off_sector_run_bytes = 50.89;  ///< More, if D's rows do not start on sectors.
  double launch_microseconds = 0.8818;
  double memory_slowdown = 0.7822;
  double unhidden_share = 0.388;
};

/// In cycles of one warp scheduler unless said otherwise.
struct DirectCosts {
  double setup = 327.7;
  double per_multiply_add = 2.113;
  double per_load = 8.914;
  double per_widening = 0.6557;
  double per_shuffle = 7.821;
  double per_store = 42.98;
  double per_loaded_line = 1.439;  ///< Of L1, which four schedulers share.
  double per_stored_sector = 2.56;
  double per_fetched_byte = 0.0182;  ///< Into one multiprocessor.
  double first_load = 47.55;
  double load_latency = 724.6;
  double alone = 1.917;
  double block_reduction = 523.7;
  double launch_microseconds = 0.3689;
  double memory_slowdown = 0.915;
  double written_run_bytes = 14.89;
  double short_run_bytes = 5.936;  ///< What memory wastes on each run of contiguous bytes that a warp reads.
  double unhidden_share = 0.5759;
};

/// Of the passes around inner products, in microseconds.
struct PassCosts {
  double copy_launch = 2.981;
  double per_copied_megabyte = 0.2028;
  double per_million_copied_places = 1.707;  ///< Of whole tiles, however few elements they hold.
  double guard = 1.915;                      ///< Reading a flag, and a kernel that it skips.
  double reduction_launch = 0.6988;
  double per_reduced_megabyte = 0.2045;
  double per_million_reduced_outputs = 13.59;
  double per_reduction_round = 0.8526;
  double mirror_launch = 1.8;
  double per_mirrored_megabyte = 0.6;
  double real_parts_launch = 1.5;
  double per_megabyte_of_real_parts = 0.6;
};

/// In cycles of a multiprocessor for a warp's elements, unless said otherwise.
struct OuterCosts {
  double per_element = 6;
  double per_term = 1;
  double per_complex_term = 2;
  double per_loaded_line = 1;
  double launch_microseconds = 1.3;
  double latency_per_term = 0.1;  ///< In microseconds.
  double memory_slowdown = 1.1;
};

struct Costs {
  HopperCosts hopper;
  MultistageCosts multistage;
  DirectCosts direct;
  PassCosts passes;
  OuterCosts outer;
  /// The Hopper kernel with narrow weights, whose few large streams behave unlike the others.
  HopperCosts mixed_input{.launch = 2,
                          .launch_beside_the_last = 0.396,
                          .cluster_launch = 0.187,
                          .per_shared_megabyte = 3.2,
                          .per_fetched_megabyte = 8.02,
                          .per_l2_megabyte = 0.0826,
                          .per_thousand_box_rows = 0.2903,
                          .off_sector_share = 0.2565,
                          .off_line_share = 0.0508,
                          .least_k_tile = 0.12,
                          .load_latency = 0.961,
                          .promoting_latency = 0.09542,
                          .scaling_latency = 0.254,
                          .per_promoted_sum = 0.0003443,
                          .decoding = 0.181,
                          .decoding_latency = 0.347,
                          .unhidden_decoding_share = 0.566,
                          .uneven_share = 0.395,
                          .float_decoding_factor = 1.2,
                          .short_groups_factor = 1.15,
                          .transposed_decoding_factor = 1.5,
                          .column_scales_factor = 3,
                          .transposing_latency = 0.08,
                          .gathering = 0.1,
                          .per_thousand_gathered_rows = 1.5,
                          .passed_rows_power = 0.4,
                          .late_start = 1.2,
                          .power_per_million_sums = 0.00129,
                          .power_per_l2_megabyte = 0.00842,
                          .unhidden_memory_share = 0.112,
                          .narrow_stream_share = 0.04,
                          .written_share = 0.01044,
                          .off_sector_written_share = 0.05717,
                          .store = 0.0548,
                          .per_stored_megabyte = 5.08,
                          .per_held_sum = 0.00272,
                          .transposed_store_factor = 1.09,
                          .off_sector_store_factor = 1,
                          .word_store_factor = 9.58,
                          .element_store_factor = 9.58,
                          .per_million_operations = 10.3,
                          .tile_change = 0.705,
                          .reduction = 1.33,
                          .reduction_per_part = 0.429,
                          .reduction_per_megabyte = 4.45,
                          .reduction_per_total_megabyte = 0.181,
                          .skew_share = 0.305,
                          .cluster_reduction = 0.0244,
                          .cluster_reduction_per_megabyte = 25.2};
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
