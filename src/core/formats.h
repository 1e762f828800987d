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
