// Nibbles turned into floats without a conversion.
//
// Sixteen bits of them go to a word whose upper half is all ones. One mask then keeps a nibble, and the bits of an
// exponent that makes it count in ones. Taking away that power of two and the zero point leaves the exact weight.
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// A `place` numbers the four nibbles of a word, from the lowest.
template <class Set, int Type>
struct NibbleFloats {
  using Pieces = Vector<std::uint16_t, Set::bytes>;
  using Words = typename Set::Words;

  /// Makes a word of a piece that has zeros above it.
  static constexpr std::uint32_t flipped_bits = Type == type_s4 ? 0xFFFF8888U : 0xFFFF0000U;

  static constexpr std::uint32_t mask(int place) {
    return __builtin_bit_cast(std::uint32_t, power(place)) | 0xFU << (4 * place);
  }

  /// What a masked code of zero reads as.
  static constexpr float zero(int place) { return power(place) + (Type == type_s4 ? 8 : 0); }

  /// The first or the last four pieces in each 128 bits, which is one instruction.
  template <int Half>
  [[gnu::always_inline]] static Words words_of(Pieces pieces) {
    constexpr int count = Set::bytes / 2;
    if constexpr (Type == type_s4) pieces ^= 0x8888;
    return [pieces]<int... Index>(std::integer_sequence<int, Index...>) {
      return __builtin_bit_cast(
          Words, __builtin_shufflevector(pieces, ~Pieces{},
                                         (Index % 2 * count + Index / 8 * 8 + Half * 4 + Index % 8 / 2)...));
    }(std::make_integer_sequence<int, count>{});
  }

 private:
  static constexpr float power(int place) { return static_cast<float>(1 << (23 - 4 * place)); }
};

}  // namespace gemmsmith::detail::cpu
