// Loops over contiguous elements, most of them left to the compiler to vectorise.
#pragma once

#include "cpu/kernels/level1.hpp"
#include "cpu/kernels/weights.hpp"
#include "problem/ops.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, class To, int Type>
void decode_array(void* to, const void* codes, std::int64_t count) {
  auto* __restrict const values = static_cast<To*>(to);
  std::int64_t index = 0;
  if constexpr (std::is_same_v<To, float> && (Type == type_f16 || Type == type_bf16 || Type == type_e4m3)) {
#pragma GCC unroll 4
    for (; index + Set::bytes / 4 <= count; index += Set::bytes / 4) {
      store(values + index, widen_to_floats<Set, Type>(static_cast<const std::byte*>(codes), index));
    }
  } else if constexpr (std::is_same_v<To, std::int16_t> && (Type == type_s8 || Type == type_u8)) {
#pragma GCC unroll 4
    for (; index + Set::bytes / 2 <= count; index += Set::bytes / 2) {
      store(values + index, Set::template extend<To, Byte<Type>>(static_cast<const std::byte*>(codes) + index));
    }
  } else if constexpr (is_nibble<Type>) {
    for (std::int64_t pair = 0; pair < count / 2; ++pair) {
      const std::uint8_t both = static_cast<const std::uint8_t*>(codes)[pair];
      values[2 * pair] = decode_code<To, Type>(both & 0xFU);
      values[2 * pair + 1] = decode_code<To, Type>(both >> 4U);
    }
    index = count / 2 * 2;
  }
  for (; index < count; ++index) values[index] = element_at<To, Type>(codes, index);
}

template <class Set, class From, int Type>
void encode_array(void* to, const void* from, std::int64_t count, bool wraps) {
  auto* __restrict const codes = static_cast<Code<Type>*>(to);
  const auto* __restrict const values = static_cast<const From*>(from);
  std::int64_t index = 0;
  if constexpr (std::is_same_v<From, float> && Type == type_f16) {
    for (; index + Set::bytes / 4 <= count; index += Set::bytes / 4) {
      Set::store_halves(reinterpret_cast<std::byte*>(codes + index), load<typename Set::Floats>(values + index));
    }
  }
  if (is_integer_code<Type> && wraps) {
    for (; index < count; ++index) codes[index] = encode_value<Type, in_f32::overflow_wrap>(values[index]);
  }
  for (; index < count; ++index) codes[index] = encode_value<Type, in_f32::overflow_standard>(values[index]);
}

template <class Set, class Real, int Op>
void apply_to_array(Real* __restrict x, const Real* __restrict y, const Real* __restrict condition, std::int64_t count,
                    Real alpha, Real beta) {
  constexpr bool has_operand = op_facts[Op].arity.inputs != 0;
  for (std::int64_t index = 0; index < count; ++index) {
    x[index] = apply_post_op(Op, x[index], has_operand ? y[index] : Real{},
                             Op == in_f32::op_select ? condition[index] : Real{}, alpha, beta);
  }
}

template <class Set>
consteval ElementwiseKernels assemble_elementwise() {
  ElementwiseKernels elementwise{};
  for_each_index<type_count>([&]<int Type> {
    if constexpr (Type != type_c64 && Type != type_c128) {
      elementwise.to_f32[Type] = decode_array<Set, float, Type>;
      elementwise.from_f32[Type] = encode_array<Set, float, Type>;
    }
    if constexpr (is_integer_code<Type>) elementwise.to_s16[Type] = decode_array<Set, std::int16_t, Type>;
    if constexpr (is_decoded_code<Type>) elementwise.dequantize[Type] = dequantize_channels<Set, Type>;
  });
  for_each_index<op_count>([&]<int Op> { elementwise.apply[Op] = apply_to_array<Set, float, Op>; });
  elementwise.axpy[type_f32] = AxpyKernel<Set, float, false>::run;
  elementwise.axpy[type_f64] = AxpyKernel<Set, double, false>::run;
  elementwise.axpy[type_c64] = AxpyKernel<Set, float, true>::run;
  elementwise.axpy[type_c128] = AxpyKernel<Set, double, true>::run;
  for_each_index<5>([&]<int Bits> { elementwise.copy[Bits] = copy_elements<Set, 1 << Bits>; });
  return elementwise;
}

template <class Set>
inline constexpr ElementwiseKernels elementwise_of = assemble_elementwise<Set>();

}  // namespace gemmsmith::detail::cpu
