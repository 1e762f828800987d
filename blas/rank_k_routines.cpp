// The routines that write one triangle of C: ?gemmt, ?syrk, ?herk, ?syr2k and ?her2k.
#include <cstring>

#include "blas/exported.hpp"
#include "blas/multiply.hpp"

namespace gemmsmith::blas {
namespace {

/// CBLAS's numbers, or Fortran's letters. None if it is neither.
Triangle triangle_of(int uplo) {
  return uplo == 121 ? Triangle::upper : uplo == 122 ? Triangle::lower : Triangle::none;
}
Triangle triangle_of(char uplo) {
  return uplo == 'U' || uplo == 'u' ? Triangle::upper : uplo == 'L' || uplo == 'l' ? Triangle::lower : Triangle::none;
}

/// Where the arguments that differ between these routines stand in their CBLAS forms.
struct Positions {
  int n;
  int a_leading;
  int b_leading;
  int c_leading;
};

/// Reports the first bad argument, if there is one.
bool is_valid_triangle(const Routine& routine, const GemmCall& call, const Positions& positions) {
  const auto reject = [&](int position) {
    routine.reject(position);
    return false;
  };
  if (call.order != row_major && call.order != column_major) return reject(1);
  if (call.triangle == Triangle::none) return reject(2);
  if (!is_known(call.a.operation)) return reject(3);
  if (!is_known(call.b.operation)) return reject(4);
  if (call.n < 0) return reject(positions.n);
  if (call.k < 0) return reject(positions.n + 1);
  if (call.is_too_short(call.a, call.n, call.k)) return reject(positions.a_leading);
  if (call.is_too_short(call.b, call.k, call.n)) return reject(positions.b_leading);
  return !call.is_too_short(call.result(), call.n, call.n) || reject(positions.c_leading);
}

// These two take each argument by value, as CBLAS passes it, or by address, as Fortran does.
Operand operand_of(auto operation, const void* data, auto leading) {
  return {operation_of(value_of(operation)), data, value_of(leading)};
}

template <class Number>
GemmCall triangle_call(int order, auto uplo, auto n, auto k, auto alpha, const Operand& a, const Operand& b, auto beta,
                       void* c, auto c_leading) {
  return {.order = order,
          .input = DTypeOf<Number>::value,
          .output = DTypeOf<Number>::value,
          .m = value_of(n),
          .n = value_of(n),
          .k = value_of(k),
          .alpha = Scalar(value_of(alpha)),
          .a = a,
          .b = b,
          .beta = Scalar(value_of(beta)),
          .c = c,
          .c_leading = value_of(c_leading),
          .triangle = triangle_of(value_of(uplo))};
}

[[gnu::noinline]] void gemmt(const Routine& routine, const GemmCall& call) {
  if (is_valid_triangle(routine, call, {5, 9, 11, 14})) multiply(routine, call);
}

enum class Symmetry : std::uint8_t { symmetric, hermitian };

/// C = alpha * A * B' + beta * C, and with two terms also its transpose, or conjugate transpose. With one, B is A.
[[gnu::noinline]] void update_rank_k(const Routine& routine, Symmetry symmetry, int terms, GemmCall call) {
  const int flipped = symmetry == Symmetry::hermitian ? conjugate_transpose : transpose;
  int& operation = call.a.operation;
  if (!is_complex(call.input) && is_known(operation)) operation = transposes(operation) ? transpose : as_is;
  if (operation != as_is && operation != flipped) operation = invalid_operation;
  call.b.operation = operation == as_is ? flipped : as_is;
  if (!is_valid_triangle(routine, call, {4, 8, terms == 1 ? 8 : 10, terms == 1 ? 11 : 13})) return;
  if ((call.k == 0 || call.alpha == 0.0) && call.beta == 1.0) return;
  for (int term = 0; term < terms; ++term) {
    multiply(routine, call);
    std::swap(call.a.data, call.b.data);
    std::swap(call.a.leading, call.b.leading);
    if (symmetry == Symmetry::hermitian) call.alpha = std::conj(call.alpha);
    call.beta = 1.0;
  }
  if (symmetry != Symmetry::hermitian || call.c == nullptr) return;
  const std::int64_t bytes = element_bytes(call.output);
  for (std::int64_t index = 0; index < call.n; ++index) {
    std::memset(static_cast<std::byte*>(call.c) + index * (call.c_leading + 1) * bytes + bytes / 2, 0,
                static_cast<std::size_t>(bytes / 2));
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the arguments are types, and the names are
// fixed.
#define CALL(order, Number, a_operation, b_operation, b, b_leading)                      \
  triangle_call<Number>(order, uplo, n, k, alpha, operand_of(a_operation, a, a_leading), \
                        operand_of(b_operation, b, b_leading), beta, c, c_leading)

#define GEMMT(fortran, cblas, Integer, Number)                                                                     \
  ROUTINE(fortran,                                                                                                 \
          (const char* uplo, const char* a_operation, const char* b_operation, const Integer* n, const Integer* k, \
           const Number* alpha, const void* a, const Integer* a_leading, const void* b, const Integer* b_leading,  \
           const Number* beta, void* c, const Integer* c_leading),                                                 \
          gemmt(routine, CALL(column_major, Number, a_operation, b_operation, b, b_leading)))                      \
  ROUTINE(cblas,                                                                                                   \
          (int order, int uplo, int a_operation, int b_operation, Integer n, Integer k, Passed<Number> alpha,      \
           const void* a, Integer a_leading, const void* b, Integer b_leading, Passed<Number> beta, void* c,       \
           Integer c_leading),                                                                                     \
          gemmt(routine, CALL(order, Number, a_operation, b_operation, b, b_leading)))

#define RANK_K(fortran, cblas, Integer, Number, Real, symmetry)                                                \
  ROUTINE(fortran,                                                                                             \
          (const char* uplo, const char* operation, const Integer* n, const Integer* k, const Real* alpha,     \
           const void* a, const Integer* a_leading, const Real* beta, void* c, const Integer* c_leading),      \
          update_rank_k(routine, symmetry, 1, CALL(column_major, Number, operation, operation, a, a_leading))) \
  ROUTINE(cblas,                                                                                               \
          (int order, int uplo, int operation, Integer n, Integer k, Passed<Real> alpha, const void* a,        \
           Integer a_leading, Passed<Real> beta, void* c, Integer c_leading),                                  \
          update_rank_k(routine, symmetry, 1, CALL(order, Number, operation, operation, a, a_leading)))

#define RANK_2K(fortran, cblas, Integer, Number, Real, symmetry)                                                \
  ROUTINE(fortran,                                                                                              \
          (const char* uplo, const char* operation, const Integer* n, const Integer* k, const Number* alpha,    \
           const void* a, const Integer* a_leading, const void* b, const Integer* b_leading, const Real* beta,  \
           void* c, const Integer* c_leading),                                                                  \
          update_rank_k(routine, symmetry, 2, CALL(column_major, Number, operation, operation, b, b_leading)))  \
  ROUTINE(cblas,                                                                                                \
          (int order, int uplo, int operation, Integer n, Integer k, Passed<Number> alpha, const void* a,       \
           Integer a_leading, const void* b, Integer b_leading, Passed<Real> beta, void* c, Integer c_leading), \
          update_rank_k(routine, symmetry, 2, CALL(order, Number, operation, operation, b, b_leading)))

#define SYRK(fortran, cblas, Integer, Number) RANK_K(fortran, cblas, Integer, Number, Number, Symmetry::symmetric)
#define SYR2K(fortran, cblas, Integer, Number) RANK_2K(fortran, cblas, Integer, Number, Number, Symmetry::symmetric)

IN_ALL_TYPES(GEMMT, gemmt)
IN_ALL_TYPES(GEMMT, gemmtr)
IN_ALL_TYPES(SYRK, syrk)
IN_ALL_TYPES(SYR2K, syr2k)
IN_ALL_WIDTHS(RANK_K, cherk, Complex, float, Symmetry::hermitian)
IN_ALL_WIDTHS(RANK_K, zherk, DoubleComplex, double, Symmetry::hermitian)
IN_ALL_WIDTHS(RANK_2K, cher2k, Complex, float, Symmetry::hermitian)
IN_ALL_WIDTHS(RANK_2K, zher2k, DoubleComplex, double, Symmetry::hermitian)
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace gemmsmith::blas
