// The coefficients of the CUDA cost models, which bench/cost_model/ fits to timings of an H100 and writes here.
#pragma once

#include <cmath>

namespace gemmsmith::detail::cuda {

/// In microseconds unless said otherwise.
struct HopperCosts {
  double launch = 1.774;
  double launch_beside_the_last = 1.108;  ///< When there is room for the next kernel's blocks.
  double cluster_launch = 0.06977;
  // One k-tile. The slowest of these and the tensor cores sets the pace.
  double per_shared_megabyte = 2.991;
  double per_fetched_megabyte = 6.411;  ///< By one multiprocessor.
  double per_received_megabyte = 1;     ///< With what its neighbours fetch for it.
  double per_l2_megabyte = 0.09703;
  double per_thousand_box_rows = 1.208;  ///< TMA takes a row of a box at a time.
  // How much more a row costs if the rows do not start on sectors of 32 bytes, or on lines of 128.
  double off_sector_share = 1.229;
  double off_line_share = 0.3935;
  double least_k_tile = 0.1476;
  double load_latency = 0.5772;    ///< Spread over the stages.
  double memory_latency = 0.3218;  ///< More, for the share of loads that miss L2.
  double promoting_latency = 0.07972;
  double scaling_latency = 0.1074;
  double copying_scales = 0.2838;
  double per_promoted_sum = 0.0007481;
  double decoding = 0.181;  ///< Of 64 lines.
  double decoding_latency = 0.347;
  double shortest_groups_latency = 0.4;  ///< With groups of 16, whose scales come a k-tile ahead.
  double unhidden_decoding_share = 0.566;
  double uneven_share = 0.3223;
  double uneven_share_of_large = 0.4861;  ///< For blocks of two consumers, outside a cluster.
  // How much longer it takes for FP8 and FP4, for groups of 16 or 32, and for transposed weights.
  double float_decoding_factor = 1.2;
  double short_groups_factor = 1.15;
  double transposed_decoding_factor = 1.5;
  double column_scales_factor = 4.289;
  double transposing_latency = 0.1106;
  double gathering = 0.2406;
  double per_thousand_gathered_rows = 0.3982;
  // For the whole launch.
  double late_start = 1.643;
  double power_per_million_sums = 0.0006698;
  double power_per_l2_megabyte = 0.002913;
  double unhidden_memory_share = 0.1938;
  double narrow_stream_share = 0.005062;
  double written_share = 0.06541;  ///< How much longer memory takes to write D than to read as much.
  double off_sector_written_share = 0.6112;
  // One tile's results.
  double store = 0.008711;
  double per_stored_megabyte = 3.343;
  double per_staged_megabyte = 5.261;
  double per_held_sum = 0.003916;
  double transposed_store_factor = 3.616;
  double off_sector_store_factor = 2.685;
  double word_store_factor = 9.821;
  double element_store_factor = 29.21;
  double short_run_share = 0.3366;  ///< More for threads' stores, each time that a subtile's rows go into a cache line.
  double per_million_operations = 21.54;
  double tile_change = 0.3743;
  // Reducing partial sums.
  double reduction = 1.437;
  double reduction_per_part = 0.2125;
  double reduction_per_megabyte = 7.397;
  double reduction_per_total_megabyte = 0.2636;
  double skew_share = 0.3714;     ///< Of their loads, which workers at different k-tiles no longer find in L2.
  double paired_skew_factor = 1;  ///< If each worker has the head of one tile and the tail of another.
  double cluster_reduction = 0.007602;
  double cluster_reduction_per_megabyte = 13.02;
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
  UnitCosts f32_fma{1.063, 0.8382, 1.036, 6.382, 0.7669};
  UnitCosts c64_fma{1.164, 0.1763, 1.12, 2.187, 0.8672};
  UnitCosts narrow_mma{0.04047, 2.855, 1.804, 53.31, 0.9582};
  UnitCosts tf32_mma{0.04123, 2.219, 1.32, 184.5, 1.064};
  UnitCosts f64_mma{0.4685, 3.885, 1.123, 2.532, 1.073};
  UnitCosts c128_mma{0.6274, 4.366, 1.168, 2.419, 1.33};
  UnitCosts f32_pieces{0.8596, 5.582, 1.711, 65.77, 1.395};
  UnitCosts c64_pieces{0.8347, 18.41, 1.254, 9.211, 1.246};
  double per_copy = 28.97;
  double per_narrow_copy = 13.92;
  double per_shifted_copy = 80.08;
  double per_edge_copy = 2.542;
  double hidden_share_of_spread_copies = 0.2891;
  double setup = 289.1;
  double setup_alone = 1.886;  ///< As `alone`, outside the main loop.
  double per_held_accumulator = 21.92;
  double per_stored_vector = 21.93;
  double direct_store_share = 0.5578;  ///< What is left of those two where accumulators go straight to D.
  double per_stored_element = 0.0867;
  double per_scattered_element = 48.47;
  // Where a cluster adds up the parts of k.
  double per_sent_vector = 86.54;
  double per_owned_parcel = 305.4;
  double per_added_parcel = 7.762;
  double cluster_microseconds = 0.03159;
  double per_operation = 4.79;
  double first_load = 4.794;
  double load_latency = 899.1;       ///< Spread over the stages.
  double memory_latency = 64.77;     ///< More, for the share of loads that miss L2.
  double per_fetched_byte = 0.0278;  ///< Into one multiprocessor.
  double per_l2_byte = 0.0002377;
  double per_block = 285.3;  ///< Of a multiprocessor, which starts no more than one block at a time.
  // The bytes that are wasted on each run of contiguous ones.
  double fetched_run_bytes = 4.479;
  double read_run_bytes = 54.74;
  double written_run_bytes = 57.3;
  double off_sector_run_bytes = 91.65;  ///< More, if D's rows do not start on sectors.
  double launch_microseconds = 0.9017;
  double memory_slowdown = 0.8652;
  double unhidden_share = 0.2911;
  double unhidden_share_alone = 1.254;  ///< With no other block to multiply while one starts or stores.
};

/// In cycles of one warp scheduler unless said otherwise.
struct DirectCosts {
  double setup = 365.4;
  double per_multiply_add = 2.229;
  double per_load = 8.263;
  double per_widening = 0.8122;
  double per_shuffle = 7.988;
  double per_store = 39.65;
  double per_loaded_line = 1.423;  ///< Of L1, which four schedulers share.
  double per_stored_sector = 2.291;
  double per_fetched_byte = 0.02351;  ///< Into one multiprocessor.
  double first_load = 14.81;
  double load_latency = 695.5;
  double alone = 2.239;
  double block_reduction = 583.8;
  double launch_microseconds = 0.3197;
  double memory_slowdown = 0.8839;
  double written_run_bytes = 30.06;
  double short_run_bytes = 5.966;  ///< What memory wastes on each run of contiguous bytes that a warp reads.
  double unhidden_share = 0.5912;
};

/// Of the passes around inner products, in microseconds.
struct PassCosts {
  double copy_launch = 1.935;
  double per_copied_megabyte = 0.2353;
  double per_million_copied_places = 0.5983;  ///< Of whole tiles, however few elements they hold.
  double guard = 5.954;                       ///< Reading a flag, and a kernel that it skips.
  double reduction_launch = 0.5844;
  double per_reduced_megabyte = 0.1967;
  double per_million_reduced_outputs = 9.625;
  double per_reduction_round = 1.378;
  double mirror_launch = 1.8;
  double per_mirrored_megabyte = 0.6;
  double real_parts_launch = 0.8637;
  double per_megabyte_of_real_parts = 0.4606;
  double per_million_packed_weights = 2;
  double per_million_repacked_weights = 7;  ///< From another packing, or from its transpose.
  double per_million_widened_weights = 5.158;
};

/// In cycles of a multiprocessor for each warp, unless said otherwise.
struct OuterCosts {
  double per_item = 41.09;
  double per_run = 2.188;
  double per_term = 2.723;
  double per_complex_term = 10.71;
  double per_loaded_line = 1.493;
  double launch_microseconds = 1.134;
  double latency_per_term = 0.2116;  ///< In microseconds.
  double memory_slowdown = 1.069;
};

/// In cycles of a multiprocessor for each block, unless said otherwise.
struct GemvCosts {
  double per_tile = 600;
  double per_step = 550;
  double per_column = 130;
  double launch_microseconds = 2;
  double latency_per_step = 1;  ///< In microseconds.
};

/// In cycles of a multiprocessor for each matrix, unless said otherwise.
struct TinyCosts {
  double per_matrix = 37.22;
  double per_step = 30.06;  ///< Of 16 values of k.
  double per_loaded_line = 0.2064;
  double per_store = 4.204;
  double per_stored_sector = 0.6233;
  double launch_microseconds = 1.551;
  double latency_per_step = 0.61;  ///< In microseconds.
  double memory_slowdown = 1.107;
  double unhidden_share = 0.34;
};

/// What the Hopper kernel's cutting loop adds to HopperCosts, in microseconds.
struct CuttingCosts {
  double start = 0.09659;
  double load_latency = 0.8704;
  double per_k_tile = 0.04972;
  double per_chunk = 0.04495;        ///< Of the producer.
  double shared_per_chunk = 0.1552;  ///< What it keeps shared memory from the tensor cores.
  double per_read_megabyte = 4.573;  ///< Of shared memory, by the tensor cores.
  double memory_slowdown = 1.02;
};

struct Costs {
  HopperCosts hopper;
  MultistageCosts multistage;
  DirectCosts direct;
  PassCosts passes;
  OuterCosts outer;
  GemvCosts gemv;
  TinyCosts tiny;
  CuttingCosts cutting;
  /// The Hopper kernel with narrow weights, whose few large streams behave unlike the others.
  HopperCosts mixed_input{.launch = 1.05,
                          .launch_beside_the_last = 0.1063,
                          .cluster_launch = 0.01872,
                          .per_shared_megabyte = 2.905,
                          .per_fetched_megabyte = 6.63,
                          .per_received_megabyte = 1,
                          .per_l2_megabyte = 0.05299,
                          .per_thousand_box_rows = 0.2903,
                          .off_sector_share = 0.2565,
                          .off_line_share = 0.0508,
                          .least_k_tile = 0.12,
                          .load_latency = 0.4761,
                          .memory_latency = 0.3549,
                          .promoting_latency = 0.09542,
                          .scaling_latency = 0.254,
                          .copying_scales = 0.26,
                          .per_promoted_sum = 0.0003443,
                          .decoding = 0.1582,
                          .decoding_latency = 0.2191,
                          .shortest_groups_latency = 0.4508,
                          .unhidden_decoding_share = 1.339,
                          .uneven_share = 0.04284,
                          .uneven_share_of_large = 0.1119,
                          .float_decoding_factor = 1.196,
                          .short_groups_factor = 0.9664,
                          .transposed_decoding_factor = 1.958,
                          .column_scales_factor = 3,
                          .transposing_latency = 0.08,
                          .gathering = 0.09469,
                          .per_thousand_gathered_rows = 1.548,
                          .late_start = 2.175,
                          .power_per_million_sums = 0.001177,
                          .power_per_l2_megabyte = 0.01155,
                          .unhidden_memory_share = 0.1269,
                          .narrow_stream_share = 0.01933,
                          .written_share = 0.01042,
                          .off_sector_written_share = 0.05717,
                          .store = 0.05767,
                          .per_stored_megabyte = 12.04,
                          .per_staged_megabyte = 15,
                          .per_held_sum = 0.01333,
                          .transposed_store_factor = 0.4094,
                          .off_sector_store_factor = 0.9975,
                          .word_store_factor = 6,
                          .element_store_factor = 25.32,
                          .short_run_share = 0.1034,
                          .per_million_operations = 9.849,
                          .tile_change = 1.111,
                          .reduction = 3.3,
                          .reduction_per_part = 0.2937,
                          .reduction_per_megabyte = 2.886,
                          .reduction_per_total_megabyte = 0.3506,
                          .skew_share = 0.09689,
                          .paired_skew_factor = 1,
                          .cluster_reduction = 0.007351,
                          .cluster_reduction_per_megabyte = 23.01};
  /// The same kernel on ordinary products.
  HopperCosts ordinary{.launch = 1.172,
                       .launch_beside_the_last = 0.5413,
                       .cluster_launch = 0.2082,
                       .per_shared_megabyte = 3.156,
                       .per_fetched_megabyte = 7.883,
                       .per_received_megabyte = 5.958,
                       .per_l2_megabyte = 0.1019,
                       .per_thousand_box_rows = 1.083,
                       .off_sector_share = 1.419,
                       .off_line_share = 0.5176,
                       .least_k_tile = 0.1148,
                       .load_latency = 0.5425,
                       .memory_latency = 0.4466,
                       .promoting_latency = 0.07972,
                       .scaling_latency = 0.1074,
                       .copying_scales = 0.2838,
                       .per_promoted_sum = 0.0007481,
                       .decoding = 0.181,
                       .decoding_latency = 0.347,
                       .shortest_groups_latency = 0.4,
                       .unhidden_decoding_share = 0.566,
                       .uneven_share = 0.3312,
                       .uneven_share_of_large = 0.807,
                       .float_decoding_factor = 1.2,
                       .short_groups_factor = 1.15,
                       .transposed_decoding_factor = 1.5,
                       .column_scales_factor = 4.289,
                       .transposing_latency = 0.1296,
                       .gathering = 0.2406,
                       .per_thousand_gathered_rows = 0.3982,
                       .late_start = 1.643,
                       .power_per_million_sums = 0.0001091,
                       .power_per_l2_megabyte = 0.00523,
                       .unhidden_memory_share = 0.1032,
                       .narrow_stream_share = 0.00134,
                       .written_share = 0.01873,
                       .off_sector_written_share = 0.5905,
                       .store = 0.00338,
                       .per_stored_megabyte = 2.629,
                       .per_staged_megabyte = 2.021,
                       .per_held_sum = 0.01082,
                       .transposed_store_factor = 3.938,
                       .off_sector_store_factor = 3.078,
                       .word_store_factor = 10.38,
                       .element_store_factor = 16.27,
                       .short_run_share = 1.721,
                       .per_million_operations = 32.97,
                       .tile_change = 0.3628,
                       .reduction = 2.368,
                       .reduction_per_part = 0.1188,
                       .reduction_per_megabyte = 10.38,
                       .reduction_per_total_megabyte = 0.2006,
                       .skew_share = 0.9889,
                       .paired_skew_factor = 0.1775,
                       .cluster_reduction = 0.002331,
                       .cluster_reduction_per_megabyte = 10.77};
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
