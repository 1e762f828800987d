#include "plan/planner.hpp"

#include <algorithm>
#include <deque>
#include <tuple>

#include "support/fail.hpp"
#include "support/integers.hpp"
#include "support/log.hpp"
#include "tune/options.hpp"
#include "tune/search/parallel_build.hpp"
#include "tune/search/search.hpp"
#include "tune/store/recorder.hpp"

namespace gemmsmith::detail {
namespace {

// The factor in m within which a tuning result serves a plan. A plan that tunes does so if it finds none.
constexpr double exact_tolerance = 0;
constexpr double online_tolerance = 1.25;
constexpr double untuned_tolerance = 2;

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
  if (const std::string_view reason = backend_.families().back()->rejection_of(task); !reason.empty()) {
    fail(Status::unsupported, "plan: ", backend_.name(), " cannot compute ", describe(task), ": ", reason);
  }
}

Candidates Planner::untuned_candidates(const Task& task, const Limits& limits) const {
  Candidates candidates = request_for(task, limits, false).candidates();
  if (candidates.empty()) {
    check_support(task);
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

std::string Planner::TunedChoice::reason() const {
  if (!candidate || !result) return miss.empty() ? "the lowest estimate" : "the lowest estimate, since " + miss;
  if (!result->is_exact) return concat("tuned for a similar problem, with m = ", result->m);
  return concat("tuned, at ", result->seconds * 1e6, " us against ", result->untuned_seconds * 1e6, " us untuned");
}

Planner::TunedChoice Planner::look_up_tuned(const TuningKey& key, double tolerance) const {
  const auto [result, is_stale] = find_result(key, tolerance);
  if (!result) return {.miss = is_stale ? "the tuning result is stale: it is for another catalog of kernels" : ""};
  Request request = request_for(key.task, key.limits, false);
  const Candidates untuned = request.candidates();
  const Candidate* among_untuned = find_named(untuned, result->kernel);
  request.is_exhaustive = true;
  const std::optional<Candidate> candidate =
      among_untuned != nullptr ? *among_untuned : find_candidate(request, result->kernel);
  if (!candidate) {
    return {.miss = concat("the kernel tuned for m = ", result->m, ", ", result->kernel, ", is no candidate here")};
  }
  // A few rows more can cost a whole wave of tiles, which the cost models do see.
  constexpr double max_estimate_ratio = 1.25;
  const auto is_far_better = [&](const Candidate& other) {
    return other.seconds * max_estimate_ratio < candidate->seconds;
  };
  if (result->m != key.task.m && std::ranges::any_of(untuned, is_far_better)) {
    return {.miss = concat("the kernel tuned for m = ", result->m, " is estimated to be much slower here")};
  }
  return {candidate, result};
}

Planner::TunedChoice Planner::tune(const TuningKey& key, double tolerance, void* stream,
                                   const Allocator& allocator) const {
  const SearchTurn turn;
  const std::string text = key.text();
  // Each new result empties the cache of plans, and would otherwise bring this stall and its warning back.
  if (tolerance == online_tolerance && failed_searches_.contains(text)) return {.miss = "tuning failed"};
  const Candidate estimated = std::ranges::min(untuned_candidates(key.task, key.limits), {}, &Candidate::seconds);
  try {
    refresh_results();
    if (TunedChoice found = look_up_tuned(key, tolerance); found.candidate)
      return found;  // By another thread or process.
    const Request request = request_for(key.task, key.limits, true);
    compile_leaders(request, estimated);
    const Candidate untuned = plan_by_estimate(key.task, key.limits)->candidate;
    const auto [candidate, seconds, untuned_seconds] =
        search(backend_, request, untuned, scratch_source(backend_, allocator, stream));
    const TuningResult result{key.task.m, candidate.name(), seconds, untuned_seconds};
    remember(key, result);
    return {candidate, result};
  } catch (const Error& error) {
    warn(describe(key.task), " stays untuned, because ",
         error.status() == Status::out_of_memory ? "its trial operands do not fit in memory: " : "", error.what());
  } catch (const std::bad_alloc&) {
    warn(describe(key.task), " stays untuned, because the host is short of memory");
  }
  failed_searches_.insert(text);
  return {.miss = "tuning failed"};
}

std::shared_ptr<const Prepared> Planner::plan_by_tuning(const TuningKey& key, TunedChoice tuned) const {
  std::shared_ptr<const Prepared> made;
  try {
    if (tuned.candidate) made = prepare(key.task, *tuned.candidate);
  } catch (const Error& error) {
    warn("the tuned kernel failed to build, so the untuned one is taken: ", error.what());
    tuned = {.miss = "the tuned kernel failed to build"};
  }
  if (!made) made = plan_by_estimate(key.task, key.limits);
  if (is_logged(Level::plans)) {
    log(Level::plans, "plan ", describe(key.task), " on ", backend_.name(), ": ", made->candidate.name(),
        ", estimated at ", made->candidate.seconds * 1e6, " us; ", tuned.reason());
  }
  return made;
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

Explanation Planner::explain(const Problem& problem, const Limits& limits) const {
  const Task task = normalise(problem, backend_.default_alignment());
  Candidates candidates = request_for(task, resolve(limits), true).candidates();
  rank(candidates);
  Explanation explanation;
  for (const Candidate& candidate : candidates) {
    explanation.candidates.push_back(
        {candidate.name(), candidate.seconds, candidate.workspace_bytes, candidate.tuning_only});
  }
  const TunedChoice tuned = look_up_tuned({backend_, task, resolve(limits)}, untuned_tolerance);
  if (!candidates.empty()) explanation.kernel = tuned.candidate.value_or(candidates.front()).name();
  explanation.reason = tuned.reason();
  if (tuned.result && tuned.result->is_exact) {
    explanation.timing = {tuned.result->seconds, tuned.result->untuned_seconds};
  }
  for (const auto& family : backend_.families()) {
    if (std::ranges::count(candidates, family.get(), &Candidate::family) != 0) continue;
    std::string_view reason = family->rejection_of(task);
    if (reason.empty()) reason = "it leads to no kernel that suits the problem, its limits and its reproducibility";
    explanation.rejections.push_back({std::string(family->name()), std::string(reason)});
  }
  return explanation;
}

}  // namespace gemmsmith::detail
