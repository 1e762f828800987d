// Bulk copies of one tile's inputs into the stages. One thread starts them.
#pragma once

#include "cuda/hopper/device/rotated_columns.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Loads this block's share of one operand of one tile, for itself and the blocks that need the same lines.
///
/// TMA makes zeros far more slowly than it fetches, and lines past the operand reach no element of D. So
/// they are left as they are: a box that lies outside is skipped, and the one across the edge has a shorter map. Where
/// groups cut the lines, only the device knows that edge, so the box across it is loaded whole.
///
/// The thread has only some hundred cycles for a small k-tile, so all that holds for the whole tile is worked out once.
template <bool IsA>
class Loader {
 public:
  Loader(const Parameters& parameters, const KernelFormula& /*formula*/, const WorkTile& tile)
      : batch_(IsA ? parameters.a_batch : parameters.b_batch),
        distance_(copies == 2 && !parameters.is_batched ? batch_.first : tile.distance(parameters, batch_)),
        cache_policy_(IsA ? parameters.a_is_read_once : parameters.b_is_read_once) {
    const OperandTile operand = operand_tile<IsA>(parameters);
    const int box_rows = operand.box_rows();
    const int tile_line = spread * (IsA ? tile.row : tile.column);
    const int lines = min(max(spread * (IsA ? tile.row_end : tile.column_end) - tile_line, 0), operand.lines);
    // The blocks share out the lines if they can, and else each group's values of k.
    const bool shares_lines = is_k_major || box_rows == group;
    const int line = shares_lines ? share() * operand.boxes_per_block() * box_rows : 0;
    const int step = shares_lines ? 0 : share() * box_rows;
    const int granule = has_exact_edge ? 1 : is_k_major ? box_rows : group;
    first_line_ = tile_line + line + (rotates && is_rotated(parameters, tile) ? half_group : 0);
    tile_line_ = tile_line;
    tile_end_ = tile_line + operand.lines;
    first_k_ = tile.k_origin() + step;
    offset_ = (line + step) * k_tile_bytes;
    boxes_ = min((lines - line + group - 1) / group, operand.boxes_per_block());
    bytes_ = tiles * k_tile_bytes * ((lines + granule - 1) / granule * granule);
    map_ = &(IsA ? parameters.a_maps : parameters.b_maps)[has_exact_edge && line + box_rows > lines ? 1 : 0];
  }

  /// What lands in this block in a k-tile, from it and from the others.
  [[nodiscard]] int bytes() const { return bytes_; }

