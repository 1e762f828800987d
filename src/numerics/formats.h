/* Conversions between f32 and the narrow number formats, in the C subset that the host compiler, NVRTC and OpenCL all
 * accept. Codes travel in the low bits of an unsigned int. Narrowing rounds to nearest, ties to even.
 *
 * The includer defines FORMAT_FUNCTION, the qualifiers of a function, and the reinterpretations bits_of_float() and
 * float_of_bits(). */
#pragma once

FORMAT_FUNCTION float decode_bf16(unsigned code) { return float_of_bits(code << 16U); }

FORMAT_FUNCTION unsigned encode_bf16(float value) {
  const unsigned bits = bits_of_float(value);
  /* Rounding would carry a NaN's payload into its sign. */
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return (bits >> 16U) | 0x40U;
  return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
}

FORMAT_FUNCTION float decode_f16(unsigned code) {
  const unsigned sign = (code & 0x8000U) << 16U;
  const unsigned magnitude = code & 0x7FFFU;
  if (magnitude >= 0x7C00U) return float_of_bits(sign | 0x7F800000U | (magnitude << 13U));
  if (magnitude < 0x0400U) return float_of_bits(sign | bits_of_float((float)magnitude * 0x1p-24F));
  return float_of_bits(sign | ((magnitude << 13U) + ((127U - 15U) << 23U)));
}

FORMAT_FUNCTION unsigned encode_f16(float value) {
  const unsigned sign = (bits_of_float(value) >> 16U) & 0x8000U;
  const unsigned magnitude = bits_of_float(value) & 0x7FFFFFFFU;
  if (magnitude > 0x7F800000U) return sign | 0x7E00U;
  if (magnitude >= 0x477FF000U) return sign | 0x7C00U; /* 65520 and above round to infinity. */
  /* Below 2^-14 the result is a multiple of 2^-24, which is also the spacing of f32 at one half. */
  if (magnitude < 0x38800000U) return sign | (bits_of_float(float_of_bits(magnitude) + 0.5F) - 0x3F000000U);
  const unsigned rebiased = magnitude - ((127U - 15U) << 23U);
  return sign | ((rebiased + 0xFFFU + ((rebiased >> 13U) & 1U)) >> 13U);
}

/* The values of DType. */
enum TypeCode {
  type_f32,
  type_f64,
  type_f16,
  type_bf16,
  type_c64,
  type_c128,
  type_e4m3,
  type_e5m2,
  type_e4m3fnuz,
  type_e5m2fnuz,
  type_e2m1,
  type_e3m0,
  type_e8m0,
  type_s4,
  type_u4,
  type_s8,
  type_u8,
  type_s16,
  type_s32,
  type_s64,
  type_boolean
};

/* A macro, so that C++ can use it in constant expressions. */
#define IS_INTEGER_TYPE(type)                                                                                \
  ((type) == type_s4 || (type) == type_u4 || (type) == type_s8 || (type) == type_u8 || (type) == type_s16 || \
   (type) == type_s32 || (type) == type_s64 || (type) == type_boolean)

FORMAT_FUNCTION int bits_of_type(int type) {
  if (type == type_e2m1 || type == type_e3m0 || type == type_s4 || type == type_u4) return 4;
  if (type == type_f16 || type == type_bf16 || type == type_s16) return 16;
  if (type == type_f32 || type == type_s32) return 32;
  if (type == type_f64 || type == type_c64 || type == type_s64) return 64;
  return type == type_c128 ? 128 : 8;
}

/* The next three describe f16, bf16, FP8 and FP4. */
FORMAT_FUNCTION int fraction_bits_of(int type) {
  if (type == type_f16 || type == type_bf16) return type == type_f16 ? 10 : 7;
  if (type == type_e2m1 || type == type_e3m0) return type == type_e2m1 ? 1 : 0;
  return type == type_e4m3 || type == type_e4m3fnuz ? 3 : 2;
}

FORMAT_FUNCTION int exponent_bias_of(int type) {
  const int exponent_bits = bits_of_type(type) - 1 - fraction_bits_of(type);
  return (1 << (exponent_bits - 1)) - (type == type_e4m3fnuz || type == type_e5m2fnuz ? 0 : 1);
}

FORMAT_FUNCTION float largest_float_of(int type) {
  if (type == type_f16 || type == type_bf16) return type == type_f16 ? 65504.0F : 0x1.FEp127F;
  if (type == type_e4m3 || type == type_e4m3fnuz) return type == type_e4m3 ? 448.0F : 240.0F;
  if (type == type_e2m1 || type == type_e3m0) return type == type_e2m1 ? 6.0F : 16.0F;
  return type == type_f32 ? 0x1.FFFFFEp127F : 57344.0F;
}

FORMAT_FUNCTION float power_of_two(int exponent) { return float_of_bits((unsigned)(exponent + 127) << 23U); }

