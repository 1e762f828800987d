// The search space of the Hopper kernel: its variants, and for each the ways to schedule the work.
#include <algorithm>
#include <limits>

#include "cuda/common/corrected_family.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

#include "cuda/common/formula_launch.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/common/workspace.hpp"
#include "cuda/hopper/cost_model.hpp"
#include "cuda/hopper/launch.hpp"
#include "cuda/hopper/main_loops.hpp"
#include "cuda/hopper/shapes.hpp"
#include "cuda/hopper/source.hpp"
#include "cuda/hopper/widths.hpp"

namespace gemmsmith::detail::cuda {
namespace hopper {
namespace {

/// Whether another of the untuned tiles is sure to be better. Planning is quicker for not estimating this one.
bool is_hopeless(const Task& task, const Variant& variant, int processors) {
  Geometry typical = typical_matrices(task);
  if (has_gate_of_b(task)) typical.n *= 2;
  if (task.formula.find(Role::output_scale) != nullptr) return false;  // Few tiles can write one.
  const Tile& tile = variant.tile;
  const int least_n = least_width(tile);
  const int rows = tile.m * variant.cluster.m;
  const bool is_mostly_empty = (least_n > 64 && least_n > 2 * typical.n) || (rows > 64 && rows >= 2 * typical.m);
  const std::int64_t tiles = divide_up(typical.m, tile.m) * divide_up(typical.n, tile.n) * typical.batch.count();
  const bool could_grow =
      (tile.n < 128 && typical.n >= 4 * std::int64_t{tile.n}) || (tile.m < 128 && typical.m >= 256 && typical.n >= 256);
  const bool leaves_most_idle =
      tile.m * least_n >= 128 * 128 && tiles * std::max<std::int64_t>(typical.k / 2048, 1) * 4 < processors;
  return is_mostly_empty || leaves_most_idle || (could_grow && tiles > std::int64_t{6} * processors);
}

/// The one that gives this task the tile of `settings`, which may be another task's.
Variant variant_of(const Settings& settings, const Task& task) {
  const Shape& shape = settings.shape;
  const Consumers consumers = shape.is_pingpong            ? Consumers::pingpong
                              : shape.tile_m == wgmma_rows ? Consumers::one
                                                           : Consumers::cooperative;
  return {
      {shape.tile_m, (has_gate_of_b(task) ? 2 : 1) * shape.widths.most, consumers, shape.k_slices, shape.widths.vary()},
      {shape.cluster_m, shape.cluster_n, shape.cluster_k},
      settings.occupancy};
}

/// Lists the ways to schedule the work of one variant.
struct ScheduleLister {
  const Family* family;
  const Hardware& hardware;
  const Request& request;
  Candidates& candidates;
  Settings settings;
  bool tuning_only;
  double& best_seconds;  ///< The lowest estimate so far, of those that an untuned plan could choose.

  void list(int blocks, bool may_split) {
    const Shape& shape = settings.shape;
    const Schedule whole = make_schedule(request.task, settings);
    const bool is_one_wave = whole.whole_tiles <= workers();
    if (shape.reduced_parts() > 1 &&
        (!is_one_wave || whole.k_tiles < 2U * static_cast<unsigned>(shape.reduced_parts())))
      return;
    // A large cluster leaves multiprocessors idle, so it serves one wave. A fixed tile must fill most of that.
    if (shape.multicast_blocks() > 2 && (!is_one_wave || (!shape.widths.vary() && 2 * whole.whole_tiles <= workers())))
      return;
    const bool is_behind = shape.widths.vary() && !may_split && least_seconds(settings, whole) > best_seconds;
    tuning_only = tuning_only || is_behind;
    if (tuning_only && !request.is_exhaustive) return;
    add(whole);
    if (request.task.grouping != Grouping::none) return;
    const double whole_seconds = candidates.back().seconds;
    if (request.is_exhaustive && is_one_wave && shape.gathered == no_input && shape.main_loop != cutting) {
      for (const std::uint8_t prefetch_megabytes : prefetch_sizes) {
        if (prefetch_megabytes != usual_prefetch(request.task, settings, whole, hardware) &&
            (prefetch_megabytes == 0 || may_want(&Settings::prefetch_megabytes)))
          add(whole, prefetch_megabytes);
      }
    }
    if (shape.reduced_parts() > 1 || (shape.multicast_blocks() > 2 && !shape.widths.vary())) return;
    // The order matters only where several waves of large tiles compete for L2.
    if (request.is_exhaustive && shape.reallocates_registers && settings.triangle == Triangle::none &&
        whole.whole_tiles > 2 * workers() && std::min(whole.tile_rows, whole.tile_columns) >= 8) {
      for (const TileOrder order : {TileOrder{4}, TileOrder{16}, TileOrder{16, true}}) add_with(unsplit, order);
    }
    const bool has_counters = blocks * 4 * shape.consumers_per_tile() <= int{CounterPool::slice_words};
    if (may_split && may_want(&Settings::split) && has_counters && request.limits.workspace_bytes != 0 &&
        shape.can_share_tiles())
      list_splits(whole, whole_seconds);
  }

