// The auxiliary operands of a task's formula, and the way from an accumulator to an element of D. What the formula
// lacks compiles to nothing.
//
// variant: A_TYPE, B_TYPE, C_TYPE, D_TYPE; SUM, the type of an accumulator or of its parts; SUM_IS_INTEGER,
//          VALUE_IS_INTEGER, IS_COMPLEX; STORES_SUMS, if D is alpha times the accumulators, in their type; OVERFLOW,
//          IS_STOCHASTIC, IS_TRANSPOSED; TRIANGLE, which is 1 for the lower, -1 for the upper and 0 for none;
//          IS_MIRRORED; AUXILIARIES, AUXILIARY_CODE(index), FOR_EACH_AUXILIARY, FOR_EACH_POST_OP, and for each role its
//          first auxiliary operand or -1, as in BIAS_AUXILIARY; for the gradient of a gate, GATE_ACTIVATION, and
//          GATE_ENTRY, the first of the two entries that hold its numbers
#pragma once

#include "opencl/common/device/elements.cl"

#define JOINED(left, right) left##right
#define JOIN(left, right) JOINED(left, right)

// A Sum is what the products are added in, and a Value what the epilogue runs in.
#if IS_COMPLEX
typedef JOIN(SUM, 2) Sum;
typedef Sum Value;
INLINE Sum multiply_add(Sum left, Sum right, Sum addend) {
  return (Sum)(fma(-left.y, right.y, fma(left.x, right.x, addend.x)),
               fma(left.y, right.x, fma(left.x, right.y, addend.y)));
}
#elif SUM_IS_INTEGER
typedef SUM Sum;
#define multiply_add(left, right, addend) ((left) * (right) + (addend))
#define sum_of(type, code) ((Sum)integer_of(type, code))
#else
typedef SUM Sum;
#define multiply_add fma
#define sum_of real_of
#endif

#if VALUE_IS_INTEGER
typedef long Value;
#define value_of integer_of
#define code_of_value code_of_integer
#define post_op_of_value apply_integer_post_op
#elif !IS_COMPLEX
typedef Real Value;
#define value_of real_of
#define code_of_value code_of_real
#define post_op_of_value apply_post_op
#endif

/// The parameters of every kernel that takes a product. An auxiliary operand's datum is its offset in bytes, or a host
/// scalar's bits.
#define AUXILIARY_PARAMETERS(auxiliary) , __global uchar *auxiliary_##auxiliary, const long datum_##auxiliary
#define PRODUCT_PARAMETERS                                                                          \
  const struct Product product, const __global uchar *restrict a, const __global uchar *restrict b, \
      const __global uchar *c, __global uchar *d, __global uchar *workspace,                        \
      __constant struct FormulaEntry *entries FOR_EACH_AUXILIARY(AUXILIARY_PARAMETERS)

/// One matrix of the batch: all but A and B.
struct Matrix {
  struct Product product;
  long index;
  const __global uchar* c;
  __global uchar* d;
  __global Sum* parts;
  long c_first;
  long d_first;
  __constant struct FormulaEntry* entries;
  __global uchar* auxiliaries[AUXILIARIES + 1];
  long data[AUXILIARIES + 1];
  uint amax;  ///< The bits of a magnitude, which order as integers do, with NaN on top.
};

#define AUXILIARY_BUFFER(auxiliary) auxiliary_##auxiliary,
#define AUXILIARY_DATUM(auxiliary) datum_##auxiliary,
/// The initialiser of a Matrix, inside a kernel.
#define MATRIX_NUMBER(number)                             \
  {product,                                               \
   number,                                                \
   c + product.c.offset,                                  \
   d + product.d.offset,                                  \
   (__global Sum*)(workspace + product.workspace_offset), \
   batch_offset(product.extents, product.c, number),      \
   batch_offset(product.extents, product.d, number),      \
   entries,                                               \
   {FOR_EACH_AUXILIARY(AUXILIARY_BUFFER) 0},              \
   {FOR_EACH_AUXILIARY(AUXILIARY_DATUM) 0},               \
   0}

