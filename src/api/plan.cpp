#include "gemmsmith/plan.hpp"

#include "api/device_state.hpp"
#include "gemmsmith/settings.hpp"
#include "gemmsmith/tuning.hpp"

namespace gemmsmith {

using detail::Access;

std::string_view version() { return GEMMSMITH_VERSION; }

Plan::Plan(const Device& device, const Problem& problem, const PlanOptions& options)
    : device_(device), prepared_(Access::planner(device).plan(problem, options)) {}

std::size_t Plan::workspace_bytes() const { return prepared_->candidate.workspace_bytes; }

std::string Plan::kernel() const { return prepared_->candidate.name(); }

std::vector<KernelResources> Plan::resources() const {
  const detail::Task& task = prepared_->task;
  if (task.is_empty() || device_.kind() == Device::Kind::cpu) return {};
  // No kernel runs, so one allocation can stand for every operand.
  const Buffer buffer(device_, std::max<std::size_t>(workspace_bytes(), 256));
  const Memory memory = buffer.memory();
  std::vector<detail::AuxiliaryData> auxiliaries;
  auxiliaries.reserve(task.formula.auxiliaries.size());
  for (const detail::Auxiliary& auxiliary : task.formula.auxiliaries)
    auxiliaries.push_back({memory, 1, &auxiliary.layout.batch_strides});
  const detail::Arguments arguments{.a = memory,
                                    .b = memory,
                                    .c = memory,
                                    .d = memory,
                                    .alpha = task.k == 0 ? 0.0 : 1.0,
                                    .beta = 0.0,
                                    .workspace = memory,
                                    .stream = nullptr,
                                    .auxiliaries = auxiliaries.data(),
                                    .gate_factor = memory,
                                    .gate_auxiliaries = auxiliaries.data()};
  return Access::backend(device_).resources(*prepared_->kernel, task, arguments);
}

void Plan::run(const Operands& operands, const Stream& stream) const {
  prepared_->run(Access::backend(device_), operands, stream);
}

Explanation explain(const Device& device, const Problem& problem, const Limits& limits) {
  return Access::planner(device).explain(problem, limits);
}

void precompile(const Device& device, std::span<const Problem> problems, const Limits& limits) {
  Access::planner(device).precompile(problems, limits);
}

}  // namespace gemmsmith
