// Applies a task's formula to finished accumulators, one element at a time, for any kernel. What the formula lacks
// compiles to nothing.
//
// variant: formula
#pragma once

#include "cuda/common/device/access.cuh"
#include "cuda/common/device/epilogue_math.cuh"
#include "cuda/common/device/formula_arguments.hpp"
#include "cuda/common/device/vector.cuh"

namespace gemmsmith::detail::cuda {

inline constexpr int epilogue_type = variant::formula[header_epilogue_type];
inline constexpr int auxiliary_count = variant::formula[header_auxiliaries];
inline constexpr int post_op_count = variant::formula[header_post_ops];
inline constexpr int triangle = variant::formula[header_triangle];
inline constexpr bool cuts_m = variant::formula[header_grouping] == grouping_m;
inline constexpr bool cuts_n = variant::formula[header_grouping] == grouping_n;
inline constexpr bool cuts_k = variant::formula[header_grouping] == grouping_k;
inline constexpr bool is_grouped = cuts_m || cuts_n || cuts_k;
inline constexpr bool has_gate = variant::formula[header_gate] >= 0;
inline constexpr bool has_gate_gradient = variant::formula[header_gate_gradient] >= 0;
inline constexpr int entry_count = auxiliary_count + post_op_count + (has_gate || has_gate_gradient ? 2 : 0);

inline bool is_in_triangle(long long row, long long column) { return triangle * (row - column) >= 0; }

using KernelFormula = FormulaArguments<entry_count>;
template <class Parameters>
using KernelParameters = WithFormula<Parameters, entry_count>;

template <int Auxiliary>
inline constexpr AuxiliaryShape shape_of =
    AuxiliaryShape::of(variant::formula + header_size + Auxiliary * AuxiliaryShape::field_count);

/// The first auxiliary operand of a role, or -1.
template <int Role, int From = 0>
constexpr int index_of_role() {
  if constexpr (From == auxiliary_count) {
    return -1;
  } else {
    return shape_of<From>.role == Role ? From : index_of_role<Role, From + 1>();
  }
}

/// The index through which A's rows, or B's columns, are read, or -1.
template <bool IsA>
inline constexpr int gather_index = index_of_role<(IsA ? role_a_row_indices : role_b_column_indices)>();
inline constexpr bool gathers = gather_index<true> >= 0 || gather_index<false> >= 0;
/// The auxiliary operands that take part in the arithmetic.
inline constexpr int table_count = auxiliary_count - int{is_grouped} - int{gathers};

/// The row of A, or the column of B, that stands for a line of the product.
template <bool IsA, class Line>
Line stored_line(const KernelFormula& formula, Line line) {
  if constexpr (gather_index<IsA> < 0) {
    return line;
  } else {
    const FormulaEntry& entry = formula.entries[gather_index<IsA>];
    return min(max(static_cast<const int*>(entry.strided.data)[line], 0), static_cast<int>(entry.alpha.whole));
  }
}

/// Whether the formula has this scale or zero point, and needs it before the sum is complete or not.
template <int Role, bool IsInsideSum>
constexpr bool applies() {
  if constexpr (index_of_role<Role>() < 0) {
    return false;
  } else {
    return shape_of<index_of_role<Role>()>.is_inside_sum == IsInsideSum;
  }
}

template <int Type>
Stored<Type> number(const Number& both) {
  if constexpr (Type == f32) {
    return both.narrow;
  } else if constexpr (Type == s64) {
    return both.whole;
  } else {
    return static_cast<Stored<Type>>(both.wide);
  }
}

/// The auxiliary operands of one matrix of the batch. Both references must be to the kernel's __grid_constant__
/// parameter.
///
/// A kernel that fetches some auxiliary operand in its own way derives from this, hides read(), and gives the result to
/// Epilogue.
struct Auxiliaries {
  const KernelFormula& formula;
  const BatchExtents& batch;
  long long matrix;
  bool are_of_gate = false;  ///< Those that have a twin then stand for it.

