// Hands out work tiles. Loaders, main loops and the epilogue take their bounds from those, and never from the product.
#pragma once

#include "cuda/hopper/device/pipeline.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// A block's part of a worker's tile. It may lie wholly outside D; the block then still loads for its neighbours.
struct WorkTile {
  unsigned number;  ///< In the schedule.
  unsigned matrix;
  int row;
  int column;
  // Where the matrix ends, which may be beyond the tile.
  int row_end;
  int column_end;
  int k_end;
  unsigned first_k_tile;
  unsigned last_k_tile;  ///< One past the last.

  [[nodiscard]] unsigned k_tiles() const { return last_k_tile - first_k_tile; }

  /// Of its matrix from the start of a tensor map.
  [[nodiscard]] unsigned long long distance(const Parameters& parameters, const MappedBatch& mapped) const {
    if (!parameters.is_batched) return 0;
    return static_cast<unsigned long long>(mapped.first + offset_in_batch(parameters.batch, mapped.strides, matrix));
  }
};

/// The work of one block, or of one of its slices of k. The producer and each consumer run a copy of it.
class TileScheduler {
 public:
  TileScheduler(const Parameters& parameters, unsigned k_slice)
      : parameters_(parameters), sequence_(parameters.schedule, worker_index()), k_slice_(k_slice) {}

  /// False if no work is left.
  bool advance() {
    const Schedule& schedule = parameters_.schedule;
    if constexpr (reduced_parts == 1) return sequence_.next(schedule, work_);
    const unsigned part = block_in_cluster() * variant::k_slices + k_slice_;
    work_ = {worker_index(), schedule.k_tiles * part / reduced_parts, schedule.k_tiles * (part + 1) / reduced_parts};
    const bool is_first = !has_begun_;
    has_begun_ = true;
    return is_first;
  }

  [[nodiscard]] unsigned k_tiles() const { return work_.last_k_tile - work_.first_k_tile; }

  [[nodiscard]] WorkTile tile() const {
    const TilePlace place = parameters_.schedule.place_of<triangle>(work_.tile);
    return {.number = work_.tile,
            .matrix = place.matrix,
            .row = static_cast<int>(place.row * variant::cluster_m + cluster_row()) * variant::tile_m,
            .column = static_cast<int>(place.column * variant::cluster_n + cluster_column()) * variant::tile_n,
            .row_end = parameters_.m,
            .column_end = parameters_.n,
            .k_end = parameters_.k,
            .first_k_tile = work_.first_k_tile,
            .last_k_tile = work_.last_k_tile};
  }

 private:
  const Parameters& parameters_;
  WorkSequence sequence_;
  Work work_{};
  unsigned k_slice_;
  bool has_begun_ = false;
};

}  // namespace gemmsmith::detail::cuda::hopper
