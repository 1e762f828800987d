// Element types on the device, and their arithmetic. Kernels are compiled without contraction, so every fused
// multiply-add is written out and equal source gives equal bits in every variant.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

inline unsigned bits_of_float(float value) { return __float_as_uint(value); }
inline float float_of_bits(unsigned bits) { return __uint_as_float(bits); }
#define FORMAT_FUNCTION inline
#include "numerics/formats.h"
#undef FORMAT_FUNCTION

// Short names for the codes that kernels speak of.
inline constexpr int f32 = type_f32;
inline constexpr int f64 = type_f64;
inline constexpr int f16 = type_f16;
inline constexpr int bf16 = type_bf16;
inline constexpr int c64 = type_c64;
inline constexpr int c128 = type_c128;
inline constexpr int e4m3 = type_e4m3;
inline constexpr int e5m2 = type_e5m2;
inline constexpr int e2m1 = type_e2m1;
inline constexpr int e3m0 = type_e3m0;
inline constexpr int s4 = type_s4;
inline constexpr int u4 = type_u4;
inline constexpr int s8 = type_s8;
inline constexpr int u8 = type_u8;
inline constexpr int s16 = type_s16;
inline constexpr int s32 = type_s32;
inline constexpr int s64 = type_s64;

template <class Real>
struct Complex {
  Real real;
  Real imaginary;
};

/// For loads and stores of 16 bytes.
template <class Word>
struct alignas(16) Quad {
  Word values[4];
};

/// Narrow types are held as their codes. A 4-bit one is the low half of its byte.
template <int Code>
struct TypeTraits {
  using Stored = unsigned char;
};
template <int Code>
  requires(Code == f16 || Code == bf16 || Code == s16)
struct TypeTraits<Code> {
  using Stored = unsigned short;
};
template <>
struct TypeTraits<s32> {
  using Stored = int;
};
template <>
struct TypeTraits<s64> {
  using Stored = long long;
};
template <>
struct TypeTraits<f32> {
  using Stored = float;
};
template <>
struct TypeTraits<f64> {
  using Stored = double;
};
template <>
struct TypeTraits<c64> {
  using Stored = Complex<float>;
};
template <>
struct TypeTraits<c128> {
  using Stored = Complex<double>;
};
template <int Code>
using Stored = typename TypeTraits<Code>::Stored;

constexpr bool is_complex(int code) { return code == c64 || code == c128; }
constexpr bool is_integer(int code) { return IS_INTEGER_TYPE(code); }
constexpr bool is_narrow_float(int code) {
  return !is_integer(code) && !is_complex(code) && code != f32 && code != f64;
}

/// Between two real types or two complex ones. An integer result must fit; to_output() rounds and saturates.
template <int To, int From>
Stored<To> convert(Stored<From> value) {
  if constexpr (To == From) {
    return value;
  } else if constexpr (is_narrow_float(From)) {
    return convert<To, f32>(decode_float(From, value));
  } else if constexpr (is_integer(From) && sizeof value < 4) {
    return convert<To, s32>(decode_integer(From, value));
  } else if constexpr (is_narrow_float(To)) {
    return static_cast<Stored<To>>(encode_float(To, static_cast<float>(value)));
  } else if constexpr (is_complex(To)) {
    using Real = decltype(Stored<To>::real);
    return {static_cast<Real>(value.real), static_cast<Real>(value.imaginary)};
  } else {
    return static_cast<Stored<To>>(value);
  }
}

/// To f32, by the hardware where it can.
template <int From>
float widen(Stored<From> value) {
#if __CUDA_ARCH__ >= 890
  if constexpr (From == e4m3) {
    unsigned pair = 0;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<unsigned short>(value)));
    return widen<f16>(static_cast<unsigned short>(pair));
  }
#endif
  if constexpr (From == f16) {
    float wide = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
    return wide;
  } else {
    return convert<f32, From>(value);
  }
}

/// Like convert, but by the hardware where it can.
template <int To, int From>
Stored<To> widened(Stored<From> value) {
  if constexpr (From == f16 && To != f16) {
    return convert<To, f32>(widen<f16>(value));
  } else {
    return convert<To, From>(value);
  }
}

/// The hardware's rounding of two neighbours to f16 or bf16, from sm_80 on.
template <int To>
unsigned narrow_pair(float first, float second) {
  unsigned pair = 0;
  if constexpr (To == f16) {  // NOLINT(bugprone-branch-clone): the instructions differ.
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

/// Like convert, but by the hardware where it can, from sm_80 on.
template <int To, int From>
Stored<To> narrow(Stored<From> value) {
  if constexpr ((To == f16 || To == bf16) && From == f32) {
    return static_cast<unsigned short>(narrow_pair<To>(value, 0));
  } else {
    return convert<To, From>(value);
  }
}

template <int To>
Stored<To> scalar(const ScalarParts& parts) {
  if constexpr (To == f32) {
    return parts.narrow_real;
  } else if constexpr (To == c64) {
    return {parts.narrow_real, parts.narrow_imaginary};
  } else if constexpr (is_complex(To)) {
    return convert<To, c128>({parts.real, parts.imaginary});
  } else {
    return convert<To, f64>(parts.real);
  }
}

inline bool is_zero(const ScalarParts& parts) { return parts.real == 0 && parts.imaginary == 0; }

inline float multiply_add(float left, float right, float addend) { return fmaf(left, right, addend); }
inline double multiply_add(double left, double right, double addend) { return fma(left, right, addend); }
inline int multiply_add(int left, int right, int addend) { return left * right + addend; }
inline long long multiply_add(long long left, long long right, long long addend) { return left * right + addend; }

template <class Real>
Real conjugate_if(bool /*is_wanted*/, Real value) {
  return value;
}
template <class Real>
Complex<Real> conjugate_if(bool is_wanted, Complex<Real> value) {
  return {value.real, is_wanted ? -value.imaginary : value.imaginary};
}

template <class Real>
Complex<Real> multiply_add(Complex<Real> left, Complex<Real> right, Complex<Real> addend) {
  return {multiply_add(-left.imaginary, right.imaginary, multiply_add(left.real, right.real, addend.real)),
          multiply_add(left.imaginary, right.real, multiply_add(left.real, right.imaginary, addend.imaginary))};
}

template <class Real>
Complex<Real> operator+(Complex<Real> left, Complex<Real> right) {
  return {left.real + right.real, left.imaginary + right.imaginary};
}

// By alpha and beta. One that is real scales each part of a complex number, so that an infinite part spoils no other.
template <class Real>
Real scaled_by(Real scalar, Real value) {
  return scalar * value;
}
template <class Real>
Real add_scaled(Real scalar, Real value, Real addend) {
  return multiply_add(scalar, value, addend);
}
template <class Real>
Complex<Real> add_scaled(Complex<Real> scalar, Complex<Real> value, Complex<Real> addend) {
  if (scalar.imaginary != 0) return multiply_add(scalar, value, addend);
  return {multiply_add(scalar.real, value.real, addend.real),
          multiply_add(scalar.real, value.imaginary, addend.imaginary)};
}
template <class Real>
Complex<Real> scaled_by(Complex<Real> scalar, Complex<Real> value) {
  return add_scaled(scalar, value, Complex<Real>{});
}

}  // namespace gemmsmith::detail::cuda
