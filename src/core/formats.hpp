// The number formats as host C++ types.
#pragma once

#include <bit>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail {

inline unsigned bits_of_float(float value) { return std::bit_cast<unsigned>(value); }
inline float float_of_bits(unsigned bits) { return std::bit_cast<float>(bits); }
#define FORMAT_FUNCTION inline
#include "core/formats.h"
#undef FORMAT_FUNCTION

template <float (*Decode)(unsigned), unsigned (*Encode)(float)>
struct Narrow16 {
  std::uint16_t code;

  explicit Narrow16(double value) : code(static_cast<std::uint16_t>(Encode(static_cast<float>(value)))) {}
  operator float() const { return Decode(code); }
};
using Half = Narrow16<decode_f16, encode_f16>;
using BFloat16 = Narrow16<decode_bf16, encode_bf16>;

template <class Element>
inline constexpr bool is_complex = false;
template <class Real>
inline constexpr bool is_complex<std::complex<Real>> = true;

/// Calls `visitor` with a std::type_identity of the host type that stores `type`.
template <class Visitor>
decltype(auto) visit_type(DType type, Visitor visitor) {
  switch (type) {
    case DType::f64:
      return visitor(std::type_identity<double>{});
    case DType::f16:
      return visitor(std::type_identity<Half>{});
    case DType::bf16:
      return visitor(std::type_identity<BFloat16>{});
    case DType::c64:
      return visitor(std::type_identity<std::complex<float>>{});
    case DType::c128:
      return visitor(std::type_identity<std::complex<double>>{});
    default:
      break;
  }
  return visitor(std::type_identity<float>{});
}

}  // namespace gemmsmith::detail