/* FP8 and FP4. */
FORMAT_FUNCTION float decode_small_float(int type, unsigned code) {
  const int fraction_bits = fraction_bits_of(type);
  const int bias = exponent_bias_of(type);
  const unsigned sign_bit = 1U << (bits_of_type(type) - 1);
  const unsigned magnitude = code & (sign_bit - 1U);
  unsigned bits = magnitude >> fraction_bits == 0
                      ? bits_of_float((float)(int)magnitude * power_of_two(1 - bias - fraction_bits))
                      : (magnitude << (23 - fraction_bits)) + ((unsigned)(127 - bias) << 23U);
  if (type == type_e5m2 && magnitude >= 0x7CU) bits = magnitude == 0x7CU ? 0x7F800000U : 0x7FC00000U;
  if (type == type_e4m3 && magnitude == 0x7FU) bits = 0x7FC00000U;
  if ((type == type_e4m3fnuz || type == type_e5m2fnuz) && code == 0x80U) bits = 0x7FC00000U;
  return float_of_bits((code & sign_bit) != 0 ? bits | 0x80000000U : bits);
}

/* FP4 saturates, NaN included. FP8 overflows to infinity if it has one, and to NaN if not. */
FORMAT_FUNCTION unsigned encode_small_float(int type, float value) {
  const int dropped = 23 - fraction_bits_of(type);
  const int bias = exponent_bias_of(type);
  const unsigned sign = bits_of_float(value) >> 31U << (bits_of_type(type) - 1);
  const unsigned magnitude = bits_of_float(value) & 0x7FFFFFFFU;
  const unsigned rebiased = magnitude - ((unsigned)(127 - bias) << 23U);
  /* The significand of e3m0 is always odd, so its ties go up. */
  const unsigned is_odd = type == type_e3m0 ? 1U : (rebiased >> dropped) & 1U;
  /* Around this number the spacing of f32 is that of the format's subnormals. */
  const float anchor = power_of_two(1 - bias + dropped);
  const unsigned code = magnitude < bits_of_float(power_of_two(1 - bias))
                            ? bits_of_float(float_of_bits(magnitude) + anchor) - bits_of_float(anchor)
                            : (rebiased + (1U << (dropped - 1)) - 1U + is_odd) >> dropped;
  if (type == type_e2m1 || type == type_e3m0) return sign | (code < 7U ? code : 7U);
  if (type == type_e4m3) return sign | (code < 0x7FU ? code : 0x7FU);
  if (type == type_e5m2) return sign | (magnitude > 0x7F800000U ? 0x7EU : code < 0x7CU ? code : 0x7CU);
  return code > 0x7FU ? 0x80U : code == 0 ? 0U : sign | code;
}

/* Any float of at most 16 bits. */
FORMAT_FUNCTION float decode_float(int type, unsigned code) {
  if (type == type_f16) return decode_f16(code);
  if (type == type_bf16) return decode_bf16(code);
  if (type == type_e8m0) return float_of_bits(code == 0 ? 0x400000U : code == 0xFFU ? 0x7FC00000U : code << 23U);
  return decode_small_float(type, code);
}

/* e8m0 takes the magnitude, rounded down. */
FORMAT_FUNCTION unsigned encode_float(int type, float value) {
  if (type == type_f16) return encode_f16(value);
  if (type == type_bf16) return encode_bf16(value);
  if (type == type_e8m0) return (bits_of_float(value) >> 23U) & 0xFFU;
  return encode_small_float(type, value);
}

FORMAT_FUNCTION long largest_integer_of(int type) {
  if (type == type_u4 || type == type_u8 || type == type_boolean)
    return type == type_u4 ? 15 : type == type_u8 ? 255 : 1;
  return (long)((1UL << (bits_of_type(type) - 1)) - 1UL);
}

FORMAT_FUNCTION long least_integer_of(int type) {
  return type == type_u4 || type == type_u8 || type == type_boolean ? 0 : -largest_integer_of(type) - 1;
}

/* Any integer of at most 32 bits. */
FORMAT_FUNCTION int decode_integer(int type, unsigned code) {
  const int spare_bits = 32 - bits_of_type(type);
  return least_integer_of(type) == 0 ? (int)code : (int)(code << spare_bits) >> spare_bits;
}

FORMAT_FUNCTION long saturate_integer(int type, long value) {
  const long least = least_integer_of(type);
  const long largest = largest_integer_of(type);
  return value < least ? least : value > largest ? largest : value;
}

/* The bits that decide the stochastic rounding of one element: the first word of Philox4x32-10. */
FORMAT_FUNCTION unsigned random_bits(unsigned long seed, long matrix, long row, long column) {
  /* NOLINTBEGIN(modernize-use-auto): this is C. */
  unsigned first = (unsigned)column;
  unsigned second = (unsigned)row;
  unsigned third = (unsigned)matrix;
  unsigned fourth = (unsigned)((column >> 32) ^ (row >> 32 << 10) ^ (matrix >> 32 << 20));
  /* NOLINTEND(modernize-use-auto) */
  for (unsigned pass = 0; pass < 10U; ++pass) {
    const unsigned long low = 0xD2511F53UL * first;
    const unsigned long high = 0xCD9E8D57UL * third;
    first = (unsigned)(high >> 32U) ^ second ^ ((unsigned)seed + pass * 0x9E3779B9U);
    third = (unsigned)(low >> 32U) ^ fourth ^ ((unsigned)(seed >> 32U) + pass * 0xBB67AE85U);
    second = (unsigned)high;
    fourth = (unsigned)low;
  }
  return first;
}
