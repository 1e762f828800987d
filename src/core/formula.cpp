#include "core/formula.hpp"

#include <algorithm>
#include <array>
#include <iomanip>

#include "core/fail.hpp"
#include "core/layouts.hpp"
#include "core/ops.hpp"
#include "core/types.hpp"

namespace gemmsmith::detail {
namespace {

struct RoleNames {
  const char* key;
  const char* prose;
};

constexpr std::array<RoleNames, 15> role_names{{
    {"a_scale", "A's scale"},
    {"b_scale", "B's scale"},
    {"a_zero_point", "A's zero point"},
    {"b_zero_point", "B's zero point"},
    {"a_group_sums", "A's group sums"},
    {"b_group_sums", "B's group sums"},
    {"a_row_sums", "A's row sums"},
    {"b_column_sums", "B's column sums"},
    {"bias", "the bias"},
    {"d_scale", "D's scale"},
    {"d_zero_point", "D's zero point"},
    {"pre_activation", "the pre-activation"},
    {"amax", "amax"},
    {"input", "a post-op's input"},
    {"old_d", "D"},
}};

}  // namespace

const char* name_of(Role role) { return role_names[static_cast<std::size_t>(role)].prose; }

std::pair<std::int64_t, std::int64_t> covered_extents(Role role, std::int64_t m, std::int64_t n, std::int64_t k) {
  if (describes_a_factor(role)) return static_cast<int>(role) % 2 == 0 ? std::pair{m, k} : std::pair{k, n};
  return {role == Role::b_column_sums || role == Role::amax ? 1 : m,
          role == Role::a_row_sums || role == Role::amax ? 1 : n};
}

int Formula::index_of(Role role) const {
  const auto found = std::ranges::find(sides, role, &Side::role);
  return found == sides.end() ? -1 : static_cast<int>(found - sides.begin());
}

const Side* Formula::find(Role role) const {
  const int index = index_of(role);
  return index < 0 ? nullptr : &sides[static_cast<std::size_t>(index)];
}

bool Formula::is_inside_sum(Role role) const {
  const Side* const side = find(role);
  if (side == nullptr) return false;
  if (role == Role::a_zero_point) return find(Role::b_group_sums) == nullptr;
  if (role == Role::b_zero_point) return find(Role::a_group_sums) == nullptr;
  return role <= Role::b_scale && side->varies_along_k();
}

bool Formula::reaches_inside_sum() const {
  return has_scales_along_k() || is_inside_sum(Role::a_zero_point) || is_inside_sum(Role::b_zero_point);
}

bool Formula::has_float_step() const {
  return !steps.empty() || std::ranges::any_of(sides, [](const Side& side) {
    return side.role <= Role::b_scale || side.role == Role::d_scale ||
           (side.role == Role::bias && !is_integer(side.layout.type));
  });
}

bool Formula::has_early_outputs() const {
  return std::ranges::any_of(
      sides, [](const Side& side) { return is_output(side.role) && side.role != Role::pre_activation; });
}

void Formula::transpose() {
  for (Side& side : sides) {
    if (side.role <= Role::b_column_sums) side.role = static_cast<Role>(static_cast<unsigned>(side.role) ^ 1U);
    side.layout = transposed(side.layout);
    std::swap(side.group_rows, side.group_columns);
  }
  is_transposed = !is_transposed && rounding == Rounding::stochastic;
}

std::string describe(const Formula& formula, const Batch& batch) {
  std::string text;
  for (const Side& side : formula.sides) {
    text += concat(";", role_names[static_cast<std::size_t>(side.role)].key, "=",
                   side.on_host ? "host" : describe(side.layout, batch));
    if (side.on_host && side.role == Role::bias && is_integer(side.layout.type)) text += ",whole";
    if (side.is_grouped()) text += concat(",per", side.group_rows, "x", side.group_columns);
  }
  const char* separator = ";post_ops=";
  for (const Step& step : formula.steps) {
    const OpFacts& op = facts(step.op);
    text += concat(separator, op.name);
    if (step.alpha != op.default_alpha || step.beta != op.default_beta) {
      text += concat(std::setprecision(17), "(", step.alpha, ",", step.beta, ")");
    }
    separator = "+";
  }
  if (formula.overflow != Overflow::standard) {
    text += formula.overflow == Overflow::wrap ? ";overflow=wrap" : ";overflow=saturate";
  }
  if (formula.rounding == Rounding::stochastic) text += ";rounding=stochastic";
  return formula.is_transposed ? text + ",transposed" : text;
}

}  // namespace gemmsmith::detail
