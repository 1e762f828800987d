#include "tune/search/result_check.hpp"

#include <algorithm>
#include <cmath>

#include "problem/ops.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"
#include "tune/search/elements.hpp"

namespace gemmsmith::detail {
namespace {

/// How far two right kernels may differ before D is rounded, as a share of the typical element.
double tolerance_of(const Task& task) {
  if (is_integer(epilogue_type(task))) return 0;
  const auto k = static_cast<double>(task.k);
  // Tensor cores truncate their sums, so the error can grow with k rather than with its root.
  const double additions = is_integer(compute_type(task)) ? 16 : k + 4 * std::sqrt(k) + 16;
  double tolerance =
      2 * additions * epsilon_of(is_integer(compute_type(task)) ? epilogue_type(task) : compute_type(task));
  const bool has_gate = task.formula.either_gate().has_value();
  if (!task.formula.post_ops.empty() || has_gate) tolerance += 0x1p-10;  // A GPU's own approximations of exp and tanh.
  if (task.numerics.math == Math::fp8) tolerance += 0x1p-2;
  if (task.numerics.math == Math::int8) tolerance += 0x1p-4;
  if (permits_tf32(task.numerics.math)) tolerance += task.numerics.math == Math::bf16 ? 0x1p-5 : 0x1p-7;
  const bool a_is_float = !is_integer(task.a.type);
  if (a_is_float && facts(task.a.type).bits <= 8) tolerance += 0x1p-7;  // FP8 sums have 14 bits between promotions.
  const bool is_decompressed = task.a.type != task.b.type || task.formula.reaches_inside_sum();
  if (a_is_float && facts(task.a.type).bits == 16 && is_decompressed) tolerance += 4 * epsilon_of(task.a.type);
  if (task.numerics.accumulation == Accumulation::relaxed) {
    tolerance += 0x1p-9 * std::sqrt(k) + (is_integer(task.d.type) ? 0 : 8 * epsilon_of(task.d.type));
  }
  return has_gate ? 4 * tolerance : tolerance;  // Each factor of a gate's result magnifies the other's error.
}

/// After a step that jumps, or is steep without bound, a last bit can change an element by any amount.
double share_of_outliers(const Formula& formula) {
  const auto is_unstable = [](const NormalPostOp& post_op) {
    const Op op = post_op.op;
    return facts(op).range == OpRange::zero_or_one || op == Op::round || op == Op::log || op == Op::sqrt ||
           op == Op::pow || op == Op::exp || op == Op::square;
  };
  const Auxiliary* const scale = formula.find(Role::output_scale);
  const bool has_coarse_scales =
      scale != nullptr && (formula.output_scale_is_power_of_two || scale->layout.type != DType::f32);
  return std::ranges::any_of(formula.post_ops, is_unstable) || formula.overflow == Overflow::wrap || has_coarse_scales
             ? 0.05
             : 0;
}

double typical_size(const std::vector<double>& numbers) {
  double squares = 0;
  for (const double number : numbers) squares += std::isfinite(number) ? number * number : 0;
  return std::sqrt(squares / static_cast<double>(numbers.size()));
}

/// Describes a difference that rounding does not explain, if there is one.
std::string compare(const Task& task, double alpha, const TrialOperands::Output& found,
                    const std::vector<double>& expected) {
  const double tolerance = tolerance_of(task);
  const double rounding = is_integer(found.type) ? 0 : epsilon_of(found.type);
  // One step of an integer, or of a narrow float near zero.
  const double step = is_integer(found.type) ? (tolerance == 0 ? 0 : 1) : facts(found.type).bits <= 8 ? rounding : 0;
  // Sums are of the order of alpha, even if D is mostly gaps between rows.
  const double slack = tolerance * std::max(typical_size(expected), alpha) + step;
  auto outliers = static_cast<std::size_t>(share_of_outliers(task.formula) * static_cast<double>(expected.size()));
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const double right = expected[index];
    const double given = found.numbers[index];
    const bool agrees = given == right || (std::isnan(given) && std::isnan(right)) ||
                        (std::isfinite(right) && std::abs(given - right) <= slack + rounding * std::abs(right));
    if (!agrees && outliers-- == 0) return concat(given, " where the general kernel gives ", right);
  }
  return {};
}

}  // namespace

ResultCheck::ResultCheck(const Backend& backend, const Task& task, TrialOperands& operands, const Kernel& trusted)
    : backend_(backend), task_(task), operands_(operands) {
  const double turn = facts(task.d.type).is_complex ? 1 : 0;
  cases_ = {{1.0, 0.0}, {{2, turn}, {3, -turn}}};
  if (task.formula.gate) cases_.back().beta = 0.0;
  for (Case& one : cases_) one.expected = result_of(trusted, one);
}

std::vector<TrialOperands::Output> ResultCheck::result_of(const Kernel& kernel, const Case& one) const {
  Arguments arguments = operands_.barely_aligned();
  arguments.alpha = one.alpha;
  arguments.beta = one.beta;
  operands_.restore_outputs();
  backend_.launch(&kernel, task_, arguments, arguments.stream);
  return operands_.read_outputs();
}

std::string ResultCheck::fault_of(const Kernel& kernel) const {
  for (const Case& one : cases_) {
    const std::vector<TrialOperands::Output> results = result_of(kernel, one);
    for (std::size_t output = 0; output < results.size(); ++output) {
      const std::string difference = compare(task_, std::abs(one.alpha), results[output], one.expected[output].numbers);
      if (difference.empty()) continue;
      return concat("with alpha = ", one.alpha.real(), " and beta = ", one.beta.real(), " it gives ", difference);
    }
  }
  return {};
}

Referee::Referee(const Backend& backend, const Task& task, TrialOperands& operands, const Kernel& general,
                 double general_seconds, const Kernel& untuned)
    : backend_(backend), task_(task), operands_(operands), general_(general) {
  constexpr double affordable_seconds = 0.02;
  if (general_seconds <= affordable_seconds) return;
  Task corner = task;
  corner.m = std::min<std::int64_t>(task.m, 70);
  corner.n = task.triangle == Triangle::none ? std::min<std::int64_t>(task.n, 136) : corner.m;
  if (corner != task && ResultCheck(backend, corner, operands, general).fault_of(untuned).empty()) stand_in_ = &untuned;
}

std::string Referee::fault_of(const Kernel& kernel) {
  if (&kernel == stand_in_) return {};
  if (!check_) check_.emplace(backend_, task_, operands_, stand_in_ == nullptr ? general_ : *stand_in_);
  std::string fault = check_->fault_of(kernel);
  if (fault.empty() || stand_in_ == nullptr) return fault;
  stand_in_ = nullptr;
  has_lost_trust_ = true;
  check_.reset();
  return fault_of(kernel);
}

}  // namespace gemmsmith::detail