  [[nodiscard]] Auxiliaries of_gate(bool is_wanted) const { return {formula, batch, matrix, is_wanted}; }

  template <int Auxiliary>
  [[nodiscard]] bool takes_twin() const {
    return shape_of<Auxiliary>.has_twin && are_of_gate;
  }

  template <int Auxiliary>
  [[nodiscard]] decltype(auto) strided_of() const {
    const FormulaEntry& entry = formula.entries[Auxiliary];
    if constexpr (shape_of<Auxiliary>.has_twin) {
      Strided strided = entry.strided;
      if (are_of_gate) strided.data = entry.twin_data;
      return strided;
    } else {
      return (entry.strided);
    }
  }

  template <int Auxiliary>
  [[nodiscard]] const Number& host_value() const {
    return takes_twin<Auxiliary>() ? formula.entries[Auxiliary].beta : formula.entries[Auxiliary].alpha;
  }

  template <int Auxiliary>
  [[nodiscard]] Elements<shape_of<Auxiliary>.type> elements() const {
    const Strided& strided = strided_of<Auxiliary>();
    if constexpr (shape_of<Auxiliary>.is_batched) {
      return {strided, formula.entries[Auxiliary].strided.batch_offset(batch, matrix)};
    } else {
      return Elements<shape_of<Auxiliary>.type>(strided.data);
    }
  }

  /// Of the entry over element (row, column) of the matrix that the auxiliary operand covers, after any gathering.
  template <int Auxiliary>
  [[nodiscard]] long long offset(long long row, long long column) const {
    constexpr AuxiliaryShape shape = shape_of<Auxiliary>;
    const FormulaEntry& entry = formula.entries[Auxiliary];
    if constexpr (shape.is_of_a && shape.varies_by_row) row = stored_line<true>(formula, row);
    if constexpr (shape.is_of_b && shape.varies_by_column) column = stored_line<false>(formula, column);
    if constexpr (shape.has_row_groups) row /= entry.group_rows;
    if constexpr (shape.has_column_groups) column /= entry.group_columns;
    return (shape.varies_by_row ? row * entry.strided.row_stride : 0) +
           (shape.varies_by_column ? column * entry.strided.column_stride : 0);
  }

  template <int Auxiliary, int To>
  [[nodiscard]] Stored<To> read(long long row, long long column) const {
    if constexpr (shape_of<Auxiliary>.on_host) {
      return number<To>(host_value<Auxiliary>());
    } else {
      return elements<Auxiliary>().template read<To>(offset<Auxiliary>(row, column));
    }
  }

  template <int Auxiliary, int From>
  void write(long long row, long long column, Stored<From> value) const {
    elements<Auxiliary>().write(offset<Auxiliary>(row, column), to_output<shape_of<Auxiliary>.type, From>(value));
  }

  /// Whether the element at hand is one of D's.
  static bool counts() { return true; }
};

/// The stages from a sum to an element of D, in their order:
///
///     Value x = alpha * epilogue.scaled(sum, k, row, column) + beta * c;
///     d = epilogue.encoded<d_type>(epilogue.finished(x, row, column), row, column);
///
/// With tables, call them only for elements inside D, and repeat one only with the same sum. Call flush() after the
/// last.
template <class Source = Auxiliaries, int ValueType = epilogue_type>
class Epilogue {
 public:
  using Value = Stored<ValueType>;

  explicit Epilogue(const Source& auxiliaries) : auxiliaries_(auxiliaries) {}

  [[nodiscard]] Source& auxiliaries() { return auxiliaries_; }
  [[nodiscard]] const Source& auxiliaries() const { return auxiliaries_; }

