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
    const unsigned part = block_in_cluster() * variant::k_slices + k_slice_;
    work_ = {worker_index(), schedule.k_tiles * part / reduced_parts, schedule.k_tiles * (part + 1) / reduced_parts};
    const bool is_first = !has_begun_;
    has_begun_ = true;
    return is_first;
  }

  [[nodiscard]] unsigned k_tiles() const { return work_.last_k_tile - work_.first_k_tile; }

  /// The tile, but for its place, which is slow to find.
  [[nodiscard]] WorkTile unplaced_tile() const {
    return {.number = work_.tile,
            .row_end = parameters_.m,
            .column_end = parameters_.n,
            .k_end = parameters_.k,
            .first_k_tile = work_.first_k_tile,
            .last_k_tile = work_.last_k_tile};
  }

  [[nodiscard]] WorkTile tile() const {
    WorkTile tile = unplaced_tile();
    const TilePlace place = parameters_.schedule.place_of<triangle>(work_.tile);
    tile.matrix = place.matrix;
    tile.move_by(place);
    return tile;
  }

 private:
  const Parameters& parameters_;
  WorkSequence sequence_;
  Work work_{};
  unsigned k_slice_;
  bool has_begun_ = false;
};

/// A place travels in its tile's first stage. A group along k may be empty, and its tiles then have none.
inline constexpr bool hands_over_places = shape.hands_over_places() && !cuts_k;

/// For the producer, before it starts on the tile's loads. Its leader's arrival on the stage publishes the place.
inline void hand_over_place(const WorkTile& tile, const Pipeline& pipeline, bool leads) {
  pipeline.wait_until_empty();
  const auto word = [](int line) { return static_cast<unsigned>(line); };
  if (leads)
    store_shared(pipeline.place(),
                 uint4{tile.matrix, word(tile.row), word(tile.column), word(cuts_m ? tile.row_end : tile.column_end)});
}

/// For a whole warp of a consumer. The shuffles show the compiler that its lanes agree.
inline WorkTile with_handed_place(WorkTile tile, const Pipeline& pipeline) {
  pipeline.wait_until_full();
  const uint4 words = load_shared(pipeline.place());
  const auto line = [](unsigned word) { return static_cast<int>(from_lane(word, 0)); };
  tile.matrix = from_lane(words.x, 0);
  tile.row = line(words.y);
  tile.column = line(words.z);
  if constexpr (is_grouped) (cuts_m ? tile.row_end : tile.column_end) = line(words.w);
  return tile;
}

template <bool IsWarp>
auto make_scheduler(const Parameters& parameters, unsigned k_slice) {
  if constexpr (is_grouped) {
    return GroupScheduler<IsWarp>(parameters, k_slice);
  } else {
    return DenseScheduler(parameters, k_slice);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
