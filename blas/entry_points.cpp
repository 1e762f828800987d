// The exported symbols. Fortran passes everything by address, and its hidden lengths of strings are not needed.
#include <complex>
#include <cstdint>

#include "blas/gemm.hpp"
#include "gemmsmith/cpu.hpp"
#include "gemmsmith/matmul.hpp"

namespace gemmsmith::blas {
namespace {

using Complex = std::complex<float>;
using DoubleComplex = std::complex<double>;

/// How CBLAS passes a scalar: a complex one goes by address.
template <class Number>
using Passed = std::conditional_t<std::is_floating_point_v<Number>, Number, const Number*>;

template <class Number>
Scalar value_of(Number number) {
  if constexpr (std::is_pointer_v<Number>) {
    return Scalar(*number);
  } else {
    return number;
  }
}

int operation_of(int operation) { return operation; }

int operation_of(char letter) {
  switch (letter) {
    case 'N':
    case 'n':
      return as_is;
    case 'T':
    case 't':
      return transpose;
    case 'C':
    case 'c':
      return conjugate_transpose;
    default:
      return invalid_operation;
  }
}

void run(const Routine& routine, const Gemm& gemm) {
  if (is_valid(routine, gemm)) multiply(routine, gemm);
}

/// Each group has its own shape and scalars. All are checked before any is computed.
template <class Number, class Integer, class Letter>
[[gnu::noinline]] void run_groups(const Routine& routine, int order, const Letter* a_operations,
                                  const Letter* b_operations, const Integer* m, const Integer* n, const Integer* k,
                                  const Number* alpha, const void* const* a, const Integer* a_leading,
                                  const void* const* b, const Integer* b_leading, const Number* beta, void** c,
                                  const Integer* c_leading, Integer groups, const Integer* sizes) {
  constexpr bool is_cblas = std::is_same_v<Letter, int>;
  constexpr DType type = DTypeOf<Number>::value;
  if (groups < 0) routine.reject(is_cblas ? 15 : 14);
  for (const bool computes : {false, true}) {
    for (std::int64_t group = 0, first = 0; group < groups; first += sizes[group++]) {
      const Gemm gemm{is_cblas,
                      order,
                      type,
                      type,
                      m[group],
                      n[group],
                      k[group],
                      Scalar(alpha[group]),
                      {operation_of(a_operations[group]), static_cast<const void*>(a + first), a_leading[group]},
                      {operation_of(b_operations[group]), static_cast<const void*>(b + first), b_leading[group]},
                      Scalar(beta[group]),
                      static_cast<void*>(c + first),
                      c_leading[group],
                      0,
                      Gemm::Batching::pointers,
                      sizes[group]};
      if (computes) {
        multiply(routine, gemm);
      } else if (!is_valid(routine, gemm)) {
        return;
      }
    }
  }
}

/// With a negative increment, a vector starts at the far end of its array.
template <class Number>
Number* start_of(Number* array, std::int64_t count, std::int64_t increment) {
  return increment < 0 ? array + (1 - count) * increment : array;
}

/// A copy if there is no alpha.
template <class Number>
[[gnu::noinline]] void update(const Routine& routine, std::int64_t count, std::optional<Scalar> alpha, const Number* x,
                              std::int64_t x_increment, Number* y, std::int64_t y_increment) noexcept {
  if (count <= 0) return;
  x = start_of(x, count, x_increment);
  y = start_of(y, count, y_increment);
  try {
    if (alpha) {
      cpu::axpy(DTypeOf<Number>::value, count, *alpha, x, x_increment, y, y_increment);
    } else {
      cpu::copy(DTypeOf<Number>::value, count, x, x_increment, y, y_increment);
    }
  } catch (const std::exception& error) {
    routine.warn(error.what());
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the arguments are types, and the names are
// fixed.
#define ROUTINE(symbol, parameters, ...)                                     \
  extern "C" GEMMSMITH_API __attribute__((flatten)) void symbol parameters { \
    static constinit Routine routine(#symbol);                               \
    routine.count();                                                         \
    __VA_ARGS__;                                                             \
  }

#define GEMM(fortran, cblas, Integer, Number, input)                                                               \
  ROUTINE(fortran,                                                                                                 \
          (const char* a_operation, const char* b_operation, const Integer* m, const Integer* n, const Integer* k, \
           const Number* alpha, const void* a, const Integer* a_leading, const void* b, const Integer* b_leading,  \
           const Number* beta, void* c, const Integer* c_leading),                                                 \
          run(routine, {false,                                                                                     \
                        column_major,                                                                              \
                        input,                                                                                     \
                        DTypeOf<Number>::value,                                                                    \
                        *m,                                                                                        \
                        *n,                                                                                        \
                        *k,                                                                                        \
                        value_of(alpha),                                                                           \
                        {operation_of(*a_operation), a, *a_leading},                                               \
                        {operation_of(*b_operation), b, *b_leading},                                               \
                        value_of(beta),                                                                            \
                        c,                                                                                         \
                        *c_leading}))                                                                              \
  ROUTINE(cblas,                                                                                                   \
          (int order, int a_operation, int b_operation, Integer m, Integer n, Integer k, Passed<Number> alpha,     \
           const void* a, Integer a_leading, const void* b, Integer b_leading, Passed<Number> beta, void* c,       \
           Integer c_leading),                                                                                     \
          run(routine, {true,                                                                                      \
                        order,                                                                                     \
                        input,                                                                                     \
                        DTypeOf<Number>::value,                                                                    \
                        m,                                                                                         \
                        n,                                                                                         \
                        k,                                                                                         \
                        value_of(alpha),                                                                           \
                        {a_operation, a, a_leading},                                                               \
                        {b_operation, b, b_leading},                                                               \
                        value_of(beta),                                                                            \
                        c,                                                                                         \
                        c_leading}))

#define STRIDED_BATCH(fortran, cblas, Integer, Number, type)                                                         \
  ROUTINE(fortran,                                                                                                   \
          (const char* a_operation, const char* b_operation, const Integer* m, const Integer* n, const Integer* k,   \
           const Number* alpha, const void* a, const Integer* a_leading, const Integer* a_stride, const void* b,     \
           const Integer* b_leading, const Integer* b_stride, const Number* beta, void* c, const Integer* c_leading, \
           const Integer* c_stride, const Integer* count),                                                           \
          run(routine, {false,                                                                                       \
                        column_major,                                                                                \
                        type,                                                                                        \
                        type,                                                                                        \
                        *m,                                                                                          \
                        *n,                                                                                          \
                        *k,                                                                                          \
                        value_of(alpha),                                                                             \
                        {operation_of(*a_operation), a, *a_leading, *a_stride},                                      \
                        {operation_of(*b_operation), b, *b_leading, *b_stride},                                      \
                        value_of(beta),                                                                              \
                        c,                                                                                           \
                        *c_leading,                                                                                  \
                        *c_stride,                                                                                   \
                        Gemm::Batching::strided,                                                                     \
                        *count}))                                                                                    \
  ROUTINE(cblas,                                                                                                     \
          (int order, int a_operation, int b_operation, Integer m, Integer n, Integer k, Passed<Number> alpha,       \
           const void* a, Integer a_leading, Integer a_stride, const void* b, Integer b_leading, Integer b_stride,   \
           Passed<Number> beta, void* c, Integer c_leading, Integer c_stride, Integer count),                        \
          run(routine, {true,                                                                                        \
                        order,                                                                                       \
                        type,                                                                                        \
                        type,                                                                                        \
                        m,                                                                                           \
                        n,                                                                                           \
                        k,                                                                                           \
                        value_of(alpha),                                                                             \
                        {a_operation, a, a_leading, a_stride},                                                       \
                        {b_operation, b, b_leading, b_stride},                                                       \
                        value_of(beta),                                                                              \
                        c,                                                                                           \
                        c_leading,                                                                                   \
                        c_stride,                                                                                    \
                        Gemm::Batching::strided,                                                                     \
                        count}))

#define GROUP_PARAMETERS(Letter, Integer, Number)                                                               \
  const Letter *a_operations, const Letter *b_operations, const Integer *m, const Integer *n, const Integer *k, \
      const Number *alpha, const void *const *a, const Integer *a_leading, const void *const *b,                \
      const Integer *b_leading, const Number *beta, void **c, const Integer *c_leading
#define GROUP_ARGUMENTS a_operations, b_operations, m, n, k, alpha, a, a_leading, b, b_leading, beta, c, c_leading

#define GROUPED_BATCH(fortran, cblas, Integer, Number)                                                      \
  ROUTINE(fortran, (GROUP_PARAMETERS(char, Integer, Number), const Integer* groups, const Integer* sizes),  \
          run_groups(routine, column_major, GROUP_ARGUMENTS, *groups, sizes))                               \
  ROUTINE(cblas, (int order, GROUP_PARAMETERS(int, Integer, Number), Integer groups, const Integer* sizes), \
          run_groups(routine, order, GROUP_ARGUMENTS, groups, sizes))

#define AXPY(fortran, cblas, Integer, Number)                                                                          \
  ROUTINE(fortran,                                                                                                     \
          (const Integer* count, const Number* alpha, const Number* x, const Integer* x_increment, Number* y,          \
           const Integer* y_increment),                                                                                \
          update(routine, *count, value_of(alpha), x, *x_increment, y, *y_increment))                                  \
  ROUTINE(cblas,                                                                                                       \
          (Integer count, Passed<Number> alpha, const Number* x, Integer x_increment, Number* y, Integer y_increment), \
          update(routine, count, value_of(alpha), x, x_increment, y, y_increment))

#define COPY(fortran, cblas, Integer, Number)                                                                         \
  ROUTINE(fortran,                                                                                                    \
          (const Integer* count, const Number* x, const Integer* x_increment, Number* y, const Integer* y_increment), \
          update(routine, *count, std::nullopt, x, *x_increment, y, *y_increment))                                    \
  ROUTINE(cblas, (Integer count, const Number* x, Integer x_increment, Number* y, Integer y_increment),               \
          update(routine, count, std::nullopt, x, x_increment, y, y_increment))

// 64-bit integers go by two sets of suffixes: OpenBLAS's, then MKL's. Netlib has the first for Fortran and the second
// for C.
#define IN_ALL_WIDTHS(KIND, name, ...)                           \
  KIND(name##_, cblas_##name, std::int32_t, __VA_ARGS__)         \
  KIND(name##_64_, cblas_##name##64_, std::int64_t, __VA_ARGS__) \
  KIND(name##_64, cblas_##name##_64, std::int64_t, __VA_ARGS__)

#define ALL_ROUTINES(letter, Number)                                                       \
  IN_ALL_WIDTHS(GEMM, letter##gemm, Number, DTypeOf<Number>::value)                        \
  IN_ALL_WIDTHS(STRIDED_BATCH, letter##gemm_batch_strided, Number, DTypeOf<Number>::value) \
  IN_ALL_WIDTHS(GROUPED_BATCH, letter##gemm_batch, Number)                                 \
  IN_ALL_WIDTHS(AXPY, letter##axpy, Number)                                                \
  IN_ALL_WIDTHS(COPY, letter##copy, Number)

ALL_ROUTINES(s, float)
ALL_ROUTINES(d, double)
ALL_ROUTINES(c, Complex)
ALL_ROUTINES(z, DoubleComplex)
IN_ALL_WIDTHS(GEMM, sbgemm, float, DType::bf16)
IN_ALL_WIDTHS(GEMM, gemm_bf16bf16f32, float, DType::bf16)
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace gemmsmith::blas
