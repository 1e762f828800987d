// Gives each group along m or n the kernel that suits its size.
#include <algorithm>
#include <array>
#include <optional>

#include "cpu/catalog.hpp"
#include "cpu/groups/grouped_kernel.hpp"
#include "support/format.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// The sizes up to which another kernel may be the fastest. A candidate's `inner` takes the groups beyond them.
constexpr std::array<std::int64_t, 6> small_sizes{2, 4, 8, 16, 32, 64};

struct GroupsSettings {
  Families families;  ///< Those among which the kernels of small groups are chosen.
  int threads;
};

std::int64_t large_size(const Task& task) {
  return std::min(grouped_extent(task), std::max(typical_group_size(task), 4 * small_sizes.back()));
}

/// Under `invariant` one kernel takes every group, so that a row's bits do not depend on its group's size.
bool has_own_class(const Task& task, std::int64_t size) {
  return size < large_size(task) && task.numerics.reproducibility != Reproducibility::invariant;
}

/// The candidates of one thread without a workspace, which all are region kernels.
Candidates candidates_for(Request request, const Task& group) {
  request.limits = {.workspace_bytes = 0, .processors = 1};
  return request.delegate(group);
}

std::unique_ptr<RegionKernel> build_for_regions(const Task& group, const Candidate& candidate) {
  return std::unique_ptr<RegionKernel>(
      &dynamic_cast<RegionKernel&>(*candidate.family->build(group, candidate).release()));
}

class GroupsAdapter final : public Family {
 public:
  explicit GroupsAdapter(const InstructionSets& sets) : sets_(sets) {}

  [[nodiscard]] std::string_view name() const override { return "groups"; }
  [[nodiscard]] Features features() const override { return region_features; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    return task.grouping == Grouping::m || task.grouping == Grouping::n ? "" : "there are no groups along m or n";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const Task typical = single_group(task, typical_group_size(task));
    const Candidates for_typical = candidates_for({.task = task, .limits = {}, .families = request.families}, typical);
    if (for_typical.empty()) return;
    const GroupedEstimate estimate(request, for_typical.front().seconds);
    const Candidates for_large = candidates_for(request, single_group(task, large_size(task)));
    if (for_large.empty()) return;
    const double best_seconds = std::ranges::min(for_large, {}, &Candidate::seconds).seconds;
    for (const Candidate& inner : for_large) {
      const GroupsSettings settings{request.families, estimate.threads};
      candidates.push_back(Candidate{.family = this, .configuration = Configuration(settings)}.around(inner));
      candidates.back().seconds = estimate.seconds * inner.seconds / best_seconds;
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    return concat("threads", configuration.as<GroupsSettings>().threads);
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    return single_group(task, large_size(task));
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    const auto [families, threads] = candidate.configuration.as<GroupsSettings>();
    std::vector<SizeClass> classes;
    for (const std::int64_t size : small_sizes) {
      if (!has_own_class(task, size)) break;
      const Task group = single_group(task, size);
      for (const Candidate& best : candidates_for({.task = task, .limits = {}, .families = families}, group))
        classes.push_back({size, build_for_regions(group, best)});
    }
    classes.push_back({0, build_for_regions(subproblem(task, candidate), *candidate.inner)});
    return make_grouped_kernel(task, std::move(classes), *usual_set(sets_).kernels().elementwise, threads);
  }

 private:
  const InstructionSets& sets_;
};

}  // namespace

std::unique_ptr<Family> make_groups_adapter(const InstructionSets& sets) {
  return std::make_unique<GroupsAdapter>(sets);
}

}  // namespace gemmsmith::detail::cpu
