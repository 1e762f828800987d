#include "gemmsmith/plan.hpp"

#include "api/device_state.hpp"
#include "gemmsmith/settings.hpp"

namespace gemmsmith {

using detail::Access;

std::string_view version() { return GEMMSMITH_VERSION; }

Plan::Plan(const Device& device, const Problem& problem, const PlanOptions& options)
    : device_(device), prepared_(Access::planner(device).plan(problem, options)) {}

std::size_t Plan::workspace_bytes() const { return prepared_->candidate.workspace_bytes; }

std::string Plan::kernel() const { return prepared_->candidate.name(); }

void Plan::run(const Operands& operands, const Stream& stream) const {
  prepared_->run(Access::backend(device_), operands, stream);
}

Explanation explain(const Device& device, const Problem& problem, const Limits& limits) {
  return Access::planner(device).explain(problem, limits);
}

}  // namespace gemmsmith
