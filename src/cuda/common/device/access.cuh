// Reads and writes single elements of any type, in strided or packed layouts.
#pragma once

#include "cuda/common/device/elements.cuh"

namespace gemmsmith::detail::cuda {

#define PACKING_FUNCTION inline
#include "numerics/packing.h"
#undef PACKING_FUNCTION

template <bool IsPacked>
long long offset_of(const Strided& operand, unsigned long packing, long long row, long long column) {
  if constexpr (IsPacked) {
    return packed_offset(packing, 0, row, operand.row_stride) +
           packed_offset(packing, 1, column, operand.column_stride);
  } else {
    return row * operand.row_stride + column * operand.column_stride;
  }
}

/// One matrix of an operand. Offsets count elements, which may be nibbles.
template <int Type>
struct Elements {
  static constexpr bool is_four_bits = Type == e2m1 || Type == e3m0 || Type == s4 || Type == u4;

  Stored<Type>* base;
  long long first = 0;

  explicit Elements(void* data) : base(static_cast<Stored<Type>*>(data)) {}
  /// The matrix that Strided::batch_offset puts at `offset`.
  Elements(const Strided& operand, long long offset)
      : base(operand.matrix_at<Stored<Type>>(is_four_bits && !operand.is_pointer_array ? 0 : offset)),
        first(is_four_bits && !operand.is_pointer_array ? offset : 0) {}

  [[nodiscard]] Stored<Type> code(long long offset) const {
    if constexpr (is_four_bits) {
      return (base[(first + offset) >> 1] >> (((first + offset) & 1) * 4)) & 0xF;
    } else {
      return base[offset];
    }
  }

  template <int To>
  [[nodiscard]] Stored<To> read(long long offset) const {
    return widened<To, Type>(code(offset));
  }

  /// Another thread may be writing the other half of a nibble's byte.
  void write(long long offset, Stored<Type> value) const {
    if constexpr (is_four_bits) {
      Stored<Type>* const byte = base + ((first + offset) >> 1);
      const auto within_word = static_cast<unsigned>(reinterpret_cast<unsigned long>(byte) % 4);
      const unsigned shift = 8 * within_word + 4 * static_cast<unsigned>((first + offset) & 1);
      auto* const word = reinterpret_cast<unsigned*>(byte - within_word);
      atomicAnd(word, ~(0xFU << shift));
      atomicOr(word, (value & 0xFU) << shift);
    } else {
      base[offset] = value;
    }
  }
};

}  // namespace gemmsmith::detail::cuda
