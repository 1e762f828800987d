// The pipeline of stages between the producer and the consumers, and each block's place in its cluster.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/hopper/device/instructions.cuh"
#include "cuda/hopper/device/shape.hpp"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr Shape shape{.tile_m = variant::tile_m,
                             .tile_n = variant::tile_n,
                             .consumers = variant::consumers,
                             .k_slices = variant::k_slices,
                             .cluster_m = variant::cluster_m,
                             .cluster_n = variant::cluster_n,
                             .cluster_k = variant::cluster_k,
                             .stages = variant::stages,
                             .store_buffers = variant::store_buffers,
                             .max_subtile_columns = variant::max_subtile_columns,
                             .d_bytes = sizeof(Stored<variant::d_type>),
                             .cached_auxiliaries = variant::cached_auxiliaries,
                             .weight_bits = variant::weight_bits,
                             .cutters = variant::cutters,
                             .main_loop = static_cast<MainLoop>(variant::main_loop),
                             .is_pingpong = variant::is_pingpong != 0,
                             .reallocates_registers = variant::reallocates_registers != 0,
                             .a_is_k_major = variant::a_is_k_major != 0,
                             .b_is_k_major = variant::b_is_k_major != 0,
                             .d_is_transposed = variant::d_is_transposed != 0,
                             .staged_inputs = count_bits(variant::staged_inputs),
                             .staged_outputs = count_bits(variant::staged_outputs) * (has_gate ? 2 : 1),
                             .weight_form = static_cast<WeightForm>(variant::weight_form),
                             .gated = static_cast<Input>(variant::gated),
                             .is_interleaved = variant::is_interleaved != 0,
                             .gathered = gather_index<true> >= 0    ? input_a
                                         : gather_index<false> >= 0 ? input_b
                                                                    : no_input,
                             .a_scale_lines = variant::a_scale_lines,
                             .b_scale_lines = variant::b_scale_lines,
                             .groups = 0,
                             .widths = {variant::least_width, variant::tile_n, variant::width_step},
                             .pool_kibibytes = variant::pool_kibibytes};
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory is never initialised.
extern __shared__ __align__(1024) unsigned char block_memory[];  // The swizzle repeats every 1024 bytes.

inline constexpr int cluster_size = shape.cluster();
inline constexpr int multicast_blocks = shape.multicast_blocks();
inline constexpr int reduced_parts = shape.reduced_parts();
inline constexpr int a_bytes = shape.a_bytes();
inline constexpr int stages_per_k_tile = shape.stages_per_k_tile();
inline constexpr int warps_per_tile = 4 * shape.consumers_per_tile();
/// Nothing can be loaded before the kernel ahead has ended, since it may write the groups' ends or the index.
inline constexpr bool starts_late = is_grouped || gathers;

inline constexpr bool narrows = shape.widths.vary();

/// This launch's, where `shape` has the widest.
inline int tile_width(const Parameters& parameters) {
  return narrows ? 8 * parameters.eighth_of_tile_n : variant::tile_n;
}
template <bool IsA>
OperandTile operand_tile(const Parameters& parameters) {
  constexpr OperandTile widest = IsA ? shape.a() : shape.b();
  OperandTile tile = widest;
  if constexpr (!IsA && narrows) tile.lines = tile_width(parameters);
  return tile;
}

inline unsigned worker_index() { return blockIdx.x / cluster_size; }
inline unsigned block_in_cluster() { return blockIdx.x % cluster_size; }
inline unsigned cluster_row() { return block_in_cluster() % variant::cluster_m; }
inline unsigned cluster_column() { return block_in_cluster() / variant::cluster_m % variant::cluster_n; }
/// A cluster has a layer of blocks for each of its parts of k. Loads are shared within a layer.
inline unsigned cluster_layer() { return block_in_cluster() / multicast_blocks; }
inline unsigned part_of_k(unsigned k_slice) { return cluster_layer() * variant::k_slices + k_slice; }

/// The number in the cluster of a layer's block. `index` wraps around.
inline unsigned block_in_layer(unsigned layer, unsigned index) {
  return layer * multicast_blocks + index % multicast_blocks;
}
/// The block whose stages this lane releases.
inline unsigned block_of_lane() { return block_in_layer(cluster_layer(), threadIdx.x); }
/// The same value, which the compiler must then keep in a register, and not work out again in each turn of a loop.
inline unsigned held(unsigned value) { return from_lane(value, threadIdx.x); }

