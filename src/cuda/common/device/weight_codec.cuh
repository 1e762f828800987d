// Widens two narrow weights, which are A, to the type of B: (q - zero point) exactly, then times the scale with one
// rounding.
//
// variant: a_type, b_type
#pragma once

#include "cuda/common/device/elements.cuh"

namespace gemmsmith::detail::cuda {

class WeightCodec {
  static constexpr int narrow = variant::a_type;
  static constexpr int wide = variant::b_type == f16 ? f16 : bf16;
  static constexpr bool is_signed = narrow == s4 || narrow == s8;

 public:
  static constexpr bool has_four_bits = narrow == s4 || narrow == u4 || narrow == e2m1;

  /// What a zero point is turned into beforehand: two copies of what is subtracted from biased().
  struct Offset {
    static unsigned absent() { return of<s32>(0); }
    template <int Type>
    static unsigned of(Stored<Type> code) {
      const int zero_point = convert<s32, Type>(code);
      if constexpr (fits_fraction)
        return (anchor + (is_signed ? sign_bit : 0) + static_cast<unsigned>(zero_point)) * both_halves;
      const auto offset = static_cast<float>(zero_point - (is_signed ? 0 : 128));
      return narrow_pair<wide>(offset, offset);
    }
  };

  /// Likewise for a scale: two copies in the wide type if that holds it, or else the bits of an f32.
  struct Scale {
    static unsigned absent() { return 0; }
    template <int Type>
    static unsigned of(Stored<Type> code) {
      if constexpr (Type == wide) return code * both_halves;
      return of_value<Type>(widen<Type>(code));
    }
    /// For a value of that type, times a power of two.
    template <int Type>
    static unsigned of_value(float scale) {
      if constexpr (carries_bias(Type)) scale *= 0x1p126F / factor_left_over(Type);
      return holds(Type) ? narrow_pair<wide>(scale, scale) : bits_of_float(scale);
    }
  };

  /// Whether scales of this type could take weights out of the wide type's range, and so need a ScaleShift.
  static constexpr bool needs_shift(int type) { return wide == f16 && type >= 0 && (type != e4m3 || !has_four_bits); }

  /// What the sums must still be multiplied by, after weights were decoded with scales of this type.
  static constexpr float factor_left_over(int type) { return carries_bias(type) ? 256 : 1; }

  /// Whether the wide type has every value of this one.
  static constexpr bool holds(int type) {
    return type == wide || type == e4m3 || type == e5m2 || (type == type_e8m0 && wide == bf16);
  }

  /// Pair number `pair` of a word. Its weights lie 16 bits apart, unless they are adjacent bytes. `ScaleType` is -1 if
  /// there is no scale.
  template <int ScaleType, bool AreAdjacent = false>
  static unsigned decode(unsigned word, int pair, unsigned offset, unsigned scale) {
    constexpr bool scales_in_f32 = ScaleType >= 0 && !holds(ScaleType);
    // FP8 passes through f16, and so through f32 on its way to bf16.
    constexpr int unscaled_type = narrow == e4m3 || narrow == e5m2 ? f16 : wide;
    // The hardware converts adjacent bytes of e4m3.
    if constexpr (AreAdjacent != (narrow == e4m3)) word = __byte_perm(word, 0, 0x3120);
    if constexpr (carries_bias(ScaleType)) return multiply<bf16>(e2m1_bits_in_bf16(word, pair), scale);
    unsigned both = unscaled(word, pair, offset);
    if constexpr (scales_in_f32 || unscaled_type != wide) {
      const auto half = [&](unsigned bits) {
        const float value = widen<unscaled_type>(static_cast<unsigned short>(bits));
        return scales_in_f32 ? value * float_of_bits(scale) : value;
      };
      both = narrow_pair<wide>(half(both), half(both >> 16U));
    }
    return ScaleType < 0 || scales_in_f32 ? both : multiply<wide>(both, scale);
  }

 private:
  static constexpr unsigned both_halves = 0x10001;
  /// The number whose last place is 1: 1024 or 128. An integer that fits its fraction is added by a bitwise or.
  static constexpr unsigned anchor = wide == f16 ? 0x6400 : 0x4300;
  static constexpr bool fits_fraction = has_four_bits || wide == f16;
  static constexpr unsigned sign_bit = has_four_bits ? 8 : 128;