  void load(const Pipeline& pipeline, unsigned k_tile) const {
    for_each_box(k_tile, [&](const Corner& corner, unsigned offset) {
      const unsigned destination = (IsA ? pipeline.a_tile() : pipeline.b_tile()) + offset;
      if constexpr (widest.multicast_blocks == 1) {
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
  static constexpr OperandTile widest = IsA ? shape.a() : shape.b();
  static constexpr bool is_k_major = widest.is_k_major;
  static constexpr int tile_bytes = widest.bytes();
  static constexpr int group = widest.group_lines;
  static constexpr bool has_exact_edge = is_k_major && !(IsA ? cuts_m : cuts_n);
  static constexpr bool rotates = may_rotate && !IsA;
  /// The operand's lines for each of D's.
  static constexpr int spread = !IsA && variant::is_interleaved != 0 ? 2 : 1;
  static constexpr int copies = shape.copies_of(IsA);
  static constexpr int tiles_along_k = IsA ? 1 : shape.b_tiles_per_stage();
  static constexpr int tiles = copies * tiles_along_k;
  static constexpr int box_depth = k_tile_bytes / sizeof(Stored<(IsA ? variant::a_type : variant::b_type)>);

  static int share() { return static_cast<int>(IsA ? cluster_column() : cluster_row()); }

  /// Gives each box's corner, and its offset in the operand's part of the stage.
  template <class Visitor>
  void for_each_box(unsigned k_tile, Visitor visitor) const {
    constexpr int most_boxes = narrows && !IsA && !is_k_major ? widest.groups() : widest.boxes_per_block();
#pragma unroll
    for (int box = 0; box < most_boxes; ++box) {
      if (box >= boxes_) return;
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        const int step = first_k_ + static_cast<int>(k_tile * tiles_along_k + tile % tiles_along_k) * box_depth;
        const int line = rotates && first_line_ + box * group == tile_end_ ? tile_line_ : first_line_ + box * group;
        visitor(Corner{is_k_major ? step : line, is_k_major ? line : step,
                       distance_ + (copies == 2 && tile == 0 ? batch_.to_gates : 0)},
                offset_ + tile * tile_bytes + box * group * k_tile_bytes);
      }
    }
  }

  /// A is shared along a row of the cluster, and B down a column.
  static unsigned short sharing_blocks() {
    constexpr unsigned first_column = (1U << unsigned{variant::cluster_m}) - 1;
    constexpr unsigned first_row = ((1U << unsigned{multicast_blocks}) - 1) / first_column;
    const unsigned in_layer =
        IsA ? first_row << cluster_row() : first_column << (cluster_column() * variant::cluster_m);
    return static_cast<unsigned short>(in_layer << (cluster_layer() * multicast_blocks));
  }

  const MappedBatch& batch_;
  unsigned long long distance_;
  CachePolicy cache_policy_;
  int tile_line_;
  int tile_end_;
  // Of the block's first box.
  int first_line_;
  int first_k_;
  int offset_;
  int boxes_;  ///< Those that lie inside the operand.
  int bytes_;
  const TensorMap* map_;
};

/// The same for packed weights, whose tiles are contiguous.
class WeightLoader {
 public:
  WeightLoader(const Parameters& parameters, const KernelFormula& /*formula*/, const WorkTile& tile)
      : parameters_(parameters), cache_policy_(parameters.a_is_read_once) {
#pragma unroll
    for (int index = 0; index < blocks; ++index) {
      const int block = min(tile.row + index * weight_tile_lines, tile.row_end - 1) / weight_tile_lines;
      sources_[index] = static_cast<const char*>(parameters.weights) + tile.distance(parameters, parameters.a_batch) +
                        block * (is_transposed ? run_bytes : parameters.weight_stride);
    }
  }

  [[nodiscard]] int bytes() const { return a_bytes; }  // NOLINT(*-to-static): as in Loader.

  void load(const Pipeline& pipeline, unsigned k_tile) const {
#pragma unroll
    for (int run = 0; run < runs; ++run)
      load_bytes(pipeline.a_tile() + run * run_bytes, source_of(run, k_tile), run_bytes, pipeline.full(),
                 cache_policy_);
  }

  void prefetch(unsigned k_tile) const {
#pragma unroll
    for (int run = 0; run < runs; ++run) prefetch_bytes(source_of(run, k_tile), run_bytes);
  }

 private:
  static constexpr bool is_transposed = variant::weight_form == transposed_weights;
  static constexpr int blocks = variant::tile_m / weight_tile_lines;
  /// The contiguous parts of a stage: for each block of rows a tile, or if transposed, halves of two tiles.
  static constexpr int runs = blocks * shape.copies_of(true) * (is_transposed ? 2 : 1);
  static constexpr int run_bytes = a_bytes / runs;

  [[nodiscard]] const char* source_of(int run, unsigned k_tile) const {
    if constexpr (is_transposed) {
      // The last k-tile may end after its first tile of lines. B then has zeros for the second.
      const unsigned lines = min(2 * k_tile + run % 2, static_cast<unsigned>(parameters_.k - 1) / weight_tile_lines);
      return sources_[run / 2] + lines * parameters_.weight_stride;
    }
    return sources_[run % blocks] + static_cast<long long>(k_tile) * run_bytes +
           (run + blocks < runs ? parameters_.a_batch.to_gates : 0);
  }

  const Parameters& parameters_;
  const char* sources_[blocks];
  CachePolicy cache_policy_;
};

}  // namespace gemmsmith::detail::cuda::hopper
