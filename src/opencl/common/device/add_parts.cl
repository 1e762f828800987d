// Adds up the parts of a product that was split along k, always in their order, and applies the epilogue.
#include "opencl/common/device/formula.cl"

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void add_parts(PRODUCT_PARAMETERS) {
  const long elements = product.m * product.n;
  for (long index = get_global_id(0); index < product.extents.matrices * elements; index += get_global_size(0)) {
    const long number = quotient(index, elements);
    const long element = index - number * elements;
    const long row = quotient(element, product.n);
    struct Matrix matrix = MATRIX_NUMBER(number);
    const __global Sum* const parts = matrix.parts + number * product.parts * elements + element;
    Sum total = parts[0];
    for (long part = 1; part < product.parts; ++part) total += parts[part * elements];
    write_element(&matrix, row, element - row * product.n, total);
    finish_matrix(&matrix);
  }
}
