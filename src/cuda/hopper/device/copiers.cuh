// What TMA cannot bring into a stage: lines that are gathered through an index, and scales in any layout. The threads
// of the producer's warp, or warpgroup, share these copies.
#pragma once

#include "cuda/common/device/async_copy.cuh"
#include "cuda/hopper/device/scheduler.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int copiers = shape.copiers();
inline int copier() { return static_cast<int>(threadIdx.x % (copiers == 128 ? 128 : 32)); }

/// Has the interface of Loader, but every copier calls load(). Eight of them take a line, swizzled as TMA would.
template <bool IsA>
class Gatherer {
 public:
  Gatherer(const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile)
      : parameters_(parameters),
        source_(static_cast<const char*>(parameters.gathered) + copier() % 8 * 16 +
                tile.distance(parameters, IsA ? parameters.a_batch : parameters.b_batch)) {
    const int end = IsA ? tile.row_end : tile.column_end;
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const int line = (IsA ? tile.row : tile.column) + turn * together + copier() / 8;
      stored_[turn] = line < end && turn * together + copier() / 8 < lines ? stored_line<IsA>(formula, line) : -1;
    }
  }

  [[nodiscard]] int bytes() const { return 0; }  // NOLINT(*-to-static): as in Loader.

  void load(const Pipeline& pipeline, unsigned k_tile) const {
    const auto first_k = static_cast<int>(k_tile * tiles * tile_depth);
    if (parameters_.k - first_k >= tiles * tile_depth) [[likely]] {
      for_each_copy(pipeline, first_k,
                    [](unsigned destination, const char* source, int /*tile*/) { copy_16_bytes(destination, source); });
      return;
    }
    for_each_copy(pipeline, first_k, [&](unsigned destination, const char* source, int tile) {
      const int left = parameters_.k - first_k - tile * tile_depth - copier() % 8 * (16 / element);
      copy_16_bytes(destination, left > 0 ? source : source_ - copier() % 8 * 16,
                    min(max(left, 0), 16 / element) * element);
    });
  }

 private:
  static constexpr int lines = IsA ? variant::tile_m : variant::tile_n;
  static constexpr int tiles = IsA ? 1 : shape.b_tiles_per_stage();
  static constexpr int together = (copiers == 128 ? 128 : 32) / 8;
  static constexpr int turns = (lines + together - 1) / together;

  static constexpr int element = sizeof(Stored<(IsA ? variant::a_type : variant::b_type)>);
  static constexpr int tile_depth = k_tile_bytes / element;

  /// The tensor cores wait for this, so addresses are kept cheap.
  template <class Visitor>
  void for_each_copy(const Pipeline& pipeline, int first_k, Visitor visitor) const {
    constexpr int tile_bytes = (IsA ? shape.a() : shape.b()).bytes();
    const char* const first = source_ + static_cast<long long>(first_k) * element;
    const unsigned stride = parameters_.gathered_stride;
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const char* source = nullptr;
      asm volatile("mad.wide.u32 %0, %1, %2, %3;" : "=l"(source) : "r"(stored_[turn]), "r"(stride), "l"(first));
      const unsigned destination = (IsA ? pipeline.a_tile() : pipeline.b_tile()) +
                                   turn / 2 * 2 * together * k_tile_bytes +
                                   swizzled<k_tile_bytes>(turn % 2 * together * k_tile_bytes + copier() * 16);
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        if (stored_[turn] >= 0) visitor(destination + tile * tile_bytes, source + tile * k_tile_bytes, tile);
      }
    }
  }

  const Parameters& parameters_;
  const char* source_;
  int stored_[turns];  ///< -1 for a line that reaches no element of D.
};

/// Copies the scales of one input for a k-tile, as f32: those of the gates first, if it has any.
template <bool IsA, int Lines = (IsA ? variant::a_scale_lines : variant::b_scale_lines)>
class ScaleCopier {
  static constexpr int auxiliary = index_of_role<(IsA ? role_a_scale : role_b_scale)>();
  static constexpr int type = shape_of<auxiliary>.type;
  static constexpr int run = (IsA ? variant::tile_m : variant::tile_n) / Lines;
  static constexpr int count = Lines * shape.copies_of(IsA);
  static constexpr int turns = (count + copiers - 1) / (copiers == 0 ? 1 : copiers);

 public:
  static constexpr bool is_asynchronous = type == f32;

  ScaleCopier(const Auxiliaries& auxiliaries, const WorkTile& tile) : entry_(auxiliaries.formula.entries[auxiliary]) {
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const int index = turn * copiers + copier();
      const int line =
          min((IsA ? tile.row : tile.column) + index % Lines * run, (IsA ? tile.row_end : tile.column_end) - 1);
      sources_[turn] = auxiliaries.of_gate(index < Lines).template elements<auxiliary>().base +
                       auxiliaries.offset<auxiliary>(IsA ? line : 0, IsA ? 0 : line);
    }
  }

  void load(const Pipeline& pipeline, unsigned k_tile) const {
    if (variant::has_long_groups != 0)
      k_tile /= static_cast<unsigned>(IsA ? entry_.group_columns : entry_.group_rows) / 128;
    const int along_k =
        static_cast<int>(k_tile) * static_cast<int>(IsA ? entry_.strided.column_stride : entry_.strided.row_stride);
#pragma unroll
    for (int turn = 0; turn < turns; ++turn) {
      const int index = turn * copiers + copier();
      if (index >= count) continue;
      if constexpr (is_asynchronous) {
        copy_4_bytes(pipeline.scales<IsA>() + 4 * index, sources_[turn] + along_k);
      } else {
        store_shared(pipeline.scales<IsA>() + 4 * index, widen<type>(sources_[turn][along_k]));
      }
    }
  }

 private:
  const FormulaEntry& entry_;
  const Stored<type>* sources_[turns];
};

template <bool IsA>
class ScaleCopier<IsA, 0> {
 public:
  static constexpr bool is_asynchronous = true;

  ScaleCopier(const Auxiliaries& /*auxiliaries*/, const WorkTile& /*tile*/) {}
  void load(const Pipeline& /*pipeline*/, unsigned /*k_tile*/) const {}
};

}  // namespace gemmsmith::detail::cuda::hopper
