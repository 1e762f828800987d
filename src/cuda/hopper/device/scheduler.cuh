// Hands out work tiles.
#pragma once

#include "cuda/hopper/device/group_scheduler.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// The work of one block, or of one of its slices of k. The producer and each consumer run a copy of it.
class DenseScheduler {
 public:
  DenseScheduler(const Parameters& parameters, unsigned k_slice)
      : parameters_(parameters), sequence_(parameters.schedule, worker_index()), k_slice_(k_slice) {}

  /// False if no work is left.
  bool advance() {
    const Schedule& schedule = parameters_.schedule;
    if constexpr (reduced_parts == 1) return sequence_.next(schedule, work_);
    const unsigned part = part_of_k(k_slice_);
    work_ = {worker_index(), schedule.k_tiles * part / reduced_parts, schedule.k_tiles * (part + 1) / reduced_parts};
    const bool is_first = !has_begun_;
    has_begun_ = true;
    return is_first;
  }

  [[nodiscard]] unsigned k_tiles() const { return work_.last_k_tile - work_.first_k_tile; }

  [[nodiscard]] WorkTile tile() const {
    const TilePlace place = parameters_.schedule.place_of<triangle>(work_.tile);
    const int width = tile_width(parameters_);
    const int column = static_cast<int>(place.column * variant::cluster_n + cluster_column()) * width;
    return {.number = work_.tile,
            .matrix = place.matrix,
            .row = static_cast<int>(place.row * variant::cluster_m + cluster_row()) * variant::tile_m,
            .column = column,
            .row_end = parameters_.m,
            .column_end = narrows ? min(column + width, parameters_.n) : parameters_.n,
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

template <bool IsWarp>
auto make_scheduler(const Parameters& parameters, unsigned k_slice) {
  if constexpr (is_grouped) {
    return GroupScheduler<IsWarp>(parameters, k_slice);
  } else {
    return DenseScheduler(parameters, k_slice);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
