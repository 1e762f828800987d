#include "core/family.hpp"

#include <algorithm>
#include <tuple>

namespace gemmsmith::detail {
namespace {

bool is_better(const Candidate& left, const Candidate& right) {
  return std::tie(left.tuning_only, left.seconds) < std::tie(right.tuning_only, right.seconds);
}

Candidates collect(const Request& request, bool with_general) {
  Candidates candidates;
  candidates.reserve(8);
  Request lent = request;
  for (const auto& family : request.families) {
    lent.families = lent.families.subspan(1);
    if ((with_general || !family->is_general()) && family->rejects(request.task).empty()) {
      family->list(lent, candidates);
    }
  }
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.workspace_bytes > request.limits.workspace_bytes ||
           (request.required_order != varying_order && candidate.order != request.required_order);
  });
  return candidates;
}

}  // namespace

std::string Candidate::name() const {
  std::string text(family->name());
  if (const std::string settings = family->describe(configuration); !settings.empty()) text += "-" + settings;
  if (inner) text += "/" + inner->name();
  return text;
}

Candidates Request::candidates() const { return collect(*this, true); }

Candidates Request::delegate(const Task& subproblem, std::size_t own_workspace) const {
  if (own_workspace > limits.workspace_bytes) return {};
  const Request inner{.task = subproblem,
                      .limits = {limits.workspace_bytes - own_workspace, limits.processors},
                      .is_exhaustive = is_exhaustive,
                      .required_order = required_order,
                      .families = families};
  Candidates candidates = collect(inner, false);
  if (!is_exhaustive && !candidates.empty()) {
    std::iter_swap(candidates.begin(), std::ranges::min_element(candidates, is_better));
    candidates.resize(1);
  }
  return candidates;
}

void rank(Candidates& candidates) { std::ranges::stable_sort(candidates, is_better); }

}  // namespace gemmsmith::detail
