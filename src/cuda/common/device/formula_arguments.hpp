// A task's formula as kernels receive it. Shared with the host, so plain C++ without headers.
//
// Its structure is compiled in, as the array variant::formula:
//
//   [the header] [the fields of each AuxiliaryShape] [each post-op's code, and the index of its operand or -1]
//
// Each role is a constant too, named for its key, as in role_bias. Addresses, strides, groups and numbers arrive at run
// time.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

enum FormulaHeader : unsigned char {
  header_epilogue_type,
  header_overflow,
  header_is_stochastic,
  header_is_transposed,
  header_triangle,  ///< 1 for the lower, -1 for the upper, and 0 for the whole of D.
  header_is_mirrored,
  header_grouping,       ///< A GroupingCode.
  header_gate,           ///< Its activation, or -1.
  header_gate_gradient,  ///< Likewise.
  header_gate_clamps,    ///< Whether either has a limit or an offset.
  header_scale_grid,     ///< The type whose values an output scale is rounded up to.
  header_auxiliaries,
  header_post_ops,
  header_size
};

/// The values of Grouping.
enum GroupingCode : unsigned char { grouping_none, grouping_m, grouping_n, grouping_k };

struct AuxiliaryShape {
  static constexpr int field_count = 12;

  int role;
  int type;
  bool is_of_a;
  bool is_of_b;
  bool on_host;
  bool varies_by_row;
  bool varies_by_column;
  bool has_row_groups;
  bool has_column_groups;
  bool is_batched;  ///< Its matrices differ, or it is an array of pointers.
  bool is_inside_sum;
  bool has_twin;  ///< A gate has its own.

  template <class Fields>
  constexpr void append_to(Fields& fields) const {
    fields.insert(fields.end(), {role, type, is_of_a, is_of_b, on_host, varies_by_row, varies_by_column, has_row_groups,
                                 has_column_groups, is_batched, is_inside_sum, has_twin});
  }
  static constexpr AuxiliaryShape of(const int* fields) {
    const auto flag = [fields](int index) { return fields[index] != 0; };
    return {fields[0], fields[1], flag(2), flag(3), flag(4),  flag(5),
            flag(6),   flag(7),   flag(8), flag(9), flag(10), flag(11)};
  }
};

/// In each type of epilogue, so that a kernel reads it straight from its parameters.
struct Number {
  double wide;
  float narrow;
  long long whole = 0;
};

/// An auxiliary operand, or the parameters of a post-op. Those of a gate or its gradient take two more at the end.
struct FormulaEntry {
  Strided strided;
  long long group_rows;
  long long group_columns;
  Number alpha;  ///< Also the value of a host scalar, and for an index the last line that it may name.
  Number beta;   ///< Also the value of a host scalar's twin.
  void* twin_data = nullptr;
};

/// A kernel declares as many entries as it uses, and the host as many as there can be.
/// The driver copies only what the kernel declares, so this must be the last member of the kernel's parameter.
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
struct AnyLayoutProduct : StridedProduct {
  unsigned long a_packing;
  unsigned long b_packing;
};

}  // namespace gemmsmith::detail::cuda
