// The tile scheduler of grouped products, and the table in shared memory that it searches.
#pragma once

#include "cuda/common/device/groups.cuh"
#include "cuda/hopper/device/work_tile.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// For each group, where it ends and where its tiles do.
struct GroupEnd {
  int line;
  unsigned tile;
};

inline GroupEnd* group_table() {
  constexpr int offset = shape.groups_offset();
  return reinterpret_cast<GroupEnd*>(block_memory + offset);
}

/// For the lanes of one warp.
template <bool IsGrouped = is_grouped>
void fill_group_table(const Parameters& parameters, const KernelFormula& formula) {
  if constexpr (IsGrouped) {
    constexpr int lines = cuts_m ? variant::tile_m * variant::cluster_m : variant::tile_n * variant::cluster_n;
    const Schedule& schedule = parameters.schedule;
    for_each_group<lines>(formula, parameters.batch.extents[0],
                          cuts_m   ? parameters.m
                          : cuts_n ? parameters.n
                                   : parameters.k,
                          cuts_m ? schedule.tile_columns : schedule.tile_rows,
                          [](const Group& group) { group_table()[group.index] = {group.end, group.last_tile}; });
  }
}

/// Has the interface of DenseScheduler. Tiles are assigned in turn and never split among workers. If a whole warp runs
/// it, it shows the compiler that the lanes agree on what they read, which keeps the main loop in uniform registers.
template <bool IsWarp>
class GroupScheduler {
 public:
  GroupScheduler(const Parameters& parameters, unsigned k_slice) : parameters_(parameters), k_slice_(k_slice) {}

  bool advance() {
    const Schedule& schedule = parameters_.schedule;
    const unsigned number = next_;
    next_ += schedule.workers;
    if (number >= (cuts_k ? schedule.whole_tiles : end_of(groups() - 1).tile)) return false;
    tile_ = {.number = number,
             .matrix = 0,
             .row = 0,
             .column = 0,
             .row_end = parameters_.m,
             .column_end = parameters_.n,
             .k_end = parameters_.k,
             .first_k_tile = 0,
             .last_k_tile = 0};
    const TilePlace place = cuts_k ? enter_group_of_k() : enter_group_of_lines();
    tile_.row += static_cast<int>(place.row * variant::cluster_m + cluster_row()) * variant::tile_m;
    tile_.column += static_cast<int>(place.column * variant::cluster_n + cluster_column()) * variant::tile_n;
    return true;
  }

  [[nodiscard]] unsigned k_tiles() const { return tile_.k_tiles(); }
  [[nodiscard]] WorkTile tile() const { return tile_; }

 private:
  [[nodiscard]] unsigned groups() const { return static_cast<unsigned>(parameters_.batch.extents[0]); }

  template <class Value>
  static Value agreed(Value value) {
    return IsWarp ? from_lane(value, 0) : value;
  }
  static GroupEnd end_of(unsigned group) {
    const GroupEnd end = group_table()[group];
    return {agreed(end.line), agreed(end.tile)};
  }
  static GroupEnd start_of(unsigned group) { return group == 0 ? GroupEnd{} : end_of(group - 1); }

  TilePlace enter_group_of_k() {
    constexpr int depth = shape.k_tile_depth(sizeof(Stored<variant::b_type>));
    const TilePlace place = parameters_.schedule.place(tile_.number);
    const int begin = start_of(place.matrix).line;
    const int end = end_of(place.matrix).line;
    tile_.matrix = place.matrix;
    tile_.k_begin = begin == end ? 0 : begin;
    tile_.k_end = begin == end ? 0 : end;
    tile_.first_k_tile = static_cast<unsigned>(tile_.k_begin - tile_.k_origin()) / depth;
    tile_.last_k_tile = static_cast<unsigned>(tile_.k_end - tile_.k_origin() + depth - 1) / depth;
    return place;
  }

  TilePlace enter_group_of_lines() {
    constexpr unsigned lines = cuts_m ? variant::tile_m * variant::cluster_m : variant::tile_n * variant::cluster_n;
    const Schedule& schedule = parameters_.schedule;
    unsigned group = 0;
#pragma unroll 1
    for (unsigned count = groups(); count > 1; count -= count / 2) {
      if (group_table()[group + count / 2 - 1].tile <= tile_.number) group += count / 2;
    }
    tile_.matrix = agreed(group);
    const GroupEnd start = start_of(tile_.matrix);
    const int end = end_of(tile_.matrix).line;
    (cuts_m ? tile_.row : tile_.column) = start.line;
    (cuts_m ? tile_.row_end : tile_.column_end) = end;
    const unsigned part = part_of_k(k_slice_);
    tile_.first_k_tile = schedule.k_tiles * part / reduced_parts;
    tile_.last_k_tile = schedule.k_tiles * (part + 1) / reduced_parts;
    const unsigned along = (static_cast<unsigned>(end - start.line) + lines - 1) / lines;
    return schedule.place_in(tile_.number - start.tile, cuts_m ? along : schedule.tile_rows,
                             cuts_m ? schedule.tile_columns : along);
  }

  const Parameters& parameters_;
  unsigned k_slice_;
  unsigned next_ = worker_index();
  WorkTile tile_{};
};

}  // namespace gemmsmith::detail::cuda::hopper
