// A call of any GEMM routine, whatever its type, its width of integers and its language.
#pragma once

#include <cstdint>

#include "blas/reporting.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::blas {

/// The values that CBLAS gives them. Fortran's routines are column-major.
enum Order : int { row_major = 101, column_major = 102 };
enum Operation : int {
  invalid_operation = 0,
  as_is = 111,
  transpose = 112,
  conjugate_transpose = 113,
  conjugate = 114
};

struct Factor {
  int operation;
  const void* data;
  std::int64_t leading;
  std::int64_t batch_stride = 0;
};

struct Gemm {
  enum class Batching : std::uint8_t { none, strided, pointers };

  bool is_cblas;
  int order;
  DType input;
  DType output;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Scalar alpha;
  Factor a;
  Factor b;
  Scalar beta;
  void* c;
  std::int64_t c_leading;
  std::int64_t c_batch_stride = 0;
  Batching batching = Batching::none;
  std::int64_t count = 1;
};

/// Reports the first bad argument, if there is one.
bool is_valid(const Routine& routine, const Gemm& gemm);

/// For a valid call.
void multiply(const Routine& routine, const Gemm& gemm) noexcept;

}  // namespace gemmsmith::blas
