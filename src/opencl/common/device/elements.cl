// Single elements of any type. A type is always a constant, so each function reduces to one case.
//
// variant: HAS_F64, REAL_IS_F64
#pragma once

#if HAS_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
// Every fused multiply-add is written out, so equal source gives equal bits in every variant.
#pragma OPENCL FP_CONTRACT OFF

#define INLINE static inline __attribute__((always_inline))
#define FORMAT_FUNCTION INLINE
#define PACKING_FUNCTION INLINE
#define bits_of_float as_uint
#define float_of_bits as_float

#if REAL_IS_F64
typedef double Real;
#define largest_real() DBL_MAX
#define real_of_bits(bits) as_double(bits)
#else
typedef float Real;
#define largest_real() FLT_MAX
#define real_of_bits(bits) as_float((uint)(bits))
#endif
#define quick_exp exp
#define quick_quotient(dividend, divisor) ((dividend) / (divisor))

#include "numerics/formats.h"
// The next needs the one before.
#include "numerics/epilogue.h"
#include "numerics/integer_post_ops.h"
#include "numerics/packing.h"
#include "opencl/common/device/parameters.h"

/// 64-bit division is slow, and seldom needed.
INLINE long quotient(long dividend, long divisor) {
  return ((dividend | divisor) >> 32) == 0 ? (long)((uint)dividend / (uint)divisor) : dividend / divisor;
}

/// The distance to matrix number `index`, the last batch dimension counting fastest.
INLINE long batch_offset(struct Extents extents, struct Strided strided, long index) {
  long offset = 0;
  if (index == 0) return offset;
#pragma unroll
  for (int dimension = 3; dimension > 0; --dimension) {
    const long outer = quotient(index, extents.batch[dimension]);
    offset += (index - outer * extents.batch[dimension]) * strided.batch_strides[dimension];
    index = outer;
  }
  return offset + index * strided.batch_strides[0];
}

INLINE long offset_of(struct Strided strided, ulong packing, long row, long column) {
  if (packing == 0) return row * strided.row_stride + column * strided.column_stride;
  return packed_offset(packing, 0, row, strided.row_stride) + packed_offset(packing, 1, column, strided.column_stride);
}

/// A complex element is handled as two neighbours of this type.
INLINE int part_type_of(int type) { return type == type_c64 ? type_f32 : type == type_c128 ? type_f64 : type; }

/// The bits of a real element. `offset` counts elements, which may be nibbles.
INLINE ulong load_code(int type, const __global uchar* data, long offset) {
  switch (bits_of_type(type)) {
    case 4:
      return (data[offset >> 1] >> ((offset & 1) * 4)) & 0xF;
    case 8:
      return data[offset];
    case 16:
      return ((const __global ushort*)data)[offset];
    case 32:
      return ((const __global uint*)data)[offset];
    default:
      return ((const __global ulong*)data)[offset];
  }
}

INLINE void store_code(int type, __global uchar* data, long offset, ulong code) {
  switch (bits_of_type(type)) {
    case 4: {  // Another work-item may be writing the other half of the byte.
      __global uchar* const byte = data + (offset >> 1);
      const uint within_word = (uint)((size_t)byte % 4);
      const uint shift = 8 * within_word + 4 * (uint)(offset & 1);
      volatile __global uint* const word = (volatile __global uint*)(byte - within_word);
      atomic_and(word, ~(0xFU << shift));
      atomic_or(word, ((uint)code & 0xFU) << shift);
      break;
    }
    case 8:
      data[offset] = (uchar)code;
      break;
    case 16:
      ((__global ushort*)data)[offset] = (ushort)code;
      break;
    case 32:
      ((__global uint*)data)[offset] = (uint)code;
      break;
    default:
      ((__global ulong*)data)[offset] = code;
  }
}

INLINE long integer_of(int type, ulong code) {
  return type == type_s64 ? (long)code : (long)decode_integer(type, (uint)code);
}

INLINE Real real_of(int type, ulong code) {
#if HAS_F64
  if (type == type_f64) return (Real)as_double(code);
#endif
  if (type == type_f32) return (Real)as_float((uint)code);
  if (type == type_s64) return (Real)(long)code;
  if (IS_INTEGER_TYPE(type)) return (Real)decode_integer(type, (uint)code);
  const ushort narrow = (ushort)code;
  return type == type_f16 ? vload_half(0, (const half*)&narrow) : decode_float(type, (uint)code);
}

/// Rounds and saturates. `overflow` is an OverflowCode.
INLINE ulong code_of_real(int type, int overflow, Real x) {
  if (IS_INTEGER_TYPE(type)) return (ulong)round_to_integer(type, overflow, x);
  x = limit_float(type, overflow, x);
#if HAS_F64
  if (type == type_f64) return as_ulong((double)x);
#endif
  return type == type_f32 ? as_uint((float)x) : encode_float(type, round_to_odd(x));
}

INLINE ulong code_of_integer(int type, int overflow, long x) {
  if (IS_INTEGER_TYPE(type)) return (ulong)(overflow == overflow_wrap ? x : saturate_integer(type, x));
#if HAS_F64
  if (type == type_f64) return as_ulong((double)x);
#endif
  return code_of_real(type, overflow, (Real)x);
}
