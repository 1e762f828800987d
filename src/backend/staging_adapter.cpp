#include "backend/staging_adapter.hpp"

#include <algorithm>

#include "support/integers.hpp"

namespace gemmsmith::detail {
namespace {

/// The first that would take a feature off the task, or null.
const Family* staging_adapter_for(const Task& task, Families families) {
  const auto found = std::ranges::find_if(families, [&](const auto& family) {
    return dynamic_cast<const StagingAdapter*>(family.get()) != nullptr && family->rejection_of(task).empty();
  });
  return found == families.end() ? nullptr : found->get();
}

Candidate general_candidate_of(const Task& task, int processors, Families families) {
  const Request alone{.task = task, .limits = {.processors = processors}, .families = families.last(1)};
  const Family* const adapter = staging_adapter_for(task, families);
  if (adapter == nullptr || families.back()->rejection_of(task).empty()) return alone.candidates().front();
  Candidates candidates;
  if (families.back()->rejection_of(adapter->subproblem(task, {})).empty()) {
    adapter->list(alone, candidates);
    return candidates.front();
  }
  // Another adapter comes between. It takes the place of whatever this one chooses among all the families.
  adapter->list({.task = task, .limits = alone.limits, .families = families}, candidates);
  Candidate own = candidates.front();
  own.seconds -= own.inner->seconds;
  own.workspace_bytes -= own.inner->workspace_bytes;
  return own.around(general_candidate_of(adapter->subproblem(task, own), processors, families));
}

}  // namespace

Features StagingAdapter::features() const {
  return dense_features.with(elementwise_features)
      .with({Feature::groups, Feature::gather, Feature::gate, Feature::output_scale});
}

Candidates StagingAdapter::products_for(const Request& request, const Task& subproblem, std::size_t own_workspace) {
  if (own_workspace > request.limits.workspace_bytes) return {};
  Candidates candidates = Request{.task = subproblem,
                                  .limits = {request.limits.workspace_bytes - own_workspace, request.limits.processors},
                                  .is_exhaustive = request.is_exhaustive,
                                  .required_order = request.required_order,
                                  .families = request.families,
                                  .wanted = request.wanted == nullptr ? nullptr : request.wanted->inner.get()}
                              .candidates();
  if (!request.is_exhaustive && candidates.size() > 1) {
    rank(candidates);
    candidates.resize(1);
  }
  return candidates;
}

StagedMatrix::StagedMatrix(const Geometry& geometry, DType type) {
  constexpr std::int64_t line_step = 32;
  const bool is_by_columns = geometry.d.column_stride != 1 && geometry.d.row_stride == 1;
  const std::int64_t leading = round_up(is_by_columns ? geometry.m : geometry.n, line_step);
  const std::int64_t elements = leading * (is_by_columns ? geometry.n : geometry.m);
  const Batch batch = geometry.batch_of_d();
  const auto lay_out = is_by_columns ? Layout::column_major : Layout::row_major;
  layout = normal_layout({"the workspace"}, lay_out(type, leading, dense_strides(batch, elements)), geometry.m,
                         geometry.n, geometry.batch, max_alignment);
  bytes = static_cast<std::size_t>(round_up(elements * batch.count() * bytes_of(type), 256));
}

Candidate general_candidate(const Request& request) {
  return general_candidate_of(request.task, request.limits.processors, request.families);
}

std::string_view general_rejection(const Task& task, Families families) {
  const std::string_view reason = families.back()->rejection_of(task);
  const Family* const adapter = reason.empty() ? nullptr : staging_adapter_for(task, families);
  return adapter == nullptr ? reason : general_rejection(adapter->subproblem(task, {}), families);
}

}  // namespace gemmsmith::detail