  void list_splits(const Schedule& whole, double whole_seconds) {
    const unsigned left_over = whole.whole_tiles % workers();
    if (left_over == 0 || whole.k_tiles < 4) return;
    const unsigned most_parts = std::min({workers() / left_over, whole.k_tiles / 2, 64U});
    // At best a split fills the last wave. Planning is quicker for leaving out those that cannot win even then.
    const double fill = static_cast<double>(whole.whole_tiles) / (whole.whole_tiles + workers() - left_over);
    constexpr double least_join_seconds = 2e-6;
    tuning_only = tuning_only || best_seconds < whole_seconds * fill + least_join_seconds;
    if (tuning_only && !request.is_exhaustive) return;
    if (std::uint64_t{whole.whole_tiles} * whole.k_tiles >= 2 * std::uint64_t{workers()} &&
        most_parts * left_over != workers())
      add_with(streamed);
    for (unsigned parts = 2; parts < most_parts; parts *= 2) add_with(parts);
    if (most_parts >= 2) add_with(most_parts);
  }

  void add_with(unsigned split, TileOrder order = {}) {
    settings.split = static_cast<std::uint8_t>(split);
    settings.order = order;
    add(make_schedule(request.task, settings));
  }

  void add(const Schedule& schedule, std::optional<std::uint8_t> other_prefetch = {}) {
    settings.prefetch_megabytes = other_prefetch.value_or(usual_prefetch(request.task, settings, schedule, hardware));
    const std::size_t bytes = workspace_bytes(schedule, settings.shape);
    if (settings.split != unsplit && (bytes == 0 || bytes > max_partial_sum_bytes)) return;
    // WGMMA adds the k-tiles in order whatever the tile, so all unsplit variants agree bit for bit. In a cutting loop,
    // though, one row's values decide how the others of its tile are multiplied.
    const bool is_in_order =
        settings.split == unsplit && settings.shape.reduced_parts() == 1 && settings.shape.main_loop != cutting;
    constexpr SummationOrder in_order = hash_bytes("WGMMA over the whole of k");
    candidates.push_back(
        {.family = family,
         .configuration = Configuration(settings),
         .seconds = estimate_seconds(hardware, request.task, settings, schedule, h100_costs),
         .workspace_bytes = bytes,
         .order = is_in_order ? in_order : varying_order,
         .tuning_only = tuning_only || settings.order.raster_group != 0 || other_prefetch.has_value()});
    if (const Candidate& added = candidates.back(); !added.tuning_only && request.admits(added))
      best_seconds = std::min(best_seconds, added.seconds);
  }

  [[nodiscard]] bool may_want(std::uint8_t Settings::* setting) const {
    return request.wanted == nullptr || request.wanted->configuration.as<Settings>().*setting != 0;
  }
  [[nodiscard]] unsigned workers() const { return static_cast<unsigned>(settings.workers); }
};

class HopperFamily final : public CorrectedFamily {
 public:
  explicit HopperFamily(Gpu& gpu) : CorrectedFamily(gpu, hopper_kernel) {}

  [[nodiscard]] CorrectedKernel kernel_for(const Task& task) const override {
    return Kind(task).is_ordinary ? ordinary_hopper_kernel : hopper_kernel;
  }

  [[nodiscard]] std::string_view name() const override { return "hopper"; }

  [[nodiscard]] Features features() const override {
    return dense_features.with(elementwise_features)
        .with({Feature::triangle, Feature::groups, Feature::gather, Feature::gate, Feature::output_scale,
               Feature::pieces, Feature::skip_flag});
  }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    return hardware().features.has_wgmma ? kernel_rejects(task) : "it needs a Hopper GPU";
  }

