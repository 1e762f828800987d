#include "plan/planner.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"

namespace gemmsmith::detail {

Limits Planner::resolve(const Limits& limits) const {
  if (limits.processors < 0) {
    refuse("plan: the limit on processors is ", limits.processors, "; it must be positive, or 0 for none");
  }
  return {limits.workspace_bytes, backend_.processors(limits.processors)};
}

/// The order of the best candidate for a stand-in that shares only the task's types, modes, n and k.
SummationOrder Planner::invariant_order(const Task& task) const {
  constexpr std::int64_t rows = 1024;
  const std::int64_t depth = round_up(task.k, max_alignment);
  const std::int64_t width = round_up(task.n, max_alignment);
  const auto aligned = [](Layout layout) {
    layout.alignment = max_alignment;
    return layout;
  };
  Task stand_in;
  stand_in.m = rows;
  stand_in.n = task.n;
  stand_in.k = task.k;
  stand_in.a = aligned(Layout::row_major(task.a.type, depth));
  stand_in.b = aligned(Layout::column_major(task.b.type, depth));
  stand_in.c = aligned(Layout::row_major(task.c.type, width));
  stand_in.d = aligned(Layout::row_major(task.d.type, width));
  stand_in.numerics = task.numerics;
  stand_in.formula = task.formula;
  if (task.b.packing != 0) stand_in.b = aligned(task.b);
  Candidates candidates =
      Request{.task = stand_in, .limits = {.processors = 1}, .families = backend_.families()}.candidates();
  rank(candidates);
  const auto fixed = std::ranges::find_if(candidates, [](const Candidate& one) { return one.order != varying_order; });
  if (fixed == candidates.end()) fail(Status::unsupported, "plan: no kernel has a fixed order for ", describe(task));
  return fixed->order;
}

Request Planner::request_for(const Task& task, const Limits& limits, bool is_exhaustive) const {
  const bool is_invariant = task.numerics.reproducibility == Reproducibility::invariant;
  return {.task = task,
          .limits = limits,
          .is_exhaustive = is_exhaustive,
          .required_order = is_invariant ? invariant_order(task) : varying_order,
          .families = backend_.families()};
}

std::shared_ptr<const Prepared> Planner::plan_by_estimate(const Task& task, const Limits& limits) const {
  Candidates candidates = request_for(task, limits, false).candidates();
  if (candidates.empty()) {
    fail(Status::unsupported, "plan: no kernel keeps the invariant order of summation for ", describe(task),
         " within a workspace of ", limits.workspace_bytes, " bytes; raise the limit, or align the operands");
  }
  // Ranking them all would cost more than the rest of planning, and the first nearly always builds.
  while (true) {
    const auto best = std::ranges::min_element(candidates, {}, &Candidate::seconds);
    try {
      return std::make_shared<const Prepared>(task, *best);
    } catch (const Error& error) {
      if (candidates.size() == 1) throw;
      warn(best->name(), " failed to build, so the next candidate is tried: ", error.what());
      candidates.erase(best);
    }
  }
}

std::shared_ptr<const Prepared> Planner::plan_by_name(const Task& task, const Limits& limits,
                                                      const std::string& name) const {
  for (const Candidate& candidate : request_for(task, limits, true).candidates()) {
    if (candidate.name() == name) return std::make_shared<const Prepared>(task, candidate);
  }
  fail(Status::unsupported, "plan: '", name, "' is no candidate for ", describe(task), " on ", backend_.name(),
       "; explain() lists those that are");
}

std::shared_ptr<const Prepared> Planner::plan(const Problem& problem, const PlanOptions& options) {
  const Task task = normalise(problem, backend_.default_alignment());
  const Limits limits = resolve(options.limits);
  if (!options.kernel.empty()) return plan_by_name(task, limits, options.kernel);

  const PlanCache::Circumstances circumstances{limits, backend_.catalog_revision()};
  if (auto cached = cache_.find(task, circumstances)) {
    if (is_logged(Level::calls)) log(Level::calls, "plan cache hit for ", describe(task));
    return cached;
  }
  auto made = plan_by_estimate(task, limits);
  if (is_logged(Level::plans)) {
    log(Level::plans, "plan ", describe(task), " on ", backend_.name(), ": ", made->candidate.name(),
        ", the lowest estimate at ", made->candidate.seconds * 1e6, " us");
  }
  cache_.insert(made, circumstances);
  return made;
}

Explanation Planner::explain(const Problem& problem, const Limits& limits) const {
  const Task task = normalise(problem, backend_.default_alignment());
  Candidates candidates = request_for(task, resolve(limits), true).candidates();
  rank(candidates);
  Explanation explanation;
  for (const Candidate& candidate : candidates) {
    explanation.candidates.push_back(
        {candidate.name(), candidate.seconds, candidate.workspace_bytes, candidate.tuning_only});
  }
  for (const auto& family : backend_.families()) {
    if (std::ranges::count(candidates, family.get(), &Candidate::family) != 0) continue;
    std::string_view reason = family->rejects(task);
    if (reason.empty()) reason = "it leads to no kernel that suits the problem, its limits and its reproducibility";
    explanation.rejections.push_back({std::string(family->name()), std::string(reason)});
  }
  return explanation;
}

}  // namespace gemmsmith::detail
