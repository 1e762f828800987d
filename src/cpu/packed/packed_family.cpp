// The search space of the packed kernel.
#include <algorithm>
#include <utility>

#include "cpu/catalog.hpp"
#include "cpu/cpu_kernel.hpp"
#include "cpu/groups/grouped_kernel.hpp"
#include "cpu/packed/cost_model.hpp"
#include "cpu/packed/packer.hpp"
#include "cpu/split_k.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// `skinny_row_bytes` is the size of one unit of all of a skinny B's columns, and otherwise 0.
template <class Visit>
void for_each_blocking_to_tune(const Microkernel& kernel, std::int64_t skinny_row_bytes, Visit visit) {
  if (skinny_row_bytes != 0) {
    for (int units = Blocking::usual_units; units <= 4096 && units * skinny_row_bytes <= l2_bytes(); units *= 2) {
      visit(blocking_for(kernel, units, units * skinny_row_bytes, false));
    }
    return;
  }
  for (const int units : {128, 256, 384, 512}) {
    for (const std::int64_t block_bytes : {l2_bytes() / 4, l2_bytes() / 2, l2_bytes()}) {
      for (const bool packs_a : {true, false}) visit(blocking_for(kernel, units, block_bytes, packs_a));
    }
  }
}

bool has_same_sizes(const Blocking& one, const Blocking& other) {
  return one.depth == other.depth && one.columns == other.columns && one.packs_a == other.packs_a;
}

class PackedFamily final : public Family {
 public:
  PackedFamily(const InstructionSets& sets, const InstructionSet& set) : sets_(sets), set_(set) {}

  [[nodiscard]] std::string_view name() const override { return set_.name(); }
  [[nodiscard]] bool is_general() const override { return set_.rank() == 0; }