  /// Applies the group sums, and the scales that do not vary along k. `k` is 0 in a run that reads neither A nor B.
  template <class Accumulator>
  [[nodiscard]] Value scaled(Accumulator sum, long long k, long long row, long long column) const {
    if constexpr (is_complex(epilogue_type)) {
      return sum;
    } else {
      if constexpr (index_of_role<role_a_group_sums>() >= 0 || index_of_role<role_b_group_sums>() >= 0) {
        sum = static_cast<Accumulator>(sum - correction(k, row, column));
      }
      auto x = static_cast<Value>(sum);
      constexpr bool has_a_scale = applies<role_a_scale, false>();
      constexpr bool has_b_scale = applies<role_b_scale, false>();
      constexpr bool has_tensor_scale =
          index_of_role<role_a_tensor_scale>() >= 0 || index_of_role<role_b_tensor_scale>() >= 0;
      if ((!has_a_scale && !has_b_scale && !has_tensor_scale) || k == 0) return x;
      // The scales meet first, so that swapping A and B keeps the bits.
      return x * (outer_scale<role_a_scale, role_a_tensor_scale>(row, 0) *
                  outer_scale<role_b_scale, role_b_tensor_scale>(0, column));
    }
  }

  /// Applies the bias, and writes the pre-activation.
  [[nodiscard]] Value biased(Value x, long long row, long long column) {
    if constexpr (index_of_role<role_bias>() >= 0) x += read<index_of_role<role_bias>()>(row, column);
    if constexpr (index_of_role<role_pre_activation>() >= 0)
      auxiliaries_.template write<index_of_role<role_pre_activation>(), epilogue_type>(row, column, x);
    return x;
  }

  /// Takes two results of biased(), the first made with the gate's own auxiliary operands.
  [[nodiscard]] Value gated(Value gate, Value value) const {
    const auto [alpha, limit, offset] = gate_parameters();
    return gate_factor(variant::formula[header_gate], gate, alpha, limit) * value_factor(value, limit, offset);
  }

  /// For a formula without a gate: biased(), then activated().
  [[nodiscard]] Value finished(Value x, long long row, long long column) {
    return activated(biased(x, row, column), row, column);
  }

  /// Applies the post-ops, a gate's gradient, and D's scale and zero point.
  [[nodiscard]] Value activated(Value x, long long row, long long column) {
    if constexpr (table_count + post_op_count != 0) {
      if constexpr (post_op_count != 0) x = after_post_ops<0>(x, row, column);
      if constexpr (has_gate_gradient) {
        constexpr int activation = variant::formula[header_gate_gradient];
        const auto [alpha, limit, offset] = gate_parameters();
        const Value gate = read<index_of_role<role_saved_gates>()>(row, column);
        const Value value = read<index_of_role<role_saved_values>()>(row, column);
        auxiliaries_.template write<index_of_role<role_gate_gradients>(), epilogue_type>(
            row, column, gate_gradient(activation, x, gate, value, alpha, limit, offset));
        x = value_gradient(activation, x, gate, value, alpha, limit);
      }
      if constexpr (index_of_role<role_amax>() >= 0) {
        if (auxiliaries_.counts()) amax_ = max(amax_, bits_of_float(static_cast<float>(x)) & 0x7FFFFFFFU);
      }
      if constexpr (index_of_role<role_d_scale>() >= 0) x *= read<index_of_role<role_d_scale>()>(row, column);
      if constexpr (index_of_role<role_d_zero_point>() >= 0) x += read<index_of_role<role_d_zero_point>()>(row, column);
    }
    return x;
  }

  /// Rounds and saturates as the formula says.
  template <int DType>
  [[nodiscard]] Stored<DType> encoded(Value x, long long row, long long column) const {
    if constexpr (variant::formula[header_is_stochastic] != 0 && !is_integer(epilogue_type)) {
      constexpr bool is_transposed = variant::formula[header_is_transposed] != 0;
      x = round_stochastically(DType, x,
                               random_bits(auxiliaries_.formula.seed, auxiliaries_.matrix, is_transposed ? column : row,
                                           is_transposed ? row : column));
    }
    return to_output<DType, epilogue_type, variant::formula[header_overflow]>(x);
  }