#define AUXILIARY_TYPE(auxiliary) (AUXILIARY_CODE(auxiliary) % 32)
#define AUXILIARY_HAS(auxiliary, flag) ((AUXILIARY_CODE(auxiliary) & (flag)) != 0)
/// Whether the formula has this scale or zero point, and needs it before the sum is complete, or after.
#define IS_INSIDE_SUM(auxiliary) AUXILIARY_HAS(auxiliary, auxiliary_is_inside_sum)
#define IS_OUTSIDE_SUM(auxiliary) ((auxiliary) >= 0 && !IS_INSIDE_SUM(auxiliary))

/// Of the entry over element (row, column) of the matrix that the auxiliary operand covers.
INLINE long auxiliary_offset(const struct Matrix* matrix, int auxiliary, long row, long column) {
  __constant struct FormulaEntry* const entry = matrix->entries + auxiliary;
  if (AUXILIARY_HAS(auxiliary, auxiliary_has_row_groups)) row = quotient(row, entry->group_rows);
  if (AUXILIARY_HAS(auxiliary, auxiliary_has_column_groups)) column = quotient(column, entry->group_columns);
  long offset = AUXILIARY_HAS(auxiliary, auxiliary_is_old_d) ? matrix->d_first : 0;
  if (AUXILIARY_HAS(auxiliary, auxiliary_is_batched))
    offset = batch_offset(matrix->product.extents, entry->strided, matrix->index);
  if (AUXILIARY_HAS(auxiliary, auxiliary_varies_by_row)) offset += row * entry->strided.row_stride;
  return AUXILIARY_HAS(auxiliary, auxiliary_varies_by_column) ? offset + column * entry->strided.column_stride : offset;
}

INLINE ulong load_auxiliary(const struct Matrix* matrix, int auxiliary, long row, long column) {
  if (auxiliary < 0) return 0;
  if (AUXILIARY_HAS(auxiliary, auxiliary_on_host)) return (ulong)matrix->data[auxiliary];
  return load_code(AUXILIARY_TYPE(auxiliary), matrix->auxiliaries[auxiliary] + matrix->data[auxiliary],
                   auxiliary_offset(matrix, auxiliary, row, column));
}

INLINE void store_auxiliary(const struct Matrix* matrix, int auxiliary, long row, long column, ulong code) {
  store_code(AUXILIARY_TYPE(auxiliary), matrix->auxiliaries[auxiliary] + matrix->data[auxiliary],
             auxiliary_offset(matrix, auxiliary, row, column), code);
}

#define AUXILIARY_AS(decode, auxiliary, row, column) \
  decode(AUXILIARY_TYPE(auxiliary), load_auxiliary(matrix, auxiliary, row, column))

/// The row of A, or the column of B, that a line of the product takes.
INLINE long stored_line(const struct Matrix* matrix, bool is_a, long line) {
  const int auxiliary = is_a ? A_ROW_INDICES_AUXILIARY : B_COLUMN_INDICES_AUXILIARY;
  if (auxiliary < 0) return line;
  const long lines = is_a ? matrix->product.stored_rows : matrix->product.stored_columns;
  return clamp(AUXILIARY_AS(integer_of, auxiliary, line, line), 0L, lines - 1);
}

#if IS_COMPLEX

/// `addend` plus a scalar times `value`. A real scalar scales each part, so that an infinite one spoils no other.
INLINE Value add_scaled(const unsigned long* scalar, Value value, Value addend) {
  const Value parts = (Value)(real_of_bits(scalar[0]), real_of_bits(scalar[1]));
  return parts.y == 0 ? fma((Value)parts.x, value, addend) : multiply_add(parts, value, addend);
}

