// Multiplication by alpha and beta, one element at a time.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::detail::cpu {

template <class Value>
Value scalar_as(Scalar value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    return static_cast<Value>(value.real());
  } else {
    return Value(value);
  }
}

/// Integers wrap. A real factor scales each part of a complex value by itself, so that it turns no infinity into NaN.
/// Other complex products skip the C++ library's search for lost infinities.
template <class Value>
Value scaled(Value factor, Value value) {
  if constexpr (std::is_integral_v<Value>) {
    return static_cast<Value>(static_cast<std::uint64_t>(factor) * static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_floating_point_v<Value>) {
    return factor * value;
  } else {
    if (factor.imag() == 0) return factor.real() * value;
    return {factor.real() * value.real() - factor.imag() * value.imag(),
            factor.real() * value.imag() + factor.imag() * value.real()};
  }
}

}  // namespace gemmsmith::detail::cpu
