#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "backend/staging_adapter.hpp"
#include "problem/normal_formula.hpp"

namespace gemmsmith::detail {
namespace {

StagedMatrix activated_gates(const Task& task) {
  return {task, facts(epilogue_type(task)).is_double ? DType::f64 : DType::f32};
}

/// Whether an auxiliary operand is needed before the gate is applied.
bool precedes_gate(Role role) {
  return describes_an_input(role) || is_index(role) || role == Role::bias || role == Role::pre_activation;
}

Task product_of_gates(const Task& task) {
  const NormalGate gate = task.formula.gate.value_or(NormalGate{});
  Task product = task;
  product.c = product.d = activated_gates(task).layout;
  product.formula = {};
  std::ranges::copy_if(task.formula.auxiliaries, std::back_inserter(product.formula.auxiliaries), precedes_gate,
                       &Auxiliary::role);
  if (std::isfinite(gate.limit))
    product.formula.post_ops.push_back({Op::clip, -std::numeric_limits<double>::infinity(), gate.limit});
  product.formula.post_ops.push_back({gate.activation, gate.alpha});
  return product;
}

/// The activated gates are its last auxiliary operand.
Task product_of_values(const Task& task) {
  const NormalGate gate = task.formula.gate.value_or(NormalGate{});
  Task product = task;
  Formula& formula = product.formula;
  formula.gate.reset();
  formula.post_ops.clear();
  if (std::isfinite(gate.limit)) formula.post_ops.push_back({Op::clip, -gate.limit, gate.limit});
  if (gate.offset != 0) formula.post_ops.push_back({Op::linear, 1, gate.offset});
  formula.post_ops.push_back({.op = Op::mul, .auxiliary = static_cast<int>(formula.auxiliaries.size())});
  std::ranges::copy(task.formula.post_ops, std::back_inserter(formula.post_ops));
  formula.auxiliaries.push_back(normal_auxiliary({"the workspace"}, Role::post_op_input,
                                                 {task.m, task.n, activated_gates(task).layout}, task.m, task.n,
                                                 task.batch));
  return product;
}

class GatedKernel final : public Kernel {
 public:
  GatedKernel(const Task& task, std::unique_ptr<Kernel> of_gates, std::unique_ptr<Kernel> of_values)
      : auxiliaries_(task.formula.auxiliaries),
        staged_(activated_gates(task)),
        of_gates_(std::move(of_gates)),
        of_values_(std::move(of_values)) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    std::array<AuxiliaryData, max_auxiliaries + 1> data;
    Arguments values = arguments;
    values.workspace = advanced(arguments.workspace, staged_.bytes);
    values.auxiliaries = data.data();

    Geometry into_workspace = geometry;
    into_workspace.c = into_workspace.d = staged_.layout;
    Arguments gates = values;
    gates.b = arguments.gate_factor;
    gates.c = gates.d = arguments.workspace;
    for (std::size_t index = 0, taken = 0; index < auxiliaries_.size(); ++index) {
      if (precedes_gate(auxiliaries_[index].role)) data[taken++] = arguments.gate_auxiliaries[index];
    }
    of_gates_->run(into_workspace, gates);

    std::copy_n(arguments.auxiliaries, auxiliaries_.size(), data.begin());
    data[auxiliaries_.size()] = {arguments.workspace, 0, &staged_.layout.batch_strides};
    of_values_->run(geometry, values);
  }

 private:
  std::vector<Auxiliary> auxiliaries_;
  StagedMatrix staged_;
  std::unique_ptr<Kernel> of_gates_;
  std::unique_ptr<Kernel> of_values_;
};

/// A candidate's `inner` computes the values. This is the request whose best candidate computes the gates.
struct GateSettings {
  Families families;
  Limits limits;
  SummationOrder order;
};

class GateAdapter final : public StagingAdapter {
 public:
  explicit GateAdapter(const PassCosts& costs) : costs_(costs) {}

  [[nodiscard]] std::string_view name() const override { return "gate"; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    return task.formula.gate && !task.formula.gate->is_of_a ? "" : "there is no gate";
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const std::size_t staged_bytes = activated_gates(task).bytes;
    const bool is_invariant = task.numerics.reproducibility == Reproducibility::invariant;
    GateSettings settings{request.families, request.limits, varying_order};
    // Gates that are summed in a wider type cannot have the values' order. The general family's is fixed too.
    const bool shares_order = is_invariant && compute_type(product_of_gates(task)) == compute_type(task);
    if (is_invariant && !shares_order) settings.families = request.families.last(1);
    Candidates of_gates;
    for (const Candidate& of_values : products_for(request, product_of_values(task), staged_bytes)) {
      if (of_gates.empty() || shares_order) {
        settings.order = shares_order ? of_values.order : varying_order;
        of_gates = best_for_gates(task, settings);
      }
      if (of_gates.empty()) continue;
      // The two products run in turn, so they share what follows the staged matrix.
      const std::size_t more_bytes =
          std::max(of_gates.front().workspace_bytes, of_values.workspace_bytes) - of_values.workspace_bytes;
      const double staging = 2 * static_cast<double>(staged_bytes) / costs_.bytes_per_second;
      const double of_gates_seconds = costs_.staging_slowdown * of_gates.front().seconds;
      candidates.push_back(Candidate{.family = this,
                                     .configuration = Configuration(settings),
                                     .seconds = of_gates_seconds + costs_.launch_seconds + staging,
                                     .workspace_bytes = staged_bytes + more_bytes}
                               .around(of_values));
    }
  }

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& /*candidate*/) const override {
    return product_of_values(task);
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    const Candidate of_gates = best_for_gates(task, candidate.configuration.as<GateSettings>()).front();
    return std::make_unique<GatedKernel>(task, of_gates.family->build(product_of_gates(task), of_gates),
                                         candidate.build_inner(task));
  }

 private:
  /// One candidate, or none.
  static Candidates best_for_gates(const Task& task, const GateSettings& settings) {
    return products_for(
        {.task = task, .limits = settings.limits, .required_order = settings.order, .families = settings.families},
        product_of_gates(task), activated_gates(task).bytes);
  }

  PassCosts costs_;
};

}  // namespace

std::unique_ptr<Family> make_gate_adapter(const PassCosts& costs) { return std::make_unique<GateAdapter>(costs); }

}  // namespace gemmsmith::detail
