// The search space of the Hopper kernel.
#include <algorithm>
#include <array>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/types.hpp"
#include "cuda/alignment.hpp"
#include "cuda/catalog.hpp"
#include "cuda/hopper/cost_model.hpp"
#include "cuda/hopper/launch.hpp"
#include "cuda/hopper/source.hpp"

namespace gemmsmith::detail::cuda {
namespace hopper {
namespace {

enum class Consumers : std::uint8_t { one, cooperative, pingpong };
enum class Cluster : std::uint8_t { single, shares_b, shares_a };

struct Tile {
  int m;
  int n;
  Consumers consumers;

  bool operator==(const Tile&) const = default;
};

/// What is compiled in, besides types and layouts.
struct Variant {
  Tile tile;
  Cluster cluster = Cluster::single;
  /// With half of the shared memory, the next kernel's blocks can move in before this one's have left.
  bool takes_half = false;

  bool operator==(const Variant&) const = default;
};

using enum Consumers;

constexpr std::array tiles{
    Tile{128, 256, cooperative}, Tile{128, 224, cooperative}, Tile{128, 192, cooperative},
    Tile{128, 160, cooperative}, Tile{128, 128, cooperative}, Tile{128, 96, cooperative},
    Tile{128, 64, cooperative},  Tile{128, 32, cooperative},  Tile{128, 16, cooperative},
    Tile{256, 160, cooperative}, Tile{256, 128, cooperative}, Tile{128, 160, pingpong},
    Tile{128, 128, pingpong},    Tile{64, 256, pingpong},     Tile{64, 128, pingpong},
    Tile{64, 64, pingpong},      Tile{64, 128, one},          Tile{64, 64, one},
    Tile{64, 32, one},           Tile{64, 16, one},           Tile{64, 8, one},
};

/// An untuned plan chooses among these few, so that a program compiles few kernels.
constexpr std::array untuned_variants{
    Variant{{128, 256, cooperative}, Cluster::shares_b},
    Variant{{128, 192, cooperative}, Cluster::shares_b},
    Variant{{128, 128, cooperative}, Cluster::shares_b},
    Variant{{128, 160, pingpong}, Cluster::shares_a},
    Variant{{128, 128, pingpong}, Cluster::shares_a},
    Variant{{64, 128, pingpong}},
    Variant{{64, 64, pingpong}},
    Variant{{64, 32, one}},
    Variant{{64, 16, one}, Cluster::single, true},
    Variant{{64, 8, one}, Cluster::single, true},
};

/// Factors in pieces need a second set of sums. Here too the tuner gets all, and an untuned plan the first two.
constexpr std::array variants_for_pieces{
    Variant{{128, 128, cooperative}, Cluster::shares_b},
    Variant{{64, 64, one}},
    Variant{{128, 128, cooperative}},
    Variant{{128, 96, cooperative}, Cluster::shares_b},
    Variant{{128, 64, cooperative}},
    Variant{{64, 16, one}},
};

/// With as many stages as the shared memory holds, and store buffers in what is left.
Shape make_shape(const Task& task, const Variant& variant, const Hardware& hardware, int pieces) {
  const auto& [tile, cluster, takes_half] = variant;
  const int shared_bytes = takes_half ? hardware.shared_bytes / 2 - 1024 : hardware.shared_bytes;
  Shape shape{.tile_m = tile.m,
              .tile_n = tile.n,
              .consumers = tile.consumers == Consumers::one ? 1 : 2,
              .is_pingpong = tile.consumers == Consumers::pingpong,
              .cluster_m = cluster == Cluster::shares_b ? 2 : 1,
              .cluster_n = cluster == Cluster::shares_a ? 2 : 1,
              .stages = 0,
              .store_buffers = 2,
              .a_is_k_major = has_aligned_rows(task.a),
              .b_is_k_major = has_aligned_rows(transposed(task.b)),
              .d_bytes = bytes_of(task.d.type),
              .pieces = pieces};
  shape.stages = std::min(max_stages, (shared_bytes - shape.shared_bytes()) / (shape.stage_bytes() + 16));
  const int spare = (shared_bytes - shape.shared_bytes()) / (4 * shape.consumers * shape.slab_bytes());
  shape.store_buffers = std::clamp(shape.slabs(), 2, 2 + spare);
  return shape;
}

class HopperFamily final : public CudaFamily {
 public:
  HopperFamily(Gpu& gpu, int pieces) : CudaFamily(gpu), pieces_(pieces) {}

