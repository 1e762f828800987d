#include "backend/family.hpp"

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
  const Features features = features_of(request.task);
  for (const auto& family : request.families) {
    lent.families = lent.families.subspan(1);
    if ((request.wanted != nullptr && request.wanted->family != family.get()) ||
        (!with_general && family->is_general()))
      continue;
    if (features.beyond(family->features()).empty() && family->rejects(request.task).empty())
      family->list(lent, candidates);
  }
  std::erase_if(candidates, [&](const Candidate& candidate) { return !request.admits(candidate); });
  return candidates;
}

/// The same as comparing with name(), but most candidates fail before their configuration is spelt.
bool has_name(const Candidate& candidate, std::string_view name) {
  const std::size_t slash = name.find('/');
  const std::string_view family = candidate.family->name();
  if (!name.starts_with(family) || (slash == std::string_view::npos) != !candidate.inner) return false;
  if (candidate.inner && !has_name(*candidate.inner, name.substr(slash + 1))) return false;
  const std::string_view rest = name.substr(0, slash).substr(family.size());
  const std::string configuration = candidate.family->describe(candidate.configuration);
  return configuration.empty() ? rest.empty() : rest.starts_with('-') && rest.substr(1) == configuration;
}

}  // namespace

std::string Candidate::name() const {
  std::string text = family->describe(configuration);
  if (!text.empty()) text.insert(0, 1, '-');
  text.insert(0, family->name());
  if (inner) text.append(1, '/').append(inner->name());
  return text;
}

std::unique_ptr<Kernel> Candidate::build_inner(const Task& task) const {
  return inner->family->build(family->subproblem(task, *this), *inner);
}

Candidate Candidate::around(const Candidate& product) const {
  return {.family = family,
          .configuration = configuration,
          .seconds = seconds + product.seconds,
          .workspace_bytes = workspace_bytes + product.workspace_bytes,
          .order = product.order,
          .tuning_only = tuning_only || product.tuning_only,
          .inner = std::make_shared<const Candidate>(product)};
}

bool Request::admits(const Candidate& candidate) const {
  if (candidate.workspace_bytes > limits.workspace_bytes) return false;
  if (required_order != varying_order) return candidate.order == required_order;
  return candidate.order != varying_order || task.numerics.reproducibility != Reproducibility::invariant;
}

Candidates Request::candidates() const { return collect(*this, true); }

std::string_view Family::rejection_of(const Task& task) const {
  const std::string_view unknown = features_of(task).beyond(features());
  return unknown.empty() ? rejects(task) : unknown;
}

Candidates Request::delegate(const Task& subproblem, std::size_t own_workspace) const {
  if (own_workspace > limits.workspace_bytes) return {};
  const Request inner{.task = subproblem,
                      .limits = {limits.workspace_bytes - own_workspace, limits.processors},
                      .is_exhaustive = is_exhaustive,
                      .required_order = required_order,
                      .families = families,
                      .wanted = wanted == nullptr ? nullptr : wanted->inner.get()};
  Candidates candidates = collect(inner, false);
  if (!is_exhaustive && !candidates.empty()) {
    std::iter_swap(candidates.begin(), std::ranges::min_element(candidates, is_better));
    candidates.resize(1);
  }
  return candidates;
}

const Candidate* find_named(const Candidates& candidates, std::string_view name) {
  const auto found = std::ranges::find_if(candidates, [&](const Candidate& one) { return has_name(one, name); });
  return found == candidates.end() ? nullptr : &*found;
}

void rank(Candidates& candidates) { std::ranges::stable_sort(candidates, is_better); }

}  // namespace gemmsmith::detail
