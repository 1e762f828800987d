// Keeps scaled weights inside the range of f16. The scales of a line are multiplied by a power of two that puts the
// largest possible weight just under the top of that range, and the line's sums are divided by it afterwards.
#pragma once

#include "cuda/common/device/quantizing.cuh"

namespace gemmsmith::detail::cuda {

class ScaleShift {
 public:
  /// For weights of this type, whose scales have at most this magnitude.
  template <int Weights>
  static ScaleShift under(float largest_scale) {
    const auto scale_bits = static_cast<int>(bits_of_float(largest_scale) >> fraction_bits) - bias + 1;
    const int exponent = min(max(16 - magnitude_bits(Weights) - scale_bits, 1 - bias), bias - 1);
    return {float_of_bits(static_cast<unsigned>(exponent + bias) << fraction_bits)};
  }

  [[nodiscard]] float inverse() const { return float_of_bits((2U * bias << fraction_bits) - bits_of_float(factor)); }

  float factor = 1;

 private:
  /// A weight less its zero point is at most 255/256 of two to this power.
  static constexpr int magnitude_bits(int type) {
    if (type == s4 || type == u4 || type == e2m1) return 4;
    if (type == e3m0) return 5;
    if (type == s8 || type == u8 || type == type_e4m3fnuz) return 8;
    return type == e4m3 ? 9 : 16;
  }

  static constexpr int bias = 127;
  static constexpr unsigned fraction_bits = 23;
};

}  // namespace gemmsmith::detail::cuda