  [[nodiscard]] std::string_view name() const override { return "hopper"; }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    constexpr std::int64_t max_extent = (std::int64_t{1} << 31) - 1024;
    const DType input = task.a.type;
    if (hardware().capability != 90) return "it needs a Hopper GPU";
    if (!task.is_plain()) return "it takes no narrow types, packed weights, quantisation or epilogue";
    if (compute_type(task) != DType::f32) return "it has no f64 or complex arithmetic";
    if (input != task.b.type) return "A and B have different types";
    if (input == DType::f32 && task.numerics.math < Math::tf32) return "f32 inputs need a math mode that permits tf32";
    if (task.a.pointer_array || task.b.pointer_array) return "a tensor map cannot follow an array of pointers";
    if (!has_aligned_rows_or_columns(task.a)) return unaligned_a;
    if (!has_aligned_rows_or_columns(task.b)) return unaligned_b;
    if (input == DType::f32 && !(has_aligned_rows(task.a) && has_aligned_rows(transposed(task.b)))) {
      return "tf32 needs a row-major A and a column-major B";
    }
    if (std::max({task.m, task.n, task.k, divide_up(task.m, 64) * divide_up(task.n, 8) * task.batch.count()}) >
        max_extent) {
      return "an extent, or the number of tiles, does not fit in 31 bits";
    }
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    if (pieces_ != 1) {
      for (std::size_t index = 0; index < (request.is_exhaustive ? variants_for_pieces.size() : 2); ++index) {
        list_splits(request, make_shape(request.task, variants_for_pieces[index], hardware(), pieces_), index >= 2,
                    candidates);
      }
      return;
    }
    for (const Variant& variant : untuned_variants) {
      list_splits(request, make_shape(request.task, variant, hardware(), pieces_), false, candidates);
    }
    if (!request.is_exhaustive) return;
    for (const Tile& tile : tiles) {
      for (const Cluster cluster : {Cluster::single, Cluster::shares_b, Cluster::shares_a}) {
        for (const Variant variant : {Variant{tile, cluster, false}, Variant{tile, cluster, true}}) {
          const Shape shape = make_shape(request.task, variant, hardware(), pieces_);
          if (variant.takes_half && (shape.lends_registers() || shape.stages < 4)) continue;
          if (std::ranges::count(untuned_variants, variant) == 0) list_splits(request, shape, true, candidates);
        }
      }
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [shape, workers, split, order] = configuration.as<Settings>();
    std::string text =
        concat(shape.tile_m, "x", shape.tile_n, shape.is_pingpong ? "-pingpong" : "", "-stages", shape.stages);
    if (shape.cluster() > 1) text += concat("-cluster", shape.cluster_m, "x", shape.cluster_n);
    if (split != unsplit) text += split == streamed ? "-streamk" : concat("-split", int{split});
    if (order.band != 0) text += concat(order.is_hilbert ? "-hilbert" : "-band", int{order.band});
    return text;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    return {source_for(task, candidate.configuration.as<Settings>().shape)};
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_kernel(gpu(), task, candidate.configuration.as<Settings>());
  }

 private:
  void list_splits(const Request& request, const Shape& shape, bool tuning_only, Candidates& candidates) const {
    constexpr int max_blocks = CounterPool::slice_words / 8;
    const int workers = std::min(request.limits.processors, max_blocks) / shape.cluster();
    // Boxes are whole swizzle patterns of eight rows.
    if (workers == 0 || shape.b().box_rows() % 8 != 0) return;
    const auto add = [&](unsigned split, TileOrder order = {}) {
      const Settings settings{shape, static_cast<std::int16_t>(workers), static_cast<std::uint8_t>(split), order};
      const Schedule schedule = make_schedule(request.task, settings);
      const std::size_t bytes = workspace_bytes(schedule, shape);
      if (split != unsplit && (bytes == 0 || bytes > max_partial_sum_bytes)) return;
      // WGMMA adds the steps of k in order whatever the tile, so all unsplit variants agree bit for bit.
      constexpr SummationOrder in_order = hash_bytes("WGMMA over the whole of k");
      candidates.push_back({.family = this,
                            .configuration = Configuration(settings),
                            .seconds = estimate_seconds(hardware(), request.task, shape, schedule),
                            .workspace_bytes = bytes,
                            .order = split == unsplit ? in_order : varying_order,
                            .tuning_only = tuning_only || order.band != 0});
    };
    add(unsplit);

    const Schedule whole = make_schedule(request.task, {shape, static_cast<std::int16_t>(workers)});
    // The order matters only where several waves of large tiles compete for L2.
    if (request.is_exhaustive && shape.lends_registers() && whole.whole_tiles > 2 * whole.workers &&
        std::min(whole.tile_rows, whole.tile_columns) >= 8) {
      for (const TileOrder order : {TileOrder{4}, TileOrder{16}, TileOrder{16, true}}) add(unsplit, order);
    }
    const unsigned left_over = whole.whole_tiles % static_cast<unsigned>(workers);
    if (left_over == 0 || whole.steps < 4) return;
    const unsigned most_parts = std::min({static_cast<unsigned>(workers) / left_over, whole.steps / 2, 64U});
    if (whole.whole_tiles * whole.steps >= 2U * static_cast<unsigned>(workers) &&
        most_parts * left_over != static_cast<unsigned>(workers)) {
      add(streamed);
    }
    for (unsigned parts = 2; parts < most_parts; parts *= 2) add(parts);
    if (most_parts >= 2) add(most_parts);
  }

  int pieces_;
};

}  // namespace
}  // namespace hopper

std::unique_ptr<Family> make_hopper_family(Gpu& gpu, int pieces) {
  return std::make_unique<hopper::HopperFamily>(gpu, pieces);
}

}  // namespace gemmsmith::detail::cuda
