// The pipeline of stages between the producer and the consumers, and each block's place in its cluster.
#pragma once

#include "cuda/common/device/formula.cuh"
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
                             .groups = 0};
// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory is never initialised.
extern __shared__ __align__(1024) unsigned char block_memory[];  // The swizzle repeats every 1024 bytes.

inline constexpr int cluster_size = shape.cluster();
inline constexpr int multicast_blocks = shape.multicast_blocks();
inline constexpr int reduced_parts = shape.reduced_parts();
inline constexpr int multicast_sources = shape.multicast_sources();
inline constexpr int stage_bytes = shape.stage_bytes();
inline constexpr int a_bytes = shape.a_bytes();
inline constexpr int stages_per_k_tile = shape.stages_per_k_tile();
inline constexpr int warps_per_tile = 4 * shape.consumers_per_tile();
/// Nothing can be loaded before the kernel ahead has ended, since it may write the groups' ends or the index.
inline constexpr bool starts_late = is_grouped || gathers;

/// Which of the block's parts of k a consumer or a producer serves, given its number among those.
inline unsigned k_slice_of(unsigned number) { return number % variant::k_slices; }

/// A position in the pipeline. Every role starts at the same one and never resets it between tiles. The parts of k in a
/// block have the stages in turn.
class Pipeline {
 public:
  Pipeline(unsigned shared, unsigned part) : shared_(shared), first_stage_(part), stage_(part) {}

  [[nodiscard]] unsigned a_tile() const { return shared_ + stage_ * stage_bytes; }
  [[nodiscard]] unsigned b_tile() const { return a_tile() + a_bytes; }
  template <bool IsA>
  [[nodiscard]] unsigned scales() const {
    constexpr int first = shape.scales_offset() + (IsA ? 0 : shape.scale_bytes(true));
    constexpr int each = shape.scale_bytes(true) + shape.scale_bytes(false);
    return shared_ + first + stage_ * each;
  }
  /// Completes when the stage's operands have landed.
  [[nodiscard]] Barrier full() const { return barrier(stage_); }
  /// Completes when every consumer warp of the blocks that this one loads into has finished with the stage.
  [[nodiscard]] Barrier empty() const { return barrier(variant::stages + stage_); }
  /// Under ping-pong, completes when it is this consumer's turn at the tensor cores.
  [[nodiscard]] Barrier turn(unsigned consumer) const { return barrier(2 * variant::stages + consumer); }

  /// Completes when the other parts of k have arrived.
  [[nodiscard]] Barrier reduction_buffer() const { return barrier(2 * variant::stages + 2); }

  void wait_until_full() const { full().wait(phase_); }
  void wait_until_empty() const { empty().wait(phase_ ^ 1U); }

  void advance() {
    stage_ += variant::k_slices;
    if (stage_ == variant::stages + first_stage_) {
      stage_ = first_stage_;
      phase_ ^= 1U;
    }
  }
  void skip(unsigned k_tiles) {
    phase_ ^= (stage_ + k_tiles) / variant::stages % 2;
    stage_ = (stage_ + k_tiles) % variant::stages;
  }

  /// For the lanes of one warp, before publish_barriers().
  void initialise_barriers(unsigned lane) const {
    if (lane < variant::stages) {
      constexpr int arrivals = 1 + shape.copiers();
      barrier(lane).initialise(arrivals);
      barrier(variant::stages + lane).initialise(warps_per_tile * multicast_sources);
    }
    if (variant::is_pingpong != 0 && lane < 2) turn(lane).initialise(4);
    if (reduced_parts > 1 && lane == 0) reduction_buffer().initialise(1);
  }

 private:
  [[nodiscard]] Barrier barrier(unsigned index) const {
    constexpr int first = shape.barriers_offset();
    return {shared_ + first + 8 * index};
  }

  unsigned shared_;
  unsigned first_stage_;
  unsigned stage_;
  unsigned phase_ = 0;
};

/// Before a role's first use of the pipeline. A kernel that starts late has waited in all its threads already.
inline void await_pipeline() {
  if constexpr (!starts_late) await_barriers<cluster_size>();
}

inline unsigned worker_index() { return blockIdx.x / cluster_size; }
inline unsigned block_in_cluster() { return blockIdx.x % cluster_size; }
inline unsigned cluster_row() { return block_in_cluster() % variant::cluster_m; }
inline unsigned cluster_column() { return block_in_cluster() / variant::cluster_m % variant::cluster_n; }

/// The blocks of this one's column of the cluster, then the rest of its row.
inline unsigned multicast_source(unsigned index) {
  if constexpr (multicast_sources == multicast_blocks) return index;
  if (index < variant::cluster_m) return cluster_column() * variant::cluster_m + index;
  return (cluster_column() + 1 + index - variant::cluster_m) % variant::cluster_n * variant::cluster_m + cluster_row();
}

}  // namespace gemmsmith::detail::cuda::hopper
