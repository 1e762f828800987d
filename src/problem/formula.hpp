// Everything in a task beyond alpha * A * B + beta * C, in normal form.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/epilogue.hpp"
#include "problem/roles.hpp"

namespace gemmsmith::detail {

/// An operand besides A, B, C and D. Element (row, column) of the matrix that it lies over takes the entry at
///
///     row / group_rows * layout.row_stride + column / group_columns * layout.column_stride
///
/// Along a dimension with a single entry, the stride is 0 and the group 1. The alignment is that of one element.
struct Auxiliary {
  Role role{};
  Layout layout{};
  std::int64_t group_rows = 1;
  std::int64_t group_columns = 1;
  bool on_host = false;  ///< Its type is then s32 for a zero point or a whole bias, and otherwise f64.

  [[nodiscard]] bool varies_by_row() const { return layout.row_stride != 0; }
  [[nodiscard]] bool varies_by_column() const { return layout.column_stride != 0; }
  [[nodiscard]] bool is_grouped() const { return group_rows != 1 || group_columns != 1; }
  /// For the auxiliary operands of A and B.
  [[nodiscard]] bool is_of_a() const { return facts(role).over == Over::a; }
  [[nodiscard]] bool varies_along_k() const { return is_of_a() ? varies_by_column() : varies_by_row(); }
  [[nodiscard]] std::int64_t group_along_k() const { return is_of_a() ? group_columns : group_rows; }
  bool operator==(const Auxiliary&) const = default;
};

/// An auxiliary operand's data in one run. Those of A and B are not read, and may be null, if k is 0.
struct AuxiliaryData {
  ConstMemory memory;
  double value;                       ///< Of a host scalar.
  const BatchStrides* batch_strides;  ///< To be used in place of the layout's.
};

/// A post-op, with its defaults filled in.
struct NormalPostOp {
  Op op{};
  double alpha = 0;
  double beta = 0;
  int auxiliary = -1;  ///< The index of its operand, if it has one. A select's condition is the next.

  /// Whether it takes integers to integers.
  [[nodiscard]] bool keeps_integers() const;
  bool operator==(const NormalPostOp&) const = default;
};

/// A gated activation, with its defaults filled in.
struct NormalGate {
  Op activation{};
  double alpha = 0;
  double limit = 0;
  double offset = 0;
  bool is_of_a = false;  ///< The factor that comes twice is A, as it is once the operands are swapped.
  /// That factor has 16-bit elements whose lines are 2 apart, and its twin starts one element before it, on a 16-byte
  /// boundary.
  bool is_interleaved = false;

  bool operator==(const NormalGate&) const = default;
};

/// A whole parameter of a post-op, as an integer epilogue takes it. An infinite one becomes the nearest that there is.
std::int64_t whole_parameter(double parameter);

inline constexpr std::size_t max_auxiliaries = role_facts.size() + 2 * max_post_ops;

struct Formula {
  std::vector<Auxiliary> auxiliaries{};
  std::vector<NormalPostOp> post_ops{};
  Overflow overflow = Overflow::standard;  ///< Standard wherever that is the same as saturating.
  Rounding rounding = Rounding::nearest_even;
  /// Rows and columns are the reverse of the caller's. Recorded only for stochastic rounding, which depends on it.
  bool is_transposed = false;
  std::optional<NormalGate> gate{};
  std::optional<NormalGate> gate_gradient{};  ///< Its three operands are among the auxiliary ones.
  bool output_scale_is_power_of_two = false;

  /// The gate, or the one whose gradient is taken. A formula never has both.
  [[nodiscard]] const std::optional<NormalGate>& either_gate() const { return gate ? gate : gate_gradient; }
  /// No post-op, and the usual conversion to D's type.
  [[nodiscard]] bool has_nothing_but_auxiliaries() const {
    return post_ops.empty() && overflow == Overflow::standard && rounding == Rounding::nearest_even;
  }
  [[nodiscard]] bool is_empty() const { return auxiliaries.empty() && !gate && has_nothing_but_auxiliaries(); }
  /// How many post-ops and auxiliary operands take part in the arithmetic.
  [[nodiscard]] std::size_t operations() const;
  /// Whether a gate has one of its own, of the same layout: the tables of its factor, the bias and the pre-activation.
  [[nodiscard]] bool has_twin(Role role) const;
  /// The first auxiliary operand of a role, or -1 and null.
  [[nodiscard]] int index_of(Role role) const;
  [[nodiscard]] const Auxiliary* find(Role role) const;

  /// Whether this auxiliary operand of A or B has to be applied before the sum is complete. The epilogue applies the
  /// others.
  [[nodiscard]] bool is_inside_sum(Role role) const;
  /// If not, a kernel that sums A * B as they are stored and then applies the epilogue computes the whole formula.
  [[nodiscard]] bool reaches_inside_sum() const;
  [[nodiscard]] bool has_scales_along_k() const { return is_inside_sum(Role::a_scale) || is_inside_sum(Role::b_scale); }
  /// Whether anything here turns an integer into a float.
  [[nodiscard]] bool has_float_stage() const;
  /// Whether there are sums of a factor to write, or an amax to clear, which a GPU does ahead of the product.
  [[nodiscard]] bool has_early_outputs() const;

  void transpose();
  bool operator==(const Formula&) const = default;
};

/// Every field but the parameters of post-ops and gates, each after a semicolon, without spaces.
std::string describe(const Formula& formula, const Batch& batch);

}  // namespace gemmsmith::detail
