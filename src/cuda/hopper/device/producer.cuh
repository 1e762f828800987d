// The thread that keeps the pipeline full. A block has one for each of its parts of k.
#pragma once

#include "cuda/common/device/pdl.cuh"
#include "cuda/hopper/device/scheduler.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Loads this block's share of one operand of one tile, for itself and the blocks that need the same lines.
///
/// TMA makes zeros far more slowly than it fetches, and lines past the operand reach no element of D. So
/// they are left as they are: a box that lies outside is skipped, and the one across the edge has a shorter map.
template <bool IsA>
class Loader {
 public:
  Loader(const Parameters& parameters, const WorkTile& tile)
      : distance_(tile.distance(parameters, IsA ? parameters.a_batch : parameters.b_batch)),
        first_line_(IsA ? tile.row : tile.column),
        lines_(
            min(max((IsA ? tile.row_end : tile.column_end) - first_line_, 0), IsA ? variant::tile_m : variant::tile_n)),
        map_(&(IsA ? parameters.a_maps : parameters.b_maps)[is_k_major && (share() + 1) * box_rows > lines_ ? 1 : 0]),
        cache_policy_(IsA ? parameters.a_is_read_once : parameters.b_is_read_once) {}

  /// What lands in this block in a k-tile, from it and from the others.
  [[nodiscard]] int bytes() const {
    return tiles * k_tile_bytes * (is_k_major ? lines_ : (lines_ + wgmma_rows - 1) / wgmma_rows * wgmma_rows);
  }

  void load(const Pipeline& pipeline, unsigned k_tile) const {
    for_each_box(k_tile, [&](const Corner& corner, unsigned offset) {
      const unsigned destination = (IsA ? pipeline.a_tile() : pipeline.b_tile()) + offset;
      if constexpr (operand.multicast_blocks == 1) {
        load_box(destination, *map_, corner, pipeline.full(), cache_policy_);
      } else {
        multicast_box(destination, *map_, corner, pipeline.full(), cache_policy_, sharing_blocks());
      }
    });
  }

  void prefetch(unsigned k_tile) const {
    for_each_box(k_tile, [&](const Corner& corner, unsigned /*offset*/) { prefetch_box(*map_, corner); });
  }

 private:
  static constexpr OperandTile operand = IsA ? shape.a() : shape.b();
  static constexpr bool is_k_major = operand.is_k_major;
  static constexpr int box_rows = operand.box_rows();
  static constexpr int boxes = operand.boxes_per_block();
  static constexpr int tile_bytes = operand.bytes();
  static constexpr int tiles = IsA ? 1 : shape.b_tiles_per_stage();

  static int share() { return static_cast<int>(IsA ? cluster_column() : cluster_row()); }

  /// Gives each box's corner, and its offset in the operand's part of the stage.
  template <class Visitor>
  void for_each_box(unsigned k_tile, Visitor visitor) const {
    // The largest accumulators leave the producer too few registers to hold several corners.
    constexpr int unrolled = shape.accumulators_per_thread() > 128 && boxes > 2 ? 1 : tiles * boxes;
#pragma unroll unrolled
    for (int index = 0; index < tiles * boxes; ++index) {
      const int tile = index / boxes;
      const int first_k = static_cast<int>((k_tile * tiles + tile) * (k_tile_bytes / sizeof(Stored<variant::b_type>)));
      const int row = (share() * boxes + index % boxes) * box_rows;  // Of the stage, in rows of k_tile_bytes.
      if ((is_k_major ? row : row / wgmma_rows * wgmma_rows) >= lines_) continue;
      visitor(Corner{is_k_major ? first_k : first_line_ + row / wgmma_rows * wgmma_rows,
                     is_k_major ? first_line_ + row : first_k + row % wgmma_rows, distance_},
              tile * tile_bytes + row * k_tile_bytes);
    }
  }

  /// A is shared along a row of the cluster, and B down a column.
  static unsigned short sharing_blocks() {
    constexpr unsigned first_column = (1U << unsigned{variant::cluster_m}) - 1;
    constexpr unsigned first_row = ((1U << unsigned{multicast_blocks}) - 1) / first_column;
    return static_cast<unsigned short>(IsA ? first_row << cluster_row()
                                           : first_column << (cluster_column() * variant::cluster_m));
  }

  unsigned long long distance_;
  int first_line_;
  int lines_;
  const TensorMap* map_;
  CachePolicy cache_policy_;
};

/// The same for packed weights, whose tiles are contiguous.
class WeightLoader {
 public:
  WeightLoader(const Parameters& parameters, const WorkTile& tile) : cache_policy_(parameters.a_is_read_once) {
#pragma unroll
    for (int index = 0; index < tiles; ++index) {
      const int line = min(tile.row + index * weight_tile_lines, tile.row_end - 1);
      sources_[index] = static_cast<const char*>(parameters.weights) + tile.distance(parameters, parameters.a_batch) +
                        line / weight_tile_lines * parameters.weight_stride;
    }
  }

  [[nodiscard]] int bytes() const { return a_bytes; }  // NOLINT(*-to-static): as in Loader.

  void load(const Pipeline& pipeline, unsigned k_tile) const {
#pragma unroll
    for (int index = 0; index < tiles; ++index) {
      load_bytes(pipeline.a_tile() + index * tile_bytes, sources_[index] + static_cast<long long>(k_tile) * tile_bytes,
                 tile_bytes, pipeline.full(), cache_policy_);
    }
  }