  void list_uncorrected(const Request& request, double /*hopeless_seconds*/, Candidates& candidates) const override {
    const Kind kind(request.task);
    double best_seconds = std::numeric_limits<double>::infinity();
    const auto wanted_of = [&](std::span<const Variant> variants) {
      if (request.wanted == nullptr) return variants;
      const auto named =
          std::ranges::find(variants, variant_of(request.wanted->configuration.as<Settings>(), request.task));
      return std::span(named, named == variants.end() ? 0 : 1);
    };
    for (const Variant& variant : wanted_of(untuned_variants(request.task, kind))) {
      const bool tuning_only = is_hopeless(request.task, variant, request.limits.processors);
      if (!tuning_only || request.is_exhaustive)
        list_variant(request, kind, variant, tuning_only, best_seconds, candidates);
    }
    if (!request.is_exhaustive) return;
    for (const Variant& variant : wanted_of(tuning_variants(request.task, kind)))
      list_variant(request, kind, variant, true, best_seconds, candidates);
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [shape, workers, occupancy, split, order, prefetch_megabytes, triangle, is_ordinary] =
        configuration.as<Settings>();
    std::string text =
        concat(shape.tile_m, "x", shape.tile_n, shape.widths.vary() ? concat("of", shape.widths.most) : "",
               shape.is_pingpong ? "-pingpong" : "", "-stages", shape.stages);
    if (shape.main_loop == cutting) text += "-pieces";
    if (shape.k_slices > 1) text += concat("-blockk", shape.k_slices);
    if (occupancy > 1) text += concat("-residents", int{occupancy});
    if (shape.multicast_blocks() > 1) text += concat("-cluster", shape.cluster_m, "x", shape.cluster_n);
    if (shape.cluster_k > 1) text += concat("-clusterk", shape.cluster_k);
    if (split != unsplit) text += split == streamed ? "-streamk" : concat("-split", int{split});
    if (order.raster_group != 0) text += concat(order.is_hilbert ? "-hilbert" : "-band", int{order.raster_group});
    if (prefetch_megabytes != 0) text += concat("-lead", int{prefetch_megabytes});
    return text;
  }

  [[nodiscard]] double estimate(const Task& task, const Configuration& configuration, const Costs& costs,
                                Traits* traits) const override {
    const auto settings = configuration.as<Settings>();
    return estimate_seconds(hardware(), task, settings, make_schedule(task, settings), costs, traits);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    return with_auxiliary_outputs(task, source_for(task, candidate.configuration.as<Settings>()));
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_kernel(gpu(), task, candidate.configuration.as<Settings>());
  }

 private:
  void list_variant(const Request& request, const Kind& kind, const Variant& variant, bool tuning_only,
                    double& best_seconds, Candidates& candidates) const {
    const std::optional<Shape> shape = make_shape(request.task, kind.main_loop, variant, hardware());
    if (!shape) return;
    // Decoding takes more warps than one block has. Under a cap, only a grid no larger than it is sure to keep to it.
    const bool crowds = request.limits.processors == hardware().multiprocessors &&
                        (kind.main_loop == mixed_input || kind.main_loop == cutting || shape->cluster_k > 1 ||
                         request.task.grouping != Grouping::none);
    const int blocks = request.limits.processors * (crowds ? variant.occupancy : 1);
    const int workers =
        (variant.occupancy == 1 ? filled_by_clusters(blocks, shape->cluster()) : blocks) / shape->cluster();
    if (workers == 0) return;
    Settings settings{.shape = *shape,
                      .workers = static_cast<std::int16_t>(workers),
                      .occupancy = static_cast<std::uint8_t>(variant.occupancy),
                      .triangle = request.task.triangle,
                      .is_ordinary = kind.is_ordinary};
    const WidthChoices choices(request.task, settings);
    for (const auto [width, may_split, is_for_tuner] : choices.all()) {
      if (is_for_tuner && !request.is_exhaustive) continue;
      settings.shape = shape->with_width(width);
      ScheduleLister{this, hardware(), request, candidates, settings, tuning_only || is_for_tuner, best_seconds}.list(
          blocks, may_split);
    }
  }
};

}  // namespace
}  // namespace hopper

std::unique_ptr<Family> make_hopper_family(Gpu& gpu) { return std::make_unique<hopper::HopperFamily>(gpu); }

}  // namespace gemmsmith::detail::cuda
