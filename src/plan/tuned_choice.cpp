// When a tuning result serves a plan, and when a plan tunes.
#include <algorithm>

#include "plan/planner.hpp"
#include "support/log.hpp"
#include "tune/search/search.hpp"

namespace gemmsmith::detail {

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

}  // namespace gemmsmith::detail
