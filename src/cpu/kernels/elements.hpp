// Reads and writes one element of a type that is known when compiling.
#pragma once

#include <type_traits>

#include "cpu/kernels/epilogue_math.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

template <int Type>
inline constexpr bool is_nibble = Type == type_e2m1 || Type == type_e3m0 || Type == type_s4 || Type == type_u4;

/// What holds an element. A nibble is written to a byte of its own.
template <int Type>
using Code = std::conditional_t<
    Type == type_f32, float,
    std::conditional_t<Type == type_f64, double,
                       std::conditional_t<Type == type_s64, std::int64_t,
                                          std::conditional_t<Type == type_s32, std::int32_t,
                                                             std::conditional_t<Type == type_f16 || Type == type_bf16 ||
                                                                                    Type == type_s16,
                                                                                std::uint16_t, std::uint8_t>>>>>;

template <int Type>
using Byte = std::conditional_t<Type == type_s8, std::int8_t, std::uint8_t>;

template <class To, int Type>
[[gnu::always_inline]] static inline To decode_code(Code<Type> code) {
  if constexpr (sizeof code >= 4) {
    return static_cast<To>(code);
  } else if constexpr (is_integer_code<Type>) {
    return static_cast<To>(decode_integer(Type, code));
  } else {
    return static_cast<To>(decode_float(Type, code));
  }
}

template <class To, int Type>
[[gnu::always_inline]] static inline To element_at(const void* data, std::int64_t index) {
  const auto* const codes = static_cast<const Code<Type>*>(data);
  if constexpr (is_nibble<Type>) {
    return decode_code<To, Type>((codes[index >> 1] >> (4 * (index & 1))) & 0xF);
  } else {
    return decode_code<To, Type>(load<Code<Type>>(codes + index));
  }
}

template <int Type, int Overflow, class From>
[[gnu::always_inline]] static inline Code<Type> encode_value(From value) {
  if constexpr (is_integer_code<Type> && std::is_integral_v<From>) {
    return static_cast<Code<Type>>(Overflow == in_f32::overflow_wrap ? value : saturate_integer(Type, value));
  } else if constexpr (is_integer_code<Type>) {
    return static_cast<Code<Type>>(round_to_integer(Type, Overflow, value));
  } else if constexpr (is_native_float_code<Type>) {
    return static_cast<Code<Type>>(value);
  } else {
    using Real = std::conditional_t<std::is_integral_v<From>, double, From>;
    return static_cast<Code<Type>>(encode_float(Type, round_to_odd(static_cast<Real>(value))));
  }
}

}  // namespace gemmsmith::detail::cpu
