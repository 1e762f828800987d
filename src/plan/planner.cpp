#include "plan/planner.hpp"

#include <algorithm>
#include <deque>
#include <tuple>

#include "backend/staging_adapter.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"
#include "support/log.hpp"
#include "tune/options.hpp"
#include "tune/search/parallel_build.hpp"
#include "tune/store/recorder.hpp"

namespace gemmsmith::detail {
namespace {

bool is_withdrawn(const Task& task, const Candidate& candidate) {
  return !candidate.family->rejection_of(task).empty() ||
         (candidate.inner && is_withdrawn(candidate.family->subproblem(task, candidate), *candidate.inner));
}

}  // namespace

Limits Planner::resolve(const Limits& limits) const {
  if (limits.processors < 0) {
    refuse("plan: the limit on processors is ", limits.processors, "; it must be positive, or 0 for none");
  }
  return {limits.workspace_bytes, backend_.processors(limits.processors)};
}

/// The order of the best candidate for a stand-in that shares only the task's types, modes, n and k.
SummationOrder Planner::invariant_order(const Task& task) const {
  check_support(task);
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
  stand_in.grouping = task.grouping;
  stand_in.a_stored_rows = task.a_stored_rows;
  stand_in.a = aligned(Layout::row_major(task.a.type, depth));
  stand_in.b = aligned(Layout::column_major(task.b.type, depth));
  stand_in.c = aligned(Layout::row_major(task.c.type, width));
  stand_in.d = aligned(Layout::row_major(task.d.type, width));
  stand_in.numerics = task.numerics;
  stand_in.formula = task.formula;
  if (task.b.packing != 0) stand_in.b = aligned(task.b);
  // Two, because the best GPU kernels pair their blocks.
  Candidates candidates =
      Request{.task = stand_in, .limits = {.processors = 2}, .families = backend_.families()}.candidates();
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

std::shared_ptr<const Prepared> Planner::prepare(const Task& task, const Candidate& candidate) const {
  auto prepared = std::make_shared<const Prepared>(task, candidate);
  proofs_.require(backend_, task, candidate, *prepared->kernel);
  return prepared;
}

void Planner::check_support(const Task& task) const {
  if (const std::string_view reason = general_rejection(task, backend_.families()); !reason.empty()) {
    fail(Status::unsupported, "plan: ", backend_.name(), " cannot compute ", describe(task), ": ", reason);
  }
}

Candidates Planner::untuned_candidates(const Task& task, const Limits& limits) const {
  Candidates candidates = request_for(task, limits, false).candidates();
  if (candidates.empty()) {
    check_support(task);
    if (task.numerics.reproducibility != Reproducibility::invariant) {
      fail(Status::unsupported, "plan: on ", backend_.name(), ", ", describe(task), " needs a workspace of ",
           general_candidate(request_for(task, limits, false)).workspace_bytes, " bytes; raise the limit of ",
           limits.workspace_bytes);
    }
    fail(Status::unsupported, "plan: no kernel keeps the invariant order of summation for ", describe(task),
         " within a workspace of ", limits.workspace_bytes, " bytes; raise the limit, or align the operands");
  }
  return candidates;
}

std::shared_ptr<const Prepared> Planner::plan_by_estimate(const Task& task, const Limits& limits) const {
  Candidates candidates = untuned_candidates(task, limits);
  // Ranking them all would cost more than the rest of planning, and the first nearly always builds.
  while (true) {
    const auto best = std::ranges::min_element(candidates, {}, &Candidate::seconds);
    try {
      return prepare(task, *best);
    } catch (const Error& error) {
      const std::string name = best->name();
      candidates.erase(best);
      std::erase_if(candidates, [&](const Candidate& other) { return is_withdrawn(task, other); });
      if (candidates.empty()) throw;
      warn(name, " failed to build, so the next candidate is tried: ", error.what());
    }
  }
}

/// Listing every candidate takes long, so one that once had the name narrows the list.
std::optional<Candidate> Planner::find_candidate(Request request, const std::string& name) const {
  request.wanted = namesakes_.find(name);
  const Candidates candidates = request.candidates();
  const Candidate* const found = find_named(candidates, name);
  if (found == nullptr) return std::nullopt;
  if (request.wanted == nullptr) std::ignore = namesakes_.get(name, [&] { return *found; });
  return *found;
}

std::shared_ptr<const Prepared> Planner::plan_by_name(const Task& task, const Limits& limits,
                                                      const std::string& name) const {
  if (const auto found = find_candidate(request_for(task, limits, true), name)) {
    return prepare(task, *found);
  }
  fail(Status::unsupported, "plan: '", name, "' is no candidate for ", describe(task), " on ", backend_.name(),
       "; explain() lists those that are");
}

std::shared_ptr<const Prepared> Planner::plan(const Problem& problem, const PlanOptions& options,
                                              const Allocator& allocator) {
  const Task task = normalise(problem, backend_.default_alignment());
  const Limits limits = resolve(options.limits);
  if (!options.kernel.empty()) return plan_by_name(task, limits, options.kernel);

  double tolerance = options.tune ? exact_tolerance : tunes_online() ? online_tolerance : untuned_tolerance;
  PlanCache::Circumstances circumstances{limits, backend_.catalog_revision(), tuning_revision(), tolerance};
  auto made = cache_.find(task, circumstances);
  if (!made && tolerance != untuned_tolerance &&
      (task.multiply_adds() == 0 || backend_.forbids_trials(options.stream))) {
    circumstances.tolerance = tolerance = untuned_tolerance;
    made = cache_.find(task, circumstances);
  }
  if (made) {
    if (is_logged(Level::calls)) log(Level::calls, "plan cache hit for ", describe(task));
    return made;
  }
  const TuningKey key{backend_, task, limits};
  record(key);
  TunedChoice tuned = look_up_tuned(key, tolerance);
  if (!tuned.candidate && tolerance != untuned_tolerance) {
    tuned = tune(key, tolerance, options.stream, allocator);
    circumstances.tuning_revision = tuning_revision();
  }
  made = plan_by_tuning(key, std::move(tuned));
  cache_.insert(made, circumstances);
  return made;
}

void Planner::precompile(std::span<const Problem> problems, const Limits& limits) const {
  const Limits resolved = resolve(limits);
  std::deque<std::pair<Task, Candidate>> choices;
  std::vector<BuildOrder> orders;
  for (const Problem& problem : problems) {
    const Task task = normalise(problem, backend_.default_alignment());
    const Candidates candidates = untuned_candidates(task, resolved);
    const Candidate& untuned = *std::ranges::min_element(candidates, {}, &Candidate::seconds);
    const auto& choice = choices.emplace_back(
        task, look_up_tuned({backend_, task, resolved}, untuned_tolerance).candidate.value_or(untuned));
    orders.push_back({&choice.first, &choice.second});
  }
  const auto kernels = build_in_parallel(orders, orders.size(), 0);
  for (std::size_t index = 0; index < orders.size(); ++index) {
    // Planning says why a build failed, and compiles the kernel that takes its place.
    if (!kernels[index]) std::ignore = plan_by_estimate(*orders[index].task, resolved);
  }
}

}  // namespace gemmsmith::detail
