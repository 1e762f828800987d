// Loops over contiguous elements, most of them left to the compiler to vectorise.
#pragma once

#include "cpu/kernels/weights.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, class To, int Type>
void decode_line(void* to, const void* codes, std::int64_t count) {
  auto* __restrict const values = static_cast<To*>(to);
  std::int64_t index = 0;
  if constexpr (std::is_same_v<To, float> && (Type == type_f16 || Type == type_bf16)) {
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
void encode_line(void* to, const void* from, std::int64_t count, bool wraps) {
  auto* __restrict const codes = static_cast<Code<Type>*>(to);
  const auto* __restrict const values = static_cast<const From*>(from);
  std::int64_t index = 0;
  if constexpr (std::is_same_v<From, float> && Type == type_f16) {
    for (; index + Set::bytes / 4 <= count; index += Set::bytes / 4) {
      Set::store_halves(reinterpret_cast<std::byte*>(codes + index), load<typename Set::Floats>(values + index));
    }
  }
  if (Type >= type_s4 && wraps) {
    for (; index < count; ++index) codes[index] = encode_value<Type, in_f32::overflow_wrap>(values[index]);
  }
  for (; index < count; ++index) codes[index] = encode_value<Type, in_f32::overflow_standard>(values[index]);
}

template <class Set, class Real, int Op>
void apply_to_line(Real* __restrict x, const Real* __restrict y, const Real* __restrict condition, std::int64_t count,
                   Real alpha, Real beta) {
  for (std::int64_t index = 0; index < count; ++index) {
    x[index] = apply_post_op(Op, x[index], Op >= in_f32::op_add ? y[index] : Real{},
                             Op == in_f32::op_select ? condition[index] : Real{}, alpha, beta);
  }
}

template <class Set, class Algebra, class Real>
[[gnu::flatten]] void axpy_line(void* y, const void* x, std::int64_t count, double real, double imaginary) {
  using Lanes = typename Algebra::Lanes;
  const Real parts[] = {static_cast<Real>(real), static_cast<Real>(imaginary)};
  const auto alpha = Algebra::spread(parts);
  auto* const sums = static_cast<std::byte*>(y);
  const auto* const terms = static_cast<const std::byte*>(x);
  const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(typename Algebra::Element);
  std::size_t offset = 0;
#pragma GCC unroll 4
  for (; offset + sizeof(Lanes) <= bytes; offset += sizeof(Lanes)) {
    store(sums + offset, Algebra::scale_and_add(alpha, load<Lanes>(terms + offset), load<Lanes>(sums + offset)));
  }
  // The rest one at a time, in every lane, so that it rounds as the others did.
  for (; offset < bytes; offset += sizeof(typename Algebra::Element)) {
    const auto repeated = [&](const std::byte* element) {
      Lanes lanes{};
      constexpr std::size_t width = Algebra::sum_type >= type_c64 ? 2 : 1;
      for (std::size_t lane = 0; lane < sizeof lanes / sizeof(Real); ++lane) {
        lanes[lane] = load<Real>(element + lane % width * sizeof(Real));
      }
      return lanes;
    };
    const Lanes result = Algebra::scale_and_add(alpha, repeated(terms + offset), repeated(sums + offset));
    __builtin_memcpy(sums + offset, &result, sizeof(typename Algebra::Element));
  }
}

template <class Set>
consteval LineKernels assemble_lines() {
  LineKernels lines{};
  for_each_index<type_count>([&]<int Type> {
    if constexpr (Type != type_c64 && Type != type_c128) {
      lines.to_f32[Type] = decode_line<Set, float, Type>;
      lines.from_f32[Type] = encode_line<Set, float, Type>;
    }
    if constexpr (Type >= type_s4) lines.to_s16[Type] = decode_line<Set, std::int16_t, Type>;
    if constexpr (Type >= type_s4 && Type <= type_u8) lines.dequantize[Type] = dequantize_lines<Set, Type>;
  });
  for_each_index<op_count>([&]<int Op> { lines.apply[Op] = apply_to_line<Set, float, Op>; });
  lines.axpy[type_f32] = axpy_line<Set, RealAlgebra<Set, float, type_f32>, float>;
  lines.axpy[type_f64] = axpy_line<Set, RealAlgebra<Set, double, type_f64>, double>;
  lines.axpy[type_c64] = axpy_line<Set, ComplexAlgebra<Set, float, type_c64>, float>;
  lines.axpy[type_c128] = axpy_line<Set, ComplexAlgebra<Set, double, type_c128>, double>;
  return lines;
}

template <class Set>
inline constexpr LineKernels lines_of = assemble_lines<Set>();

}  // namespace gemmsmith::detail::cpu
