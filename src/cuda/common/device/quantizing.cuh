// What the kernels share that quantise values from registers, without a zero point.
#pragma once

#include "cuda/common/device/epilogue_math.cuh"

namespace gemmsmith::detail::cuda {

/// The largest finite magnitude so far.
inline float larger_magnitude(float largest, float value) {
  // An infinity becomes a NaN, which the maximum passes over.
  return fmaxf(largest, fabsf(multiply_add(value, 0.0F, value)));
}

/// The largest value among `Lanes` lanes that lie `Stride` apart. Every lane must call it.
template <int Lanes, int Stride = 1>
float largest_among(float value) {
#pragma unroll
  for (int distance = Stride; distance < Lanes * Stride; distance *= 2)
    value = fmaxf(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

/// The same for a power of two of neighbouring threads. Every thread of the block must call it.
inline float largest_in_team(float largest, unsigned team) {
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory is never initialised.
  __shared__ float of_warps[32];
  for (unsigned distance = 1; distance < min(team, 32U); distance *= 2)
    largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, static_cast<int>(distance)));
  if (team <= 32) return largest;
  of_warps[threadIdx.x / 32] = largest;
  __syncthreads();
  return largest_among<32>(of_warps[(threadIdx.x & ~(team - 1)) / 32 + (threadIdx.x & (team / 32 - 1))]);
}

/// One group's scale. `To` is e4m3, e5m2 or s8.
template <int To>
struct alignas(8) Quantizer {
  float scale;
  float reciprocal;

  /// The scale is a value of the type `Grid`.
  template <int Grid>
  static Quantizer covering(float magnitude) {
    const float scale = in_f32::choose_scale(To, Grid, 0, 0, magnitude);
    return {scale, 1 / scale};
  }

  /// scaled_down(), for a third of a division's instructions. The rest of an infinity is a NaN.
  [[nodiscard]] float quotient(float value) const {
    const float rough = value * reciprocal;
    const float rest = multiply_add(-rough, scale, value);
    return (To == s8 ? fabsf(rest) > 0 : rest != 0) ? multiply_add(rest, reciprocal, rough) : rough;
  }

  /// The codes of two quotients, the first in the low byte.
  static unsigned short encode(float first, float second) {
#if __CUDA_ARCH__ >= 890
    unsigned short pair = 0;
    if constexpr (To == e4m3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    if constexpr (To == e5m2) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    if constexpr (To != s8) return pair;
#endif
    return static_cast<unsigned short>((in_f32::quantize_value(To, first, 1, 0) & 0xFFU) |
                                       in_f32::quantize_value(To, second, 1, 0) << 8U);
  }

  /// Eight codes. `quotient_at` takes 0 to 7.
  template <class QuotientAt>
  static uint2 encode_run(QuotientAt quotient_at) {
    const auto word = [&](int first) {
      return encode(quotient_at(first), quotient_at(first + 1)) |
             static_cast<unsigned>(encode(quotient_at(first + 2), quotient_at(first + 3))) << 16U;
    };
    return {word(0), word(4)};
  }
};

}  // namespace gemmsmith::detail::cuda
