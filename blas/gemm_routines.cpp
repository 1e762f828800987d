// ?gemm and its batched forms.
#include "blas/exported.hpp"
#include "blas/multiply.hpp"

namespace gemmsmith::blas {
namespace {

/// Reports the first bad argument, if there is one.
bool is_valid_gemm(const Routine& routine, const GemmCall& call) {
  // A strided batch has a stride after each leading dimension.
  const int extra = call.batching == GemmCall::Batching::strided ? 1 : 0;
  const auto reject = [&](int position, int swapped_position) {
    routine.reject(position, call.order == row_major && extra == 0 ? swapped_position : 0);
    return false;
  };
  if (call.order != row_major && call.order != column_major) return reject(1, 1);
  if (!is_known(call.a.operation)) return reject(2, 2);
  if (!is_known(call.b.operation)) return reject(3, 3);
  if (call.m < 0) return reject(4, 5);
  if (call.n < 0) return reject(5, 4);
  if (call.k < 0) return reject(6, 6);
  if (call.is_too_short(call.a, call.m, call.k)) return reject(9, 11);
  if (call.is_too_short(call.b, call.k, call.n)) return reject(11 + extra, 9);
  if (call.is_too_short(call.result(), call.m, call.n)) return reject(14 + 2 * extra, 14);
  return call.count >= 0 || reject(16 + 2 * extra, 16);
}

/// One function for all the symbols of a type, with that type a constant in it.
template <DType Input, DType Output>
[[gnu::noinline, gnu::flatten]] void gemm(const Routine& routine, int order, int a_operation, int b_operation,
                                          std::int64_t m, std::int64_t n, std::int64_t k, Scalar alpha, const void* a,
                                          std::int64_t a_leading, const void* b, std::int64_t b_leading, Scalar beta,
                                          void* c, std::int64_t c_leading) {
  const GemmCall call{order, Input, Output,   m, n, k, alpha, {a_operation, a, a_leading}, {b_operation, b, b_leading},
                      beta,  c,     c_leading};
  if (is_valid_gemm(routine, call)) multiply(routine, call);
}

[[gnu::noinline]] void run_batch(const Routine& routine, const GemmCall& call) {
  if (is_valid_gemm(routine, call)) multiply(routine, call);
}

/// Each group has its own shape and scalars. All are checked before any is computed.
template <class Number, class Integer, class Letter>
[[gnu::noinline]] void gemm_batch(const Routine& routine, int order, const Letter* a_operations,
                                  const Letter* b_operations, const Integer* m, const Integer* n, const Integer* k,
                                  const Number* alpha, const void* const* a, const Integer* a_leading,
                                  const void* const* b, const Integer* b_leading, const Number* beta, void** c,
                                  const Integer* c_leading, Integer groups, const Integer* sizes) {
  constexpr DType type = DTypeOf<Number>::value;
  if (groups < 0) routine.reject(15);
  for (const bool computes : {false, true}) {
    for (std::int64_t group = 0, first = 0; group < groups; first += sizes[group++]) {
      const GemmCall call{order,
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
                          GemmCall::Batching::pointers,
                          sizes[group]};
      if (computes) {
        run_batch(routine, call);
      } else if (!is_valid_gemm(routine, call)) {
        return;
      }
    }
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the arguments are types, and the names are
// fixed.
#define MIXED_GEMM(fortran, cblas, Integer, Number, input)                                                            \
  ROUTINE(fortran,                                                                                                    \
          (const char* a_operation, const char* b_operation, const Integer* m, const Integer* n, const Integer* k,    \
           const Number* alpha, const void* a, const Integer* a_leading, const void* b, const Integer* b_leading,     \
           const Number* beta, void* c, const Integer* c_leading),                                                    \
          gemm<input, DTypeOf<Number>::value>(routine, column_major, operation_of(*a_operation),                      \
                                              operation_of(*b_operation), *m, *n, *k, Scalar(value_of(alpha)), a,     \
                                              *a_leading, b, *b_leading, Scalar(value_of(beta)), c, *c_leading))      \
  ROUTINE(                                                                                                            \
      cblas,                                                                                                          \
      (int order, int a_operation, int b_operation, Integer m, Integer n, Integer k, Passed<Number> alpha,            \
       const void* a, Integer a_leading, const void* b, Integer b_leading, Passed<Number> beta, void* c,              \
       Integer c_leading),                                                                                            \
      gemm<input, DTypeOf<Number>::value>(routine, order, a_operation, b_operation, m, n, k, Scalar(value_of(alpha)), \
                                          a, a_leading, b, b_leading, Scalar(value_of(beta)), c, c_leading))
#define GEMM(fortran, cblas, Integer, Number) MIXED_GEMM(fortran, cblas, Integer, Number, DTypeOf<Number>::value)

#define STRIDED_BATCH(fortran, cblas, Integer, Number)                                                               \
  ROUTINE(fortran,                                                                                                   \
          (const char* a_operation, const char* b_operation, const Integer* m, const Integer* n, const Integer* k,   \
           const Number* alpha, const void* a, const Integer* a_leading, const Integer* a_stride, const void* b,     \
           const Integer* b_leading, const Integer* b_stride, const Number* beta, void* c, const Integer* c_leading, \
           const Integer* c_stride, const Integer* count),                                                           \
          run_batch(routine, {column_major,                                                                          \
                              DTypeOf<Number>::value,                                                                \
                              DTypeOf<Number>::value,                                                                \
                              *m,                                                                                    \
                              *n,                                                                                    \
                              *k,                                                                                    \
                              Scalar(value_of(alpha)),                                                               \
                              {operation_of(*a_operation), a, *a_leading, *a_stride},                                \
                              {operation_of(*b_operation), b, *b_leading, *b_stride},                                \
                              Scalar(value_of(beta)),                                                                \
                              c,                                                                                     \
                              *c_leading,                                                                            \
                              *c_stride,                                                                             \
                              GemmCall::Batching::strided,                                                           \
                              *count}))                                                                              \
  ROUTINE(cblas,                                                                                                     \
          (int order, int a_operation, int b_operation, Integer m, Integer n, Integer k, Passed<Number> alpha,       \
           const void* a, Integer a_leading, Integer a_stride, const void* b, Integer b_leading, Integer b_stride,   \
           Passed<Number> beta, void* c, Integer c_leading, Integer c_stride, Integer count),                        \
          run_batch(routine, {order,                                                                                 \
                              DTypeOf<Number>::value,                                                                \
                              DTypeOf<Number>::value,                                                                \
                              m,                                                                                     \
                              n,                                                                                     \
                              k,                                                                                     \
                              Scalar(value_of(alpha)),                                                               \
                              {a_operation, a, a_leading, a_stride},                                                 \
                              {b_operation, b, b_leading, b_stride},                                                 \
                              Scalar(value_of(beta)),                                                                \
                              c,                                                                                     \
                              c_leading,                                                                             \
                              c_stride,                                                                              \
                              GemmCall::Batching::strided,                                                           \
                              count}))

#define GROUP_PARAMETERS(Letter, Integer, Number)                                                               \
  const Letter *a_operations, const Letter *b_operations, const Integer *m, const Integer *n, const Integer *k, \
      const Number *alpha, const void *const *a, const Integer *a_leading, const void *const *b,                \
      const Integer *b_leading, const Number *beta, void **c, const Integer *c_leading
#define GROUP_ARGUMENTS a_operations, b_operations, m, n, k, alpha, a, a_leading, b, b_leading, beta, c, c_leading

#define GROUPED_BATCH(fortran, cblas, Integer, Number)                                                      \
  ROUTINE(fortran, (GROUP_PARAMETERS(char, Integer, Number), const Integer* groups, const Integer* sizes),  \
          gemm_batch(routine, column_major, GROUP_ARGUMENTS, *groups, sizes))                               \
  ROUTINE(cblas, (int order, GROUP_PARAMETERS(int, Integer, Number), Integer groups, const Integer* sizes), \
          gemm_batch(routine, order, GROUP_ARGUMENTS, groups, sizes))

IN_ALL_TYPES(GEMM, gemm)
IN_ALL_TYPES(STRIDED_BATCH, gemm_batch_strided)
IN_ALL_TYPES(GROUPED_BATCH, gemm_batch)
IN_ALL_WIDTHS(MIXED_GEMM, sbgemm, float, DType::bf16)
IN_ALL_WIDTHS(MIXED_GEMM, gemm_bf16bf16f32, float, DType::bf16)
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace gemmsmith::blas
