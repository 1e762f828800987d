#include "problem/formula.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "problem/layouts.hpp"
#include "problem/ops.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

namespace gemmsmith::detail {

bool NormalPostOp::keeps_integers() const {
  const auto is_fit = [&](double parameter) {
    return parameter == std::floor(parameter) && (op == Op::clip || std::abs(parameter) < 0x1p63);
  };
  return facts(op).range != OpRange::reals && is_fit(alpha) && is_fit(beta);
}

std::int64_t whole_parameter(double parameter) {
  if (!(parameter < 0x1p63)) return std::numeric_limits<std::int64_t>::max();
  return static_cast<std::int64_t>(std::max(parameter, -0x1p63));
}

int Formula::index_of(Role role) const {
  const auto found = std::ranges::find(auxiliaries, role, &Auxiliary::role);
  return found == auxiliaries.end() ? -1 : static_cast<int>(found - auxiliaries.begin());
}

const Auxiliary* Formula::find(Role role) const {
  const int index = index_of(role);
  return index < 0 ? nullptr : &auxiliaries[static_cast<std::size_t>(index)];
}

std::size_t Formula::operations() const {
  return post_ops.size() + auxiliaries.size() -
         static_cast<std::size_t>(std::ranges::count_if(auxiliaries, is_index, &Auxiliary::role));
}

bool Formula::has_twin(Role role) const {
  return gate && facts(role).twin_data != nullptr && facts(role).over != (gate->is_of_a ? Over::b : Over::a);
}

bool Formula::is_inside_sum(Role role) const {
  const Auxiliary* const auxiliary = find(role);
  if (auxiliary == nullptr) return false;
  if (role == Role::a_zero_point) return find(Role::b_group_sums) == nullptr;
  if (role == Role::b_zero_point) return find(Role::a_group_sums) == nullptr;
  return is_input_scale(role) && auxiliary->varies_along_k();
}

bool Formula::reaches_inside_sum() const {
  return has_scales_along_k() || is_inside_sum(Role::a_zero_point) || is_inside_sum(Role::b_zero_point);
}

bool Formula::has_float_stage() const {
  return either_gate() || !std::ranges::all_of(post_ops, &NormalPostOp::keeps_integers) ||
         std::ranges::any_of(auxiliaries, [](const Auxiliary& auxiliary) {
           return is_input_scale(auxiliary.role) || is_tensor_scale(auxiliary.role) ||
                  auxiliary.role == Role::d_scale || auxiliary.role == Role::output_scale ||
                  (!is_output(auxiliary.role) && !is_integer(auxiliary.layout.type));
         });
}

bool Formula::has_early_outputs() const {
  return std::ranges::any_of(auxiliaries, [](const Auxiliary& auxiliary) {
    return facts(auxiliary.role).feature == Feature::extra_outputs && auxiliary.role != Role::pre_activation;
  });
}

void Formula::transpose() {
  for (Auxiliary& auxiliary : auxiliaries) {
    auxiliary.role = facts(auxiliary.role).partner;
    auxiliary.layout = transposed(auxiliary.layout);
    std::swap(auxiliary.group_rows, auxiliary.group_columns);
  }
  if (gate) gate->is_of_a = !gate->is_of_a;
  is_transposed = !is_transposed && rounding == Rounding::stochastic;
}

std::string describe(const Formula& formula, const Batch& batch) {
  std::string text;
  for (const Auxiliary& auxiliary : formula.auxiliaries) {
    text += concat(";", facts(auxiliary.role).key, "=", auxiliary.on_host ? "host" : describe(auxiliary.layout, batch));
    if (auxiliary.on_host && auxiliary.role == Role::bias && is_integer(auxiliary.layout.type)) text += ",whole";
    if (auxiliary.is_grouped()) text += concat(",per", auxiliary.group_rows, "x", auxiliary.group_columns);
  }
  if (const auto& gate = formula.gate)
    text += concat(";gate=", facts(gate->activation).name, gate->is_interleaved ? ",interleaved" : "");
  if (formula.gate_gradient) text += concat(";gate_gradient=", facts(formula.gate_gradient->activation).name);
  if (formula.output_scale_is_power_of_two) text += ";scales=powers_of_two";
  const char* separator = ";post_ops=";
  for (const NormalPostOp& post_op : formula.post_ops) {
    text += concat(separator, facts(post_op.op).name);
    separator = "+";
  }
  if (formula.overflow != Overflow::standard) {
    text += formula.overflow == Overflow::wrap ? ";overflow=wrap" : ";overflow=saturate";
  }
  if (formula.rounding == Rounding::stochastic) text += ";rounding=stochastic";
  return formula.is_transposed ? text + ",transposed" : text;
}

}  // namespace gemmsmith::detail