INLINE void write_element(struct Matrix* matrix, long row, long column, Sum sum) {
  if (TRIANGLE * (row - column) < 0) return;
  const struct Product* const product = &matrix->product;
  Value x = add_scaled(product->alpha, sum, (Value)0);
  if (product->reads_c) {
    const int type = part_type_of(C_TYPE);
    const long from = 2 * (matrix->c_first + offset_of(product->c, 0, row, column));
    const Real imaginary = real_of(type, load_code(type, matrix->c, from + 1));
    x = add_scaled(
        product->beta,
        (Value)(real_of(type, load_code(type, matrix->c, from)), product->c.conjugate ? -imaginary : imaginary), x);
  }
  const int type = part_type_of(D_TYPE);
  for (int is_image = 0; is_image <= IS_MIRRORED; ++is_image) {
    const long to = 2 * (matrix->d_first + offset_of(product->d, 0, is_image ? column : row, is_image ? row : column));
    store_code(type, matrix->d, to, code_of_real(type, overflow_standard, x.x));
    store_code(type, matrix->d, to + 1, code_of_real(type, overflow_standard, x.y));
  }
}

#else

/// What one input's zero points take from the accumulator, given the other's group sums.
INLINE long correction(const struct Matrix* matrix, long row, long column) {
  const bool is_of_a = A_GROUP_SUMS_AUXILIARY >= 0;
  const int over_a = is_of_a ? A_GROUP_SUMS_AUXILIARY : A_ZERO_POINT_AUXILIARY;
  const int over_b = is_of_a ? B_ZERO_POINT_AUXILIARY : B_GROUP_SUMS_AUXILIARY;
  long group = matrix->product.k;
  if (is_of_a && AUXILIARY_HAS(over_a, auxiliary_varies_by_column)) group = matrix->entries[over_a].group_columns;
  if (!is_of_a && AUXILIARY_HAS(over_b, auxiliary_varies_by_row)) group = matrix->entries[over_b].group_rows;
  long total = 0;
  for (long step = 0; step < matrix->product.k; step += group) {
    total += AUXILIARY_AS(integer_of, over_a, row, step) * AUXILIARY_AS(integer_of, over_b, step, column);
  }
  return total;
}

/// Applies the group sums, and the scales that do not vary along k. Those are not read if k is 0.
INLINE Value scaled(const struct Matrix* matrix, long row, long column, Sum sum) {
  if (A_GROUP_SUMS_AUXILIARY >= 0 || B_GROUP_SUMS_AUXILIARY >= 0) sum = (Sum)(sum - correction(matrix, row, column));
  const bool has_tensor_scales = A_TENSOR_SCALE_AUXILIARY >= 0 || B_TENSOR_SCALE_AUXILIARY >= 0;
  if ((!IS_OUTSIDE_SUM(A_SCALE_AUXILIARY) && !IS_OUTSIDE_SUM(B_SCALE_AUXILIARY) && !has_tensor_scales) ||
      matrix->product.k == 0)
    return (Value)sum;
  // The scales meet first, so that swapping A and B keeps the bits.
  Value scale = 1;
  if (IS_OUTSIDE_SUM(A_SCALE_AUXILIARY))
    scale = AUXILIARY_AS(value_of, A_SCALE_AUXILIARY, stored_line(matrix, true, row), 0);
  if (IS_OUTSIDE_SUM(B_SCALE_AUXILIARY))
    scale *= AUXILIARY_AS(value_of, B_SCALE_AUXILIARY, 0, stored_line(matrix, false, column));
  Value of_tensors = 1;
  if (A_TENSOR_SCALE_AUXILIARY >= 0) of_tensors = AUXILIARY_AS(value_of, A_TENSOR_SCALE_AUXILIARY, 0, 0);
  if (B_TENSOR_SCALE_AUXILIARY >= 0) of_tensors *= AUXILIARY_AS(value_of, B_TENSOR_SCALE_AUXILIARY, 0, 0);
  return (Value)sum * scale * of_tensors;
}

#define SCALAR_TYPE (VALUE_IS_INTEGER ? type_s64 : REAL_IS_F64 ? type_f64 : type_f32)
#define APPLY_POST_OP(index, op, auxiliary)                                                      \
  x = post_op_of_value(op, x, AUXILIARY_AS(value_of, auxiliary, row, column),                    \
                       op == op_select ? AUXILIARY_AS(value_of, auxiliary + 1, row, column) : 0, \
                       value_of(SCALAR_TYPE, matrix->entries[AUXILIARIES + index].alpha),        \
                       value_of(SCALAR_TYPE, matrix->entries[AUXILIARIES + index].beta));