/// Which of the block's parts of k a consumer or a producer serves, given its number among those.
inline unsigned k_slice_of(unsigned number) { return number % variant::k_slices; }

/// A position in the pipeline. Every role starts at the same one and never resets it between tiles. The parts of k in a
/// block have the stages in turn.
class Pipeline {
 public:
  Pipeline(const Parameters& parameters, unsigned shared, unsigned part)
      : shared_(shared),
        stages_(narrows ? parameters.stages : variant::stages),
        stage_bytes_(narrows ? a_bytes + operand_tile<false>(parameters).bytes() : widest_stage_bytes),
        first_stage_(part),
        stage_(part) {}

  [[nodiscard]] unsigned stages() const { return stages_; }
  /// From the start of the block's memory.
  [[nodiscard]] unsigned reduction_buffer_offset() const { return stages_ * stage_bytes_; }
  [[nodiscard]] unsigned a_tile() const { return shared_ + stage_ * stage_bytes_; }
  [[nodiscard]] unsigned b_tile() const { return a_tile() + a_bytes; }
  template <bool IsA>
  [[nodiscard]] unsigned scales() const {
    constexpr int first = shape.scales_offset() + (IsA ? 0 : shape.scale_bytes(true));
    constexpr int each = shape.scale_bytes(true) + shape.scale_bytes(false);
    return shared_ + first + stage_ * each;
  }
  /// Completes when the stage's operands have landed.
  [[nodiscard]] Barrier full() const { return barrier(stage_); }
  /// For release(). In a cluster that shares its loads, each of the first lanes has that of one block of the layer.
  [[nodiscard]] Barrier empty() const {
    const unsigned own = own_empty().address;
    if constexpr (multicast_blocks > 2) return {own + to_block_};
    return {multicast_blocks == 1 ? own : in_block(block_of_lane(), own)};
  }
  /// Under ping-pong, completes when it is this consumer's turn at the tensor cores.
  [[nodiscard]] Barrier turn(unsigned consumer) const { return barrier(2 * most_stages + consumer); }

  /// Completes when the other parts of k have arrived.
  [[nodiscard]] Barrier reduction_buffer() const { return barrier(2 * most_stages + 2); }

  [[nodiscard]] unsigned phase() const { return phase_; }
  void wait_until_full() const { full().wait(phase_); }
  void wait_until_empty() const { own_empty().wait(phase_ ^ 1U); }

  void advance() {
    stage_ += variant::k_slices;
    if (stage_ == stages_ + first_stage_) {
      stage_ = first_stage_;
      phase_ ^= 1U;
    }
  }
  void skip(unsigned k_tiles) {
    phase_ ^= (stage_ + k_tiles) / stages_ % 2;
    stage_ = (stage_ + k_tiles) % stages_;
  }

  /// For one thread, before publish_barriers(). Lanes would take turns, with a fence each.
  void initialise_barriers() const {
    constexpr int arrivals = 1 + shape.copiers();
#pragma unroll
    for (unsigned stage = 0; stage < most_stages; ++stage) {
      barrier(stage).initialise(arrivals);
      barrier(most_stages + stage).initialise(warps_per_tile * multicast_blocks);
    }
    if constexpr (variant::is_pingpong != 0) {
      turn(0).initialise(4);
      turn(1).initialise(4);
    }
    if constexpr (reduced_parts > 1) reduction_buffer().initialise(1);
  }

 private:
  static constexpr unsigned most_stages = shape.most_stages();
  static constexpr unsigned widest_stage_bytes = shape.stage_bytes();

  /// Completes when every consumer warp of the layer has finished with the stage. This block's row and column would not
  /// do: one that gets no bytes at an edge could then run a phase ahead, and arrive in the place of another.
  [[nodiscard]] Barrier own_empty() const { return barrier(most_stages + stage_); }
  [[nodiscard]] Barrier barrier(unsigned index) const {
    constexpr int first = shape.barriers_offset();
    return {shared_ + first + 8 * index};
  }

  unsigned shared_;
  unsigned stages_;
  unsigned stage_bytes_;
  unsigned first_stage_;
  unsigned stage_;
  unsigned phase_ = 0;
  unsigned to_block_ = multicast_blocks > 2 ? held(in_block(block_of_lane(), shared_) - shared_) : 0;
};

/// Before a role's first use of the pipeline. A kernel that starts late has waited in all its threads already.
inline void await_pipeline() {
  if constexpr (!starts_late) await_barriers<cluster_size != 1>();
}

}  // namespace gemmsmith::detail::cuda::hopper
