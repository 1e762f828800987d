// Runs ahead of a product: clears amax, and writes the sums of A's rows and B's columns.
//
// variant: A_PACKING, B_PACKING
#include "opencl/common/device/formula.cl"

INLINE void sum_line(bool is_a, int auxiliary, const struct Matrix* matrix, const __global uchar* buffer, long line) {
  const int type = is_a ? A_TYPE : B_TYPE;
  const struct Strided strided = is_a ? matrix->product.a : matrix->product.b;
  const long first = batch_offset(matrix->product.extents, strided, matrix->index);
  long whole = 0;
  Real real = 0;
  for (long step = 0; step < matrix->product.k; ++step) {
    const long offset = is_a ? offset_of(strided, A_PACKING, line, step) : offset_of(strided, B_PACKING, step, line);
    const ulong code = load_code(type, buffer + strided.offset, first + offset);
    if (IS_INTEGER_TYPE(type)) whole += integer_of(type, code);
    if (!IS_INTEGER_TYPE(type)) real += real_of(type, code);
  }
  store_auxiliary(matrix, auxiliary, is_a ? line : 0, is_a ? 0 : line,
                  IS_INTEGER_TYPE(type) ? code_of_integer(AUXILIARY_TYPE(auxiliary), overflow_standard, whole)
                                        : code_of_real(AUXILIARY_TYPE(auxiliary), overflow_standard, real));
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void auxiliary_outputs(PRODUCT_PARAMETERS) {
  const long lines = max(product.m, product.n);
  for (long index = get_global_id(0); index < product.extents.matrices * lines; index += get_global_size(0)) {
    const long number = quotient(index, lines);
    const long line = index - number * lines;
    const struct Matrix matrix = MATRIX_NUMBER(number);
    if (AMAX_AUXILIARY >= 0 && index == 0) store_auxiliary(&matrix, AMAX_AUXILIARY, 0, 0, 0);
    if (A_ROW_SUMS_AUXILIARY >= 0 && line < product.m) sum_line(true, A_ROW_SUMS_AUXILIARY, &matrix, a, line);
    if (B_COLUMN_SUMS_AUXILIARY >= 0 && line < product.n) sum_line(false, B_COLUMN_SUMS_AUXILIARY, &matrix, b, line);
  }
}