  /// Merges this thread's elements into amax.
  void flush() const {
    if constexpr (index_of_role<role_amax>() >= 0) {
      auto* const amax = static_cast<unsigned*>(auxiliaries_.formula.entries[index_of_role<role_amax>()].strided.data);
      if (amax_ > __ldcg(amax)) atomicMax(amax, amax_);
    }
  }

 private:
  template <int Auxiliary, int To = epilogue_type>
  [[nodiscard]] Stored<To> read(long long row, long long column) const {
    return auxiliaries_.template read<Auxiliary, To>(row, column);
  }

  /// The scales of one input that are applied to the finished sum.
  template <int Scale, int TensorScale>
  [[nodiscard]] Value outer_scale(long long row, long long column) const {
    Value scale = 1;
    if constexpr (applies<Scale, false>()) scale = read<index_of_role<Scale>()>(row, column);
    if constexpr (index_of_role<TensorScale>() >= 0) scale *= read<index_of_role<TensorScale>()>(0, 0);
    return scale;
  }

  struct GateParameters {
    Value alpha;
    Value limit;
    Value offset;
  };
  [[nodiscard]] GateParameters gate_parameters() const {
    const FormulaEntry* const entries = auxiliaries_.formula.entries + auxiliary_count + post_op_count;
    // The compiler drops a clamp to infinity and the addition of -0, which are half of a gate's instructions.
    if constexpr (variant::formula[header_gate_clamps] == 0)
      return {number<ValueType>(entries[0].alpha), static_cast<Value>(float_of_bits(0x7F800000U)),
              static_cast<Value>(-0.0F)};
    return {number<ValueType>(entries[0].alpha), number<ValueType>(entries[0].beta),
            number<ValueType>(entries[1].alpha)};
  }

  /// What one input's zero points take from the sum, given the other's group sums.
  template <bool SumsAreOfA = (index_of_role<role_a_group_sums>() >= 0)>
  [[nodiscard]] long long correction(long long k, long long row, long long column) const {
    constexpr int sums = SumsAreOfA ? index_of_role<role_a_group_sums>() : index_of_role<role_b_group_sums>();
    constexpr int zero_points = SumsAreOfA ? index_of_role<role_b_zero_point>() : index_of_role<role_a_zero_point>();
    const FormulaEntry& entry = auxiliaries_.formula.entries[sums];
    const bool has_groups = SumsAreOfA ? shape_of<sums>.varies_by_column : shape_of<sums>.varies_by_row;
    const long long group = !has_groups ? k : SumsAreOfA ? entry.group_columns : entry.group_rows;
    long long total = 0;
    for (long long step = 0; step < k; step += group) {
      total += read<SumsAreOfA ? sums : zero_points, s64>(row, step) *
               read<SumsAreOfA ? zero_points : sums, s64>(step, column);
    }
    return total;
  }

  template <int PostOp>
  [[nodiscard]] Value after_post_ops(Value x, long long row, long long column) const {
    if constexpr (PostOp == post_op_count) {
      return x;
    } else {
      constexpr int first = header_size + auxiliary_count * AuxiliaryShape::field_count + 2 * PostOp;
      constexpr int op = variant::formula[first];
      constexpr int auxiliary = variant::formula[first + 1];
      const FormulaEntry& entry = auxiliaries_.formula.entries[auxiliary_count + PostOp];
      Value operand = 0;
      Value condition = 0;
      if constexpr (auxiliary >= 0) operand = read<auxiliary>(row, column);
      if constexpr (op == in_f32::op_select) condition = read<auxiliary + 1>(row, column);
      x = apply_post_op(op, x, operand, condition, number<epilogue_type>(entry.alpha),
                        number<epilogue_type>(entry.beta));
      return after_post_ops<PostOp + 1>(x, row, column);
    }
  }

