// What explain() tells of the planner's choice.
#include <algorithm>

#include "plan/planner.hpp"

namespace gemmsmith::detail {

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