  /// Whether such scales have room for most of the difference between the biases of e2m1 and bf16, which then takes no
  /// multiplication of its own.
  static constexpr bool carries_bias(int type) { return narrow == e2m1 && wide == bf16 && type == e4m3; }

  static unsigned subtract(unsigned left, unsigned right) {
    unsigned result = 0;  // Before sm_90, bf16 has only the fused instruction.
    if constexpr (wide == f16) asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(left), "r"(right));
    if constexpr (wide == bf16)
      asm("fma.rn.bf16x2 %0, %2, %3, %1;" : "=r"(result) : "r"(left), "r"(right), "r"(0xBF80BF80U));
    return result;
  }

  template <int Type>
  static unsigned multiply(unsigned left, unsigned right) {
    unsigned result = 0;
    if constexpr (Type == f16) asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(left), "r"(right));
    if constexpr (Type == bf16)
      asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(0x80008000U));
    return result;
  }

  /// (bits & mask) ^ flips in each half, as one instruction.
  static unsigned masked(unsigned bits, unsigned mask, unsigned flips) {
    unsigned result = 0;
    asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(bits), "r"(mask * both_halves), "r"(flips * both_halves));
    return result;
  }

  /// Two integers, each plus a constant that Offset includes.
  static unsigned biased(unsigned bits) {
    if constexpr (fits_fraction) return masked(bits, 2 * sign_bit - 1, anchor + (is_signed ? sign_bit : 0));
    // Eight bits are one too many for bf16, so the top one is subtracted from the other seven.
    return subtract(masked(bits, 127, anchor), masked(bits, 128, anchor + (is_signed ? 0 : 128)));
  }

  /// The sign goes to the top, and the other three bits to the foot of the exponent. A power of two then makes up the
  /// difference between the biases, for the subnormal 0.5 too.
  static unsigned from_e2m1(unsigned word, int pair) {
    if constexpr (wide == f16) {
      const unsigned bits = word >> (4 * pair);
      return multiply<f16>(((bits & 7 * both_halves) << 9U) | ((bits & 8 * both_halves) << 12U), 0x7400 * both_halves);
    }
    return multiply<bf16>(e2m1_bits_in_bf16(word, pair), 0x7E80 * both_halves);
  }

  static unsigned e2m1_bits_in_bf16(unsigned word, int pair) {
    // One multiplication makes both shifts, on a unit that has less to do than the one that shifts.
    const unsigned nibbles = (word >> (pair / 2 * 8)) & (15 * both_halves << (pair % 2 * 4));
    unsigned spread = 0;
    asm("mul.lo.u32 %0, %1, %2;" : "=r"(spread) : "r"(nibbles), "r"(0x1040U >> (pair % 2 * 4)));
    return spread & 0x81C0 * both_halves;
  }

  /// Two adjacent bytes, to f16.
  static unsigned from_e4m3(unsigned word, int pair) {
    unsigned result = 0;
#if __CUDA_ARCH__ >= 890
    unsigned short codes[2] = {};
    asm("mov.b32 {%0, %1}, %2;" : "=h"(codes[0]), "=h"(codes[1]) : "r"(word));
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(result) : "h"(codes[pair]));
#else
    const unsigned bits = __byte_perm(word, 0, pair == 0 ? 0x1100 : 0x3322);
    const unsigned magnitudes = bits & 0x7F * both_halves;
    const unsigned nans = (magnitudes + both_halves) & 0x80 * both_halves;
    result = multiply<f16>((magnitudes | nans) << 7U | (bits & 0x80 * both_halves) << 8U, 0x5C00 * both_halves);
#endif
    return result;
  }

  static unsigned unscaled(unsigned word, int pair, unsigned offset) {
    if constexpr (narrow == e2m1) return from_e2m1(word, pair);
    if constexpr (narrow == e4m3) return from_e4m3(word, pair);
    if constexpr (narrow == e5m2) return (word << (8 - 8 * pair)) & 0xFF00 * both_halves;
    return subtract(biased(word >> ((has_four_bits ? 4 : 8) * pair)), offset);
  }
};

}  // namespace gemmsmith::detail::cuda