#if GATE_GRADIENTS_AUXILIARY >= 0
/// Stores the gradient of the gate, and returns that of the value.
INLINE Value split_gradient(const struct Matrix* matrix, long row, long column, Value x) {
  __constant struct FormulaEntry* const entries = matrix->entries + GATE_ENTRY;
  const Value alpha = real_of_bits(entries[0].alpha);
  const Value limit = real_of_bits(entries[1].alpha);
  const Value value = AUXILIARY_AS(value_of, SAVED_VALUES_AUXILIARY, row, column);
  const Value gate = AUXILIARY_AS(value_of, SAVED_GATES_AUXILIARY, row, column);
  const Value of_gate = gate_gradient(GATE_ACTIVATION, x, gate, value, alpha, limit, real_of_bits(entries[1].beta));
  store_auxiliary(matrix, GATE_GRADIENTS_AUXILIARY, row, column, code_of_value(D_TYPE, overflow_standard, of_gate));
  return value_gradient(GATE_ACTIVATION, x, gate, value, alpha, limit);
}
#endif

/// Call it once for each element, and finish_matrix() after the last.
INLINE void write_element(struct Matrix* matrix, long row, long column, Sum sum) {
  if (TRIANGLE * (row - column) < 0) return;
  const struct Product* const product = &matrix->product;
  Value x = value_of(SCALAR_TYPE, product->alpha[0]) * scaled(matrix, row, column, sum);
  if (product->reads_c) {
    const Value beta = value_of(SCALAR_TYPE, product->beta[0]);
    const Value addend =
        value_of(C_TYPE, load_code(C_TYPE, matrix->c, matrix->c_first + offset_of(product->c, 0, row, column)));
#if VALUE_IS_INTEGER
    x += beta * addend;
#else
    x = fma(beta, addend, x);
#endif
  }
  if (BIAS_AUXILIARY >= 0) x += AUXILIARY_AS(value_of, BIAS_AUXILIARY, row, column);
  if (PRE_ACTIVATION_AUXILIARY >= 0) {
    store_auxiliary(matrix, PRE_ACTIVATION_AUXILIARY, row, column,
                    code_of_value(AUXILIARY_TYPE(PRE_ACTIVATION_AUXILIARY), overflow_standard, x));
  }
  FOR_EACH_POST_OP(APPLY_POST_OP)
#if GATE_GRADIENTS_AUXILIARY >= 0
  x = split_gradient(matrix, row, column, x);
#endif
  if (AMAX_AUXILIARY >= 0) matrix->amax = max(matrix->amax, as_uint((float)x) & 0x7FFFFFFFU);
  if (D_SCALE_AUXILIARY >= 0) x *= AUXILIARY_AS(value_of, D_SCALE_AUXILIARY, row, column);
  if (D_ZERO_POINT_AUXILIARY >= 0) x += AUXILIARY_AS(value_of, D_ZERO_POINT_AUXILIARY, row, column);
#if IS_STOCHASTIC && !VALUE_IS_INTEGER
  x = round_stochastically(
      D_TYPE, x, random_bits(product->seed, matrix->index, IS_TRANSPOSED ? column : row, IS_TRANSPOSED ? row : column));
#endif
  const ulong code = code_of_value(D_TYPE, OVERFLOW, x);
  store_code(D_TYPE, matrix->d, matrix->d_first + offset_of(product->d, 0, row, column), code);
  if (IS_MIRRORED) store_code(D_TYPE, matrix->d, matrix->d_first + offset_of(product->d, 0, column, row), code);
}

#endif

INLINE void finish_matrix(const struct Matrix* matrix) {
#if AMAX_AUXILIARY >= 0
  atomic_max((volatile __global uint*)(matrix->auxiliaries[AMAX_AUXILIARY] + matrix->data[AMAX_AUXILIARY]),
             matrix->amax);
#endif
}
