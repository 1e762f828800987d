// The ring of stages between the producer and the consumers, and each block's place in the product.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/hopper/device/instructions.cuh"
#include "cuda/hopper/device/shape.hpp"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr Shape shape{.tile_m = variant::tile_m,
                             .tile_n = variant::tile_n,
                             .consumers = variant::consumers,
                             .block_k = variant::block_k,
                             .cluster_m = variant::cluster_m,
                             .cluster_n = variant::cluster_n,
                             .cluster_k = variant::cluster_k,
                             .stages = variant::stages,
                             .store_buffers = variant::store_buffers,
                             .max_slab_columns = variant::max_slab_columns,
                             .d_bytes = sizeof(Stored<variant::d_type>),
                             .cached_auxiliaries = variant::cached_auxiliaries,
                             .weight_bits = variant::weight_bits,
                             .method = static_cast<Method>(variant::method),
                             .is_pingpong = variant::is_pingpong != 0,
                             .lends_registers = variant::lends_registers != 0,
                             .a_is_k_major = variant::a_is_k_major != 0,
                             .b_is_k_major = variant::b_is_k_major != 0,
                             .d_is_transposed = variant::d_is_transposed != 0};
inline constexpr int cluster_size = shape.cluster();
inline constexpr int sharers = shape.sharers();
inline constexpr int joined_parts = shape.joined_parts();
inline constexpr int suppliers = shape.suppliers();
inline constexpr int stage_bytes = shape.stage_bytes();
inline constexpr int a_bytes = shape.a_bytes();
inline constexpr int stages_per_step = shape.stages_per_step();
inline constexpr int warps_per_tile = 4 * shape.consumers_per_tile();

/// Which of the block's parts of k a consumer or a producer serves, given its number among those.
inline unsigned part_in_block(unsigned number) { return number % variant::block_k; }

/// A position in the ring. Every role starts at the same one and never resets it between tiles. The parts of k in a
/// block have the stages in turn.
class Ring {
 public:
  Ring(unsigned shared, unsigned part) : shared_(shared), first_stage_(part), stage_(part) {}

  [[nodiscard]] unsigned a_tile() const { return shared_ + stage_ * stage_bytes; }
  [[nodiscard]] unsigned b_tile() const { return a_tile() + a_bytes; }
  /// Completes when the stage's operands have landed.
  [[nodiscard]] Barrier full() const { return barrier(stage_); }
  /// Completes when every consumer warp of the blocks that this one loads into has finished with the stage.
  [[nodiscard]] Barrier empty() const { return barrier(variant::stages + stage_); }
  /// Under ping-pong, completes when it is this consumer's turn at the tensor cores.
  [[nodiscard]] Barrier turn(unsigned consumer) const { return barrier(2 * variant::stages + consumer); }

  /// Completes when the other parts of k have arrived.
  [[nodiscard]] Barrier inbox() const { return barrier(2 * variant::stages + 2); }

  void wait_until_full() const { full().wait(lap_); }
  void wait_until_empty() const { empty().wait(lap_ ^ 1U); }

  void advance() {
    stage_ += variant::block_k;
    if (stage_ == variant::stages + first_stage_) {
      stage_ = first_stage_;
      lap_ ^= 1U;
    }
  }
  void skip(unsigned steps) {
    lap_ ^= (stage_ + steps) / variant::stages % 2;
    stage_ = (stage_ + steps) % variant::stages;
  }

  /// For the lanes of one warp, before publish_barriers().
  void initialise_barriers(unsigned lane) const {
    if (lane < variant::stages) {
      barrier(lane).initialise(1);
      barrier(variant::stages + lane).initialise(warps_per_tile * suppliers);
    }
    if (variant::is_pingpong != 0 && lane < 2) turn(lane).initialise(4);
    if (joined_parts > 1 && lane == 0) inbox().initialise(1);
  }

 private:
  [[nodiscard]] Barrier barrier(unsigned index) const {
    constexpr int first = shape.barriers_offset();
    return {shared_ + first + 8 * index};
  }

  unsigned shared_;
  unsigned first_stage_;
  unsigned stage_;
  unsigned lap_ = 0;
};

inline unsigned worker_index() { return blockIdx.x / cluster_size; }
inline unsigned block_in_cluster() { return blockIdx.x % cluster_size; }
inline unsigned cluster_row() { return block_in_cluster() % variant::cluster_m; }
inline unsigned cluster_column() { return block_in_cluster() / variant::cluster_m % variant::cluster_n; }

/// The blocks of this one's column of the cluster, then the rest of its row.
inline unsigned supplier(unsigned index) {
  if constexpr (suppliers == sharers) return index;
  if (index < variant::cluster_m) return cluster_column() * variant::cluster_m + index;
  return (cluster_column() + 1 + index - variant::cluster_m) % variant::cluster_n * variant::cluster_m + cluster_row();
}

/// This block's part of its worker's work, or one of the block's parts of that.
class BlockQueue {
 public:
  BlockQueue(const Schedule& schedule, unsigned part) : queue_(schedule, worker_index()), part_(part) {}

  bool next(const Schedule& schedule, Work& work) {
    if constexpr (joined_parts == 1) return queue_.next(schedule, work);
    const unsigned part = block_in_cluster() * variant::block_k + part_;
    work = {worker_index(), schedule.steps * part / joined_parts, schedule.steps * (part + 1) / joined_parts};
    const bool is_first = !has_begun_;
    has_begun_ = true;
    return is_first;
  }

 private:
  WorkQueue queue_;
  unsigned part_;
  bool has_begun_ = false;
};

/// This block's part of a worker's tile. It may lie wholly outside D; the block then still loads for its neighbours.
struct BlockTile {
  int row;
  int column;
  unsigned matrix;

  BlockTile(const Parameters& parameters, unsigned tile) {
    const TilePlace place = parameters.schedule.place(tile);
    row = static_cast<int>(place.row * variant::cluster_m + cluster_row()) * variant::tile_m;
    column = static_cast<int>(place.column * variant::cluster_n + cluster_column()) * variant::tile_n;
    matrix = place.matrix;
  }

  [[nodiscard]] unsigned long long distance(const Parameters& parameters, const MappedBatch& mapped) const {
    if (!parameters.is_batched) return 0;
    return static_cast<unsigned long long>(mapped.first + offset_in_batch(parameters.batch, mapped.strides, matrix));
  }
};

}  // namespace gemmsmith::detail::cuda::hopper
