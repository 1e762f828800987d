// Copies a matrix between layouts, or quantises it.
//
// variant: FROM_TYPE, TO_TYPE; SCALE_TYPE and ZERO_POINT_TYPE, or -1; SCALE_GRID, the type whose values scales take;
// ITEMS
#include "opencl/common/device/elements.cl"
// The next needs the one before.
#include "numerics/quantizing.h"

struct Place {
  long matrix;
  long row;
  long column;
};

INLINE long in_matrix(const struct ConversionParameters* parameters, struct Strided strided, ulong packing,
                      struct Place place) {
  return batch_offset(parameters->extents, strided, place.matrix) +
         offset_of(strided, packing, place.row, place.column);
}

INLINE long in_table(const struct ConversionParameters* parameters, struct Strided strided, struct Place place) {
  place.row = quotient(place.row, parameters->group_rows);
  place.column = quotient(place.column, parameters->group_columns);
  return in_matrix(parameters, strided, 0, place);
}

/// The first element of a group also writes its scale and zero point.
INLINE ulong quantized(const struct ConversionParameters* parameters, struct Place place, float value,
                       const __global uint* range, __global uchar* scales, __global uchar* zero_points) {
  const float least = -as_float(range[0]);
  const float scale = choose_scale(TO_TYPE, SCALE_GRID, ZERO_POINT_TYPE >= 0, least, as_float(range[1]));
  const int zero_point = ZERO_POINT_TYPE < 0 ? 0 : choose_zero_point(TO_TYPE, scale, least);
  if (place.row % parameters->group_rows == 0 && place.column % parameters->group_columns == 0) {
    store_code(SCALE_TYPE, scales + parameters->scales.offset, in_table(parameters, parameters->scales, place),
               code_of_real(SCALE_TYPE, overflow_standard, scale));
    if (ZERO_POINT_TYPE >= 0) {
      store_code(ZERO_POINT_TYPE, zero_points + parameters->zero_points.offset,
                 in_table(parameters, parameters->zero_points, place), (ulong)(long)zero_point);
    }
  }
  return quantize_value(TO_TYPE, value, scale, zero_point);
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void convert_matrix(
    const struct ConversionParameters parameters, const __global uchar* from, __global uchar* to,
    __global uchar* scales, __global uchar* zero_points, __global uchar* scratch, const __global uchar* ends) {
  __global uint* const ranges = (__global uint*)(scratch + parameters.ranges.offset);
  if (parameters.pass == pass_clear_ranges) {
    for (long index = get_global_id(0); index < 2 * parameters.range_count; index += get_global_size(0))
      ranges[index] = 0;
    return;
  }
  const int type = part_type_of(FROM_TYPE);
  const int parts = type == FROM_TYPE ? 1 : 2;
  long last_end = 0;
  for (long group = 0; group < (parameters.grouping == grouping_none ? 0 : parameters.groups); ++group)
    last_end = max(last_end, (long)((const __global int*)(ends + parameters.ends_offset))[group]);
  const long lines = parameters.extents.matrices * parameters.stored_rows;
  for (long index = get_global_id(0); index < lines * parameters.stored_columns; index += get_global_size(0)) {
    const long line = quotient(index, parameters.stored_columns);
    const long matrix = quotient(line, parameters.stored_rows);
    const struct Place place = {matrix, line - matrix * parameters.stored_rows,
                                index - line * parameters.stored_columns};
    if (parameters.grouping != grouping_none &&
        (parameters.grouping == grouping_m ? place.row : place.column) >= last_end)
      continue;
    const bool is_inside = place.row < parameters.rows && place.column < parameters.columns;
    const long source = in_matrix(&parameters, parameters.from, parameters.from_packing, place);
    const long destination = in_matrix(&parameters, parameters.to, parameters.to_packing, place);
    for (int part = 0; part < parts; ++part) {
      ulong code = is_inside ? load_code(type, from + parameters.from.offset, parts * source + part) : 0;
      if (SCALE_TYPE >= 0 && is_inside) {
        const float value = real_of(type, code);
        __global uint* const range = ranges + 2 * in_table(&parameters, parameters.ranges, place);
        if (parameters.pass == pass_write) {
          code = quantized(&parameters, place, value, range, scales, zero_points);
        } else if (isfinite(value)) {
          atomic_max(range + (value < 0 ? 0 : 1), as_uint(fabs(value)));
        }
      }
      if (parameters.pass == pass_write) {
        store_code(part_type_of(TO_TYPE), to + parameters.to.offset, parts * destination + part, code);
      }
    }
  }
}