  [[nodiscard]] Features features() const override {
    return region_features.with({Feature::triangle, Feature::mirror});
  }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    if (!is_general() && (task.grouping == Grouping::m || task.grouping == Grouping::n)) return takes_single_groups;
    return obstacle_for(task);
  }

  /// Narrower weights are best left contiguous along k, where dot products can widen them too.
  [[nodiscard]] std::uint64_t packing_for(const Task& task) const override {
    const bool is_read_as_stored =
        task.b.type == compute_type(task) && !task.b.conjugate && !task.formula.reaches_inside_sum();
    return is_read_as_stored && obstacle_for(task).empty() ? panel_packing(*microkernel_for(task, false)) : 0;
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const std::optional<double> direct_seconds = seconds_if_direct_is_fastest(sets_, request);
    if (direct_seconds && !request.is_exhaustive && !is_general()) return;
    const std::size_t first = candidates.size();
    const bool usually_swaps = has_contiguous_columns(task.d) && task.b.packing == 0;
    if (task.grouping != Grouping::none) {
      candidates.push_back(candidate_for_groups(request, usually_swaps));
      return;
    }
    list_oriented(request, usually_swaps, candidates);
    // A few rows by many columns are better computed as many rows by a few columns, which packs only the few.
    const auto [rows, columns] = usually_swaps ? std::pair{task.n, task.m} : std::pair{task.m, task.n};
    if (rows <= skinny_columns && columns > rows && task.b.packing == 0 && !is_general()) {
      list_oriented(request, !usually_swaps, candidates);
    }
    if (direct_seconds) yield_to_direct(std::span(candidates).subspan(first), *direct_seconds);
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto [blocking, is_swapped, grid, depth_parts, shares_panels] = configuration.as<PackedSettings>();
    const Microkernel& kernel = *blocking.microkernel;
    return concat(kernel.rows, "x", panel_columns(kernel), is_swapped ? "-swapped" : "", "-block", blocking.depth, "x",
                  blocking.columns, blocking.packs_a ? "" : "-inplace", "-grid", grid.row_parts, "x", grid.column_parts,
                  shares_panels ? "-shared" : "", depth_parts == 1 ? "" : concat("-split", depth_parts), "-threads",
                  grid.threads);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<PackedSettings>();
    auto kernel = make_packed_kernel(task, settings, *set_.kernels().elementwise);
    if (task.grouping == Grouping::none) return kernel;
    std::vector<SizeClass> classes;
    classes.push_back({0, std::move(kernel)});
    return make_grouped_kernel(task, std::move(classes), *set_.kernels().elementwise, settings.grid.threads);
  }

 private:
  [[nodiscard]] std::string_view obstacle_for(const Task& task) const {
    return microkernel_for(task, false) == nullptr ? "it has no microkernel for these types" : set_.obstacle();
  }

  /// One blocking for groups of every size.
  [[nodiscard]] Candidate candidate_for_groups(const Request& request, bool is_swapped) const {
    const Task& task = request.task;
    const Microkernel& kernel = *microkernel_for(task, is_swapped);
    const Task typical = single_group(task, typical_group_size(task));
    PackedSettings settings{usual_blocking(kernel, task.k), is_swapped};
    const GroupedEstimate estimate(request, PackedCostModel(typical, kernel, is_swapped).seconds(settings));
    settings.grid.threads = estimate.threads;
    return {.family = this,
            .configuration = Configuration(settings),
            .seconds = estimate.seconds,
            .order = order_for(task, settings)};
  }

  [[nodiscard]] const Microkernel* microkernel_for(const Task& task, bool is_swapped) const {
    return set_.microkernel((is_swapped ? task.b : task.a).type, (is_swapped ? task.a : task.b).type,
                            s32_chunk_depth(task) != 0 ? DType::s32 : compute_type(task),
                            task.formula.reaches_inside_sum());
  }

  [[nodiscard]] SummationOrder order_for(const Task& task, const PackedSettings& settings) const {
    const Microkernel& kernel = *settings.blocking.microkernel;
    const std::int64_t chain = std::min<std::int64_t>(task.k, settings.blocking.depth);
    const bool varies = settings.depth_parts > 1 || chain > 2 * Blocking::usual_units * kernel.steps_per_unit;
    return varies && !is_integer(compute_type(task)) ? varying_order : order_of(kernel, set_.rank(), chain);
  }

  void list_oriented(const Request& request, bool is_swapped, Candidates& candidates) const {
    const Task& task = request.task;
    const Microkernel& kernel = *microkernel_for(task, is_swapped);
    const PackedCostModel model(task, kernel, is_swapped);
    const std::size_t own_first = candidates.size();
    const auto add = [&](const PackedSettings& settings, bool tuning_only) {
      // Spelling the names of all blockings would take five times as long as the rest of planning.
      if (request.wanted != nullptr &&
          !has_same_sizes(request.wanted->configuration.as<PackedSettings>().blocking, settings.blocking))
        return;
      const auto is_same = [&](const Candidate& other) { return other.configuration.as<PackedSettings>() == settings; };
      if (tuning_only && std::ranges::any_of(std::span(candidates).subspan(own_first), is_same)) return;
      candidates.push_back({.family = this,
                            .configuration = Configuration(settings),
                            .seconds = model.seconds(settings),
                            .workspace_bytes = split_k_workspace_bytes(task, settings.depth_parts),
                            .order = order_for(task, settings),
                            .tuning_only = tuning_only});
    };
    const int threads = request.limits.processors;
    Blocking blocking = usual_blocking(kernel, task.k);
    const std::int64_t row_bytes = round_up(model.columns(), panel_columns(kernel)) * unit_bytes(kernel);
    const bool is_skinny = model.is_skinny() && !is_general();
    if (is_skinny) {
      const bool is_free = task.numerics.reproducibility != Reproducibility::invariant;
      const auto units = std::clamp<std::int64_t>(l2_bytes() / 4 / row_bytes / 256 * 256, Blocking::usual_units,
                                                  is_free ? 2048 : Blocking::usual_units);
      blocking = blocking_for(kernel, static_cast<int>(units), units * row_bytes, false);
    }
    const PackedSettings usual = model.best_threads(blocking, threads);
    add(usual, false);
    if (const int parts = split_k_parts(task, threads); parts > 1) add({blocking, is_swapped, {parts}, parts}, false);
    if (!request.is_exhaustive || is_general()) return;

    for_each_blocking_to_tune(kernel, is_skinny ? row_bytes : 0, [&](const Blocking& other) {
      PackedSettings settings = usual;
      settings.blocking = other;
      add(settings, true);
    });
    if (threads == 1) return;
    add({blocking, is_swapped}, true);
    for (const auto& [rows, columns] : {std::pair{threads, 1}, std::pair{1, threads}, std::pair{threads, 2}}) {
      add({blocking, is_swapped, {threads, rows, columns}}, true);
    }
    if (model.may_share_panels()) add({blocking, is_swapped, {threads, threads, 2}, 1, true}, true);
  }

  const InstructionSets& sets_;
  const InstructionSet& set_;
};

}  // namespace

std::unique_ptr<Family> make_packed_family(const InstructionSets& sets, const InstructionSet& set) {
  return std::make_unique<PackedFamily>(sets, set);
}

}  // namespace gemmsmith::detail::cpu
