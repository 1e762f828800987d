// How a routine is exported. Fortran passes everything by address, and its hidden lengths of strings are not needed.
#pragma once

#include <complex>
#include <cstdint>

#include "blas/reporting.hpp"
#include "gemmsmith/matmul.hpp"

namespace gemmsmith::blas {

using Complex = std::complex<float>;
using DoubleComplex = std::complex<double>;

/// How CBLAS passes a scalar: a complex one goes by address.
template <class Number>
using Passed = std::conditional_t<std::is_floating_point_v<Number>, Number, const Number*>;

template <class Number>
auto value_of(Number number) {
  if constexpr (std::is_pointer_v<Number>) {
    return *number;
  } else {
    return number;
  }
}

}  // namespace gemmsmith::blas

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists of parameters.
#define UNCOUNTED_ROUTINE(symbol, parameters, ...)                           \
  extern "C" GEMMSMITH_API __attribute__((flatten)) void symbol parameters { \
    static constinit Routine routine(#symbol);                               \
    __VA_ARGS__;                                                             \
  }

#define ROUTINE(symbol, parameters, ...) UNCOUNTED_ROUTINE(symbol, parameters, routine.count(); __VA_ARGS__)

// 64-bit integers go by two sets of suffixes: OpenBLAS's, then MKL's. Netlib has the first for Fortran and the second
// for C.
#define IN_ALL_WIDTHS(KIND, name, ...)                           \
  KIND(name##_, cblas_##name, std::int32_t, __VA_ARGS__)         \
  KIND(name##_64_, cblas_##name##64_, std::int64_t, __VA_ARGS__) \
  KIND(name##_64, cblas_##name##_64, std::int64_t, __VA_ARGS__)

#define IN_ALL_TYPES(KIND, name)        \
  IN_ALL_WIDTHS(KIND, s##name, float)   \
  IN_ALL_WIDTHS(KIND, d##name, double)  \
  IN_ALL_WIDTHS(KIND, c##name, Complex) \
  IN_ALL_WIDTHS(KIND, z##name, DoubleComplex)
// NOLINTEND(bugprone-macro-parentheses)
