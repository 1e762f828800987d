// Adds up weighted rows that an index names. A work-item takes an element of the result.
//
// variant: FROM_TYPE, TO_TYPE; WEIGHT_TYPE, or -1; ITEMS
#include "opencl/common/device/elements.cl"

#define CODE_AT(type, name, row, column) \
  load_code(type, name + parameters.name.offset, offset_of(parameters.name, 0, row, column))

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void combine_rows(
    const struct CombiningParameters parameters, const __global uchar* from, const __global uchar* indices,
    const __global uchar* weights, __global uchar* to) {
  for (long index = get_global_id(0); index < parameters.rows * parameters.columns; index += get_global_size(0)) {
    const long row = quotient(index, parameters.columns);
    const long column = index - row * parameters.columns;
    Real total = 0;
    for (long term = 0; term < parameters.terms; ++term) {
      const long source = integer_of(type_s32, CODE_AT(type_s32, indices, row, term));
      if (source < 0 || source >= parameters.source_rows) continue;
      const Real weight = WEIGHT_TYPE < 0 ? 1 : real_of(WEIGHT_TYPE, CODE_AT(WEIGHT_TYPE, weights, row, term));
      total = fma(weight, real_of(FROM_TYPE, CODE_AT(FROM_TYPE, from, source, column)), total);
    }
    store_code(TO_TYPE, to + parameters.to.offset, offset_of(parameters.to, 0, row, column),
               code_of_real(TO_TYPE, overflow_standard, total));
  }
}
