// Cuts f32 numbers into three bf16 pieces of eight bits each, in registers.
#pragma once

#include "cuda/common/device/elements.cuh"

namespace gemmsmith::detail::cuda {

/// Two numbers' pieces side by side, the largest first.
struct PiecePairs {
  unsigned pairs[3];
};

/// Remembers whether any number was an infinity or a NaN, or had bits below 2^-133. Pieces cannot stand for those.
class PieceCutter {
 public:
  /// Truncates, so that every piece has its number's sign.
  PiecePairs cut(float first, float second) {
    PiecePairs pieces{};
    float rests[2] = {first, second};
#pragma unroll
    for (int piece = 0; piece < 3; ++piece) {
      pieces.pairs[piece] = __byte_perm(bits_of_float(rests[0]), bits_of_float(rests[1]), 0x7632);
      if (piece == 2) break;
      for (float& rest : rests) rest -= float_of_bits(bits_of_float(rest) & 0xFFFF0000U);
    }
    left_over_ |= bits_of_float(rests[0]) | bits_of_float(rests[1]);
    return pieces;
  }

  /// What the last piece cannot hold is left in the low bits, as is the NaN that an infinity gives.
  [[nodiscard]] bool has_failed() const { return (left_over_ & 0xFFFFU) != 0; }

 private:
  unsigned left_over_ = 0;
};

}  // namespace gemmsmith::detail::cuda
