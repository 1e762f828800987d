// A task's formula as kernels receive it. Shared with the host, so plain C++ without headers.
//
// Its structure is compiled in, as the array variant::formula:
//
//   [Header fields] [one AuxiliaryShape code for each auxiliary operand] [one for each step: its op + 256 * (its
//   auxiliary operand + 1)]
//
// Addresses, strides, groups and numbers arrive at run time.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

enum FormulaHeader : unsigned char {
  header_epilogue_type,
  header_overflow,
  header_is_stochastic,
  header_is_transposed,
  header_auxiliaries,
  header_steps,
  header_size
};

/// The values of Role.
enum AuxiliaryRole : unsigned char {
  role_a_scale,
  role_b_scale,
  role_a_zero_point,
  role_b_zero_point,
  role_a_group_sums,
  role_b_group_sums,
  role_a_row_sums,
  role_b_column_sums,
  role_bias,
  role_d_scale,
  role_d_zero_point,
  role_pre_activation,
  role_amax,
  role_post_op_input,
  role_old_d
};

struct AuxiliaryShape {
  int role;
  int type;
  bool on_host;
  bool varies_by_row;
  bool varies_by_column;
  bool has_row_groups;
  bool has_column_groups;
  bool is_batched;  ///< Its matrices differ, or it is an array of pointers.
  bool is_inside_sum;

  [[nodiscard]] constexpr int code() const {
    const bool flags[] = {on_host,           varies_by_row, varies_by_column, has_row_groups,
                          has_column_groups, is_batched,    is_inside_sum};
    int bits = role + 16 * type;
    for (int flag = 0; flag < 7; ++flag) bits += flags[flag] ? 512 << flag : 0;
    return bits;
  }
  static constexpr AuxiliaryShape of(int code) {
    const auto flag = [code](int index) { return (code & 512 << index) != 0; };
    return {code % 16, code / 16 % 32, flag(0), flag(1), flag(2), flag(3), flag(4), flag(5), flag(6)};
  }
};

/// In both widths, so that a kernel reads it straight from its parameters.
struct Number {
  double wide;
  float narrow;
};

/// An auxiliary operand, or the parameters of a step.
struct FormulaEntry {
  Strided strided;
  long long group_rows;
  long long group_columns;
  Number alpha;  ///< Also the value of a host scalar.
  Number beta;
};

/// A kernel declares as many entries as it has auxiliary operands and steps, and the host as many as there can be. The
/// driver copies only what the kernel declares, so this must be the last member of the kernel's parameter.
template <int Entries>
struct FormulaArguments {
  unsigned long long seed;
  FormulaEntry entries[Entries == 0 ? 1 : Entries];
};

template <class Parameters, int Entries>
struct WithFormula {
  Parameters own;
  FormulaArguments<Entries> formula;
};

/// For kernels that read A and B in any layout.
struct PackedProduct : StridedProduct {
  unsigned long a_packing;
  unsigned long b_packing;
};

}  // namespace gemmsmith::detail::cuda
