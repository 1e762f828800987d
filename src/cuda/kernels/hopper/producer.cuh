// The one thread of each block that keeps the ring full.
#pragma once

#include "cuda/kernels/hopper/pipeline.cuh"
#include "cuda/kernels/overlap.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Input = Stored<variant::input_type>;

/// Loads this block's share of one operand of one tile, for itself and the blocks that need the same lines.
template <bool IsA>
class Loader {
 public:
  Loader(const Parameters& parameters, const BlockTile& tile)
      : map_(IsA ? parameters.a_map : parameters.b_map),
        distance_(tile.distance(parameters, IsA ? parameters.a_batch : parameters.b_batch)),
        first_line_(IsA ? tile.row : tile.column) {
    // A block outside D stores nothing, and the copy engine is slower to make zeros than to fetch real lines.
    if (first_line_ >= (IsA ? parameters.m : parameters.n)) first_line_ = 0;
  }

  void load(const Ring& ring, unsigned step) const {
    constexpr OperandTile operand = IsA ? shape.a() : shape.b();
    constexpr int boxes = operand.boxes_per_block();
    constexpr int box_rows = operand.box_rows();
    const int first_k = static_cast<int>(step * (step_bytes / sizeof(Input)));
    const auto share = static_cast<int>(IsA ? cluster_column() : cluster_row());
#pragma unroll
    for (int box = 0; box < boxes; ++box) {
      const int row = (share * boxes + box) * box_rows;  // Of the stage, in rows of step_bytes.
      const Corner corner{operand.is_k_major ? first_k : first_line_ + row / slice_rows * slice_rows,
                          operand.is_k_major ? first_line_ + row : first_k + row % slice_rows, distance_};
      const unsigned destination = (IsA ? ring.a_tile() : ring.b_tile()) + row * step_bytes;
      if constexpr (operand.sharers == 1) {
        load_box(destination, map_, corner, ring.full());
      } else {
        multicast_box(destination, map_, corner, ring.full(), sharing_blocks());
      }
    }
  }

 private:
  /// A is shared along a row of the cluster, and B down a column.
  static unsigned short sharing_blocks() {
    constexpr unsigned first_column = (1U << unsigned{variant::cluster_m}) - 1;
    constexpr unsigned first_row = ((1U << unsigned{cluster_size}) - 1) / first_column;
    return static_cast<unsigned short>(IsA ? first_row << cluster_row()
                                           : first_column << (cluster_column() * variant::cluster_m));
  }

  const TensorMap& map_;
  unsigned long long distance_;
  int first_line_;
};

inline void produce(const Parameters& parameters, Ring ring) {
  const Schedule& schedule = parameters.schedule;
  WorkQueue queue(schedule, worker_index());
  Work work{};
  bool is_first = true;
  while (queue.next(schedule, work)) {
    const BlockTile tile(parameters, work.tile);
    const Loader<true> a(parameters, tile);
    const Loader<false> b(parameters, tile);
    unsigned step = work.first_step * variant::pieces;
    const unsigned last_step = work.last_step * variant::pieces;
    if (is_first) {
      // The first lap needs no empty stage, and a constant operand need not wait for the kernel before.
      const unsigned lap_end = min(last_step, step + variant::stages);
      const bool starts_early = parameters.a_is_constant || parameters.b_is_constant;
      await_barriers<cluster_size>();
      Ring early = ring;
#pragma unroll 1
      for (unsigned early_step = step; starts_early && early_step < lap_end; ++early_step, early.advance()) {
        early.full().arrive_expecting(stage_bytes);
        if (parameters.a_is_constant) a.load(early, early_step);
        if (parameters.b_is_constant) b.load(early, early_step);
      }
      wait_for_earlier_kernels();
#pragma unroll 1
      for (; step < lap_end; ++step, ring.advance()) {
        if (!starts_early) ring.full().arrive_expecting(stage_bytes);
        if (!parameters.a_is_constant) a.load(ring, step);
        if (!parameters.b_is_constant) b.load(ring, step);
      }
      is_first = false;
    }
#pragma unroll 1
    for (; step < last_step; ++step, ring.advance()) {
      ring.wait_until_empty();
      ring.full().arrive_expecting(stage_bytes);
      a.load(ring, step);
      b.load(ring, step);
    }
  }
  if constexpr (cluster_size > 1) {
    // The other blocks still signal this one's barriers, so it must live until they have.
#pragma unroll 1
    for (int stage = 0; stage < variant::stages; ++stage, ring.advance()) ring.wait_until_empty();
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
