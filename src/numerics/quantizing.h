/* How one group of values is quantised, in the C subset of formats.h. It follows epilogue.h for f32. */
#pragma once

FORMAT_FUNCTION int choose_zero_point(int type, float scale, float least) {
  return (int)round_to_integer(type, overflow_standard, (float)least_integer_of(type) - least / scale);
}

/* In FP8 an infinity becomes a NaN. Saturated, it would pass for a number and hide the overflow that made it. */
FORMAT_FUNCTION float scaled_down(int type, float value, float scale) {
  return type == type_e4m3 || type == type_e5m2 ? value / scale + value * 0 : value / scale;
}

/* The code of one value, in the low bits. */
FORMAT_FUNCTION unsigned quantize_value(int type, float value, float scale, int zero_point) {
  if (IS_INTEGER_TYPE(type))
    return (unsigned)round_to_integer(type, overflow_standard, rint(value / scale) + (float)zero_point);
  return encode_float(type, limit_float(type, overflow_saturate, scaled_down(type, value, scale)));
}

/* The least value of `scale_type` that is no less than `wanted`, within the range of both that type and normal f32. */
FORMAT_FUNCTION float round_scale_up(int scale_type, float wanted) {
  if (scale_type == type_f32 || scale_type == type_f64) return wanted < 0x1p-126F ? 0x1p-126F : wanted;
  wanted = clamped(wanted, 0x1p-126F, scale_type == type_e8m0 ? 0x1p127F : largest_float_of(scale_type));
  const unsigned code = encode_float(scale_type, wanted);
  return decode_float(scale_type, decode_float(scale_type, code) < wanted ? code + 1U : code);
}

/* The largest magnitude that the values from `least` to `largest` have once they are quantised and widened again. */
FORMAT_FUNCTION float widened_magnitude(int type, int is_shifted, float scale, float least, float largest) {
  const bool holds_integers = IS_INTEGER_TYPE(type);
  if (!holds_integers)
    return scale * decode_float(type, quantize_value(type, -least > largest ? -least : largest, scale, 0));
  const int zero_point = is_shifted != 0 ? choose_zero_point(type, scale, least) : 0;
  const int below = zero_point - (int)quantize_value(type, least, scale, zero_point);
  const int above = (int)quantize_value(type, largest, scale, zero_point) - zero_point;
  return scale * (float)(below > above ? below : above);
}

/* The scale with which `type` covers the values from `least` to `largest`, which include zero. `is_shifted` says that
 * there is a zero point. The scale is a value of `scale_type`, and never zero. It is rounded up so that nothing is
 * clipped, unless values that fit f16, bf16 or f32 would then be infinite when they are widened into that type. */
FORMAT_FUNCTION float choose_scale(int type, int scale_type, int is_shifted, float least, float largest) {
  const float top = IS_INTEGER_TYPE(type) ? (float)largest_integer_of(type) : largest_float_of(type);
  const float levels = IS_INTEGER_TYPE(type) ? top - (float)least_integer_of(type) : top;
  const float magnitude = -least > largest ? -least : largest;
  float wanted = is_shifted != 0 ? largest / levels - least / levels : magnitude / top;
  if (wanted == 0) return 1;
  float limit = largest_float_of(magnitude <= largest_float_of(type_f16) ? type_f16 : type_bf16);
  if (magnitude > limit) limit = largest_real();
  while (magnitude > limit / 2 &&
         widened_magnitude(type, is_shifted, round_scale_up(scale_type, wanted), least, largest) > limit)
    wanted *= 1 - 0x1p-9F;
  return round_scale_up(scale_type, wanted);
}