  Source auxiliaries_;
  unsigned amax_ = 0;  ///< The bits of a magnitude, which order as integers do, with NaN on top.
};

/// An element's two sums, in a formula with a gate.
template <class Accumulator>
struct GatedSums {
  Accumulator gate;
  Accumulator value;
};

/// The whole way from accumulators to the elements of one matrix of D, for kernels that write them one at a time.
/// If D `IsAligned` to the size of its elements, a complex number is stored whole.
template <int CType, int DType, bool IsAligned = false>
class FormulaOutput {
 public:
  /// `k` is the product's, which a kernel that adds up parts does not find in `product`.
  FormulaOutput(const StridedProduct& product, const KernelFormula& formula, long long matrix, long long k)
      : product_(product),
        k_(k),
        alpha_(scalar<epilogue_type>(product.alpha)),
        beta_(scalar<epilogue_type>(product.beta)),
        epilogue_({formula, product.batch, matrix}),
        c_(is_zero(product.beta) ? Elements<CType>(nullptr)
                                 : Elements<CType>(product.c, product.c.batch_offset(product.batch, matrix))),
        d_(product.d, product.d.batch_offset(product.batch, matrix)) {}
  FormulaOutput(const FormulaOutput&) = delete;
  FormulaOutput& operator=(const FormulaOutput&) = delete;
  ~FormulaOutput() { epilogue_.flush(); }

  /// Does nothing for an element outside the triangle.
  template <class Accumulator>
  void write(long long row, long long column, Accumulator sum) {
    if (!is_in_triangle(row, column)) return;
    const auto addend = reads_c() ? addend_at(offset_of<false>(product_.c, 0, row, column)) : Stored<CType>{};
    store(offset_of<false>(product_.d, 0, row, column), row, column, result<true>(row, column, sum, addend));
  }

  // The stages of write(), for a kernel that takes several elements through each.
  [[nodiscard]] bool reads_c() const { return c_.base != nullptr; }
  [[nodiscard]] Stored<CType> addend_at(long long offset) const { return c_.code(offset); }

  template <bool MayReadC, class Accumulator>
  [[nodiscard]] Stored<DType> result(long long row, long long column, Accumulator sum, Stored<CType> code_of_c) {
    auto x = scaled_by(alpha_, epilogue_.scaled(sum, k_, row, column));
    if (MayReadC && reads_c())
      x = add_scaled(beta_, conjugate_if(product_.c.conjugate, widened<epilogue_type, CType>(code_of_c)), x);
    return epilogue_.template encoded<DType>(epilogue_.finished(x, row, column), row, column);
  }

  /// A formula with a gate has no C.
  template <bool MayReadC, class Accumulator>
  [[nodiscard]] Stored<DType> result(long long row, long long column, GatedSums<Accumulator> sums,
                                     Stored<CType> /*code_of_c*/) {
    const auto biased = [&](Accumulator sum, bool is_gate) {
      epilogue_.auxiliaries().are_of_gate = is_gate;
      return epilogue_.biased(scaled_by(alpha_, epilogue_.scaled(sum, k_, row, column)), row, column);
    };
    const auto gate = biased(sums.gate, true);
    const auto x = epilogue_.gated(gate, biased(sums.value, false));
    return epilogue_.template encoded<DType>(epilogue_.activated(x, row, column), row, column);
  }

  /// `in_d` is the offset of that row and column.
  void store(long long in_d, long long row, long long column, Stored<DType> code) const {
    const auto store_at = [&](long long offset) {
      if constexpr (IsAligned && is_complex(DType)) {
        Vector<Stored<DType>, 1>{{code}}.store(d_.base + offset);
      } else {
        d_.write(offset, code);
      }
    };
    store_at(in_d);
    if constexpr (variant::formula[header_is_mirrored] != 0) store_at(offset_of<false>(product_.d, 0, column, row));
  }
  /// For whole bytes only.
  [[nodiscard]] Stored<DType>* place_in_d(long long offset) const { return d_.base + offset; }

 private:
  const StridedProduct& product_;
  long long k_;
  Stored<epilogue_type> alpha_;
  Stored<epilogue_type> beta_;
  Epilogue<> epilogue_;
  Elements<CType> c_;
  Elements<DType> d_;
};

}  // namespace gemmsmith::detail::cuda
