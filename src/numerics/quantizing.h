/* How one group of values is quantised, in the C subset of formats.h. It follows epilogue.h for f32. */
#pragma once

/* The scale with which `type` covers the values from `least` to `largest`, which include zero. `is_shifted` says that
 * there is a zero point. The scale is a value of `scale_type`, rounded up so that nothing is clipped, and never zero.
 */
FORMAT_FUNCTION float choose_scale(int type, int scale_type, int is_shifted, float least, float largest) {
  const float top = type >= type_s4 ? (float)largest_integer_of(type) : largest_float_of(type);
  const float levels = type >= type_s4 ? top - (float)least_integer_of(type) : top;
  const float ideal = is_shifted != 0 ? largest / levels - least / levels : (-least > largest ? -least : largest) / top;
  if (ideal == 0) return 1;
  if (scale_type == type_f32 || scale_type == type_f64) return ideal < 0x1p-126F ? 0x1p-126F : ideal;
  const float limit = scale_type == type_e8m0 ? 0x1p127F : largest_float_of(scale_type);
  const float wanted = clamped(ideal, 0x1p-126F, limit);
  const unsigned code = encode_float(scale_type, wanted);
  return decode_float(scale_type, decode_float(scale_type, code) < wanted ? code + 1U : code);
}

FORMAT_FUNCTION int choose_zero_point(int type, float scale, float least) {
  return (int)round_to_integer(type, overflow_standard, (float)least_integer_of(type) - least / scale);
}

/* The code of one value, in the low bits. */
FORMAT_FUNCTION unsigned quantize_value(int type, float value, float scale, int zero_point) {
  if (type < type_s4) return encode_float(type, limit_float(type, overflow_saturate, value / scale));
  return (unsigned)round_to_integer(type, overflow_standard, rint(value / scale) + (float)zero_point);
}