  void prefetch(unsigned k_tile) const {
#pragma unroll
    for (const char* source : sources_)
      prefetch_bytes(source + static_cast<long long>(k_tile) * tile_bytes, tile_bytes);
  }

 private:
  static constexpr int tiles = variant::tile_m / weight_tile_lines;
  static constexpr int tile_bytes = a_bytes / tiles;

  const char* sources_[tiles];
  CachePolicy cache_policy_;
};

inline void prefetch_maps(const Parameters& parameters) {
  const auto prefetch_used = [](const TensorMap(&maps)[2], bool is_k_major, int count, int box_rows) {
    if (!is_k_major || count >= box_rows) prefetch(maps[0]);
    if (is_k_major && count % box_rows != 0) prefetch(maps[1]);
  };
  constexpr int a_box_rows = shape.a().box_rows();
  constexpr int b_box_rows = shape.b().box_rows();
  if constexpr (variant::main_loop != mixed_input)
    prefetch_used(parameters.a_maps, variant::a_is_k_major != 0, parameters.m, a_box_rows);
  prefetch_used(parameters.b_maps, variant::b_is_k_major != 0, parameters.n, b_box_rows);
}

template <int Chosen = variant::main_loop>
auto loader_of_a(const Parameters& parameters, const WorkTile& tile) {
  if constexpr (Chosen == mixed_input) {
    return WeightLoader(parameters, tile);
  } else {
    return Loader<true>(parameters, tile);
  }
}

/// Memory is idle between two kernels, so the first k-tiles are sent to L2 in that time. Tiles that need the same lines
/// take turns. It is for one thread of a consumer, which has nothing else to do yet.
inline void prefetch_first_tiles(const Parameters& parameters, unsigned part) {
  const Schedule& schedule = parameters.schedule;
  TileScheduler scheduler(parameters, part);
  if (!scheduler.advance()) return;
  const WorkTile tile = scheduler.tile();
  const unsigned first_k_tile = tile.first_k_tile * stages_per_k_tile;
  const unsigned last_k_tile = min(tile.last_k_tile * stages_per_k_tile, first_k_tile + parameters.prefetched_k_tiles);
  const auto take_turns = [&](const auto& loader, int turn, unsigned takers) {
#pragma unroll 1
    for (unsigned k_tile = first_k_tile + turn; k_tile < last_k_tile; k_tile += takers) loader.prefetch(k_tile);
  };
  if (!parameters.a_is_constant)
    take_turns(loader_of_a(parameters, tile), tile.column / (variant::tile_n * variant::cluster_n),
               schedule.tile_columns);
  if (!parameters.b_is_constant)
    take_turns(Loader<false>(parameters, tile), tile.row / (variant::tile_m * variant::cluster_m), schedule.tile_rows);
}

/// The first phase needs no empty stage, and a constant operand need not wait for the kernel before.
template <class LoaderOfA>
void load_first_pass(const Parameters& parameters, Pipeline& pipeline, const LoaderOfA& a, const Loader<false>& b,
                     unsigned first_k_tile, unsigned last_k_tile) {
  const int bytes = a.bytes() + b.bytes();
  const bool starts_early = parameters.a_is_constant || parameters.b_is_constant;
  await_barriers<cluster_size>();
  Pipeline early = pipeline;
#pragma unroll 1
  for (unsigned k_tile = first_k_tile; starts_early && k_tile < last_k_tile; ++k_tile, early.advance()) {
    early.full().arrive_expecting(bytes);
    if (parameters.a_is_constant) a.load(early, k_tile);
    if (parameters.b_is_constant) b.load(early, k_tile);
  }
  wait_for_prior_grids();
#pragma unroll 1
  for (unsigned k_tile = first_k_tile; k_tile < last_k_tile; ++k_tile, pipeline.advance()) {
    if (!starts_early) pipeline.full().arrive_expecting(bytes);
    if (!parameters.a_is_constant) a.load(pipeline, k_tile);
    if (!parameters.b_is_constant) b.load(pipeline, k_tile);
  }
  if (!starts_early) launch_dependents();
}

inline void produce(const Parameters& parameters, Pipeline pipeline, unsigned part) {
  TileScheduler scheduler(parameters, part);
  bool is_first = true;
  while (scheduler.advance()) {
    const WorkTile tile = scheduler.tile();
    const auto a = loader_of_a(parameters, tile);
    const Loader<false> b(parameters, tile);
    const int bytes = a.bytes() + b.bytes();
    unsigned k_tile = tile.first_k_tile * stages_per_k_tile;
    const unsigned last_k_tile = tile.last_k_tile * stages_per_k_tile;
    if (is_first) {
      const unsigned first_pass_end = min(last_k_tile, k_tile + variant::stages / variant::k_slices);
      load_first_pass(parameters, pipeline, a, b, k_tile, first_pass_end);
      k_tile = first_pass_end;
      is_first = false;
    }
#pragma unroll 1
    for (; k_tile < last_k_tile; ++k_tile, pipeline.advance()) {
      pipeline.wait_until_empty();
      pipeline.full().arrive_expecting(bytes);
      a.load(pipeline, k_tile);
      b.load(pipeline, k_tile);
    }
  }
  // A kernel like this one that starts early is admitted only now. Its loads then fill the pause between the two, and
  // do not slow this one's.
  launch_dependents();
  if constexpr (multicast_blocks > 1) {
    // The other blocks still signal this one's barriers, so it must live until they have.
#pragma unroll 1
    for (int stage = 0; stage < variant::stages; ++stage, pipeline.advance()) pipeline.wait_until_empty();
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
