#include "problem/formula.hpp"

#include <algorithm>
#include <array>
#include <iomanip>

#include "problem/layouts.hpp"
#include "problem/ops.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"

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
  if (describes_an_input(role)) return static_cast<int>(role) % 2 == 0 ? std::pair{m, k} : std::pair{k, n};
  return {role == Role::b_column_sums || role == Role::amax ? 1 : m,
          role == Role::a_row_sums || role == Role::amax ? 1 : n};
}

int Formula::index_of(Role role) const {
  const auto found = std::ranges::find(auxiliaries, role, &Auxiliary::role);
  return found == auxiliaries.end() ? -1 : static_cast<int>(found - auxiliaries.begin());
}

const Auxiliary* Formula::find(Role role) const {
  const int index = index_of(role);
  return index < 0 ? nullptr : &auxiliaries[static_cast<std::size_t>(index)];
}

bool Formula::is_inside_sum(Role role) const {
  const Auxiliary* const auxiliary = find(role);
  if (auxiliary == nullptr) return false;
  if (role == Role::a_zero_point) return find(Role::b_group_sums) == nullptr;
  if (role == Role::b_zero_point) return find(Role::a_group_sums) == nullptr;
  return role <= Role::b_scale && auxiliary->varies_along_k();
}

bool Formula::reaches_inside_sum() const {
  return has_scales_along_k() || is_inside_sum(Role::a_zero_point) || is_inside_sum(Role::b_zero_point);
}

bool Formula::has_float_stage() const {
  return !post_ops.empty() || std::ranges::any_of(auxiliaries, [](const Auxiliary& auxiliary) {
    return auxiliary.role <= Role::b_scale || auxiliary.role == Role::d_scale ||
           (auxiliary.role == Role::bias && !is_integer(auxiliary.layout.type));
  });
}

bool Formula::has_early_outputs() const {
  return std::ranges::any_of(auxiliaries, [](const Auxiliary& auxiliary) {
    return is_output(auxiliary.role) && auxiliary.role != Role::pre_activation;
  });
}

void Formula::transpose() {
  for (Auxiliary& auxiliary : auxiliaries) {
    if (auxiliary.role <= Role::b_column_sums)
      auxiliary.role = static_cast<Role>(static_cast<unsigned>(auxiliary.role) ^ 1U);
    auxiliary.layout = transposed(auxiliary.layout);
    std::swap(auxiliary.group_rows, auxiliary.group_columns);
  }
  is_transposed = !is_transposed && rounding == Rounding::stochastic;
}

std::string describe(const Formula& formula, const Batch& batch) {
  std::string text;
  for (const Auxiliary& auxiliary : formula.auxiliaries) {
    text += concat(";", role_names[static_cast<std::size_t>(auxiliary.role)].key, "=",
                   auxiliary.on_host ? "host" : describe(auxiliary.layout, batch));
    if (auxiliary.on_host && auxiliary.role == Role::bias && is_integer(auxiliary.layout.type)) text += ",whole";
    if (auxiliary.is_grouped()) text += concat(",per", auxiliary.group_rows, "x", auxiliary.group_columns);
  }
  const char* separator = ";post_ops=";
  for (const NormalPostOp& post_op : formula.post_ops) {
    const OpFacts& op = facts(post_op.op);
    text += concat(separator, op.name);
    if (post_op.alpha != op.default_alpha || post_op.beta != op.default_beta) {
      text += concat(std::setprecision(17), "(", post_op.alpha, ",", post_op.beta, ")");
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
