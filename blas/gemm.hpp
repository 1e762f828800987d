// A call of any GEMM routine, whatever its type, its width of integers and its language.
//
// The way of a small product is inline, so that each routine gets a copy in which its types are constants.
#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>

#include "blas/reporting.hpp"
#include "gemmsmith/cpu.hpp"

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

/// Below this many multiply-adds, finding a plan takes longer than it can save.
inline constexpr std::int64_t max_unplanned_work = 300'000;

inline bool has_contiguous_rows(const Gemm& gemm, int operation) {
  return (gemm.order == row_major) == (operation == as_is || operation == conjugate);
}

inline Layout layout_of(const Gemm& gemm, DType type, const Factor& factor) {
  const bool by_rows = has_contiguous_rows(gemm, factor.operation);
  return {.type = type,
          .row_stride = by_rows ? factor.leading : 1,
          .column_stride = by_rows ? 1 : factor.leading,
          .conjugate = factor.operation >= conjugate_transpose && type >= DType::c64};
}

inline Factor result_of(const Gemm& gemm) { return {as_is, gemm.c, gemm.c_leading, gemm.c_batch_stride}; }

inline void multiply_unplanned(const Gemm& gemm, const void* a, const void* b, void* c) {
  cpu::batch_reduce({gemm.m, gemm.n, gemm.k, layout_of(gemm, gemm.input, gemm.a), layout_of(gemm, gemm.input, gemm.b),
                     layout_of(gemm, gemm.output, result_of(gemm)), gemm.alpha, gemm.beta},
                    {&a, 1}, {&b, 1}, c);
}

void multiply_planned(const Gemm& gemm);

/// Reports the first bad argument, if there is one.
inline bool is_valid(const Routine& routine, const Gemm& gemm) {
  // Positions are those of CBLAS, where a strided batch has a stride after each leading dimension.
  const int extra = gemm.batching == Gemm::Batching::strided ? 1 : 0;
  const auto reject = [&](int position, int swapped_position) {
    routine.reject(position - (gemm.is_cblas ? 0 : 1), gemm.order == row_major && extra == 0 ? swapped_position : 0);
    return false;
  };
  const auto is_known = [](int operation) { return operation >= as_is && operation <= conjugate; };
  const auto is_short = [&](const Factor& factor, std::int64_t rows, std::int64_t columns) {
    return factor.leading < std::max<std::int64_t>(has_contiguous_rows(gemm, factor.operation) ? columns : rows, 1);
  };
  if (gemm.order != row_major && gemm.order != column_major) return reject(1, 1);
  if (!is_known(gemm.a.operation)) return reject(2, 2);
  if (!is_known(gemm.b.operation)) return reject(3, 3);
  if (gemm.m < 0) return reject(4, 5);
  if (gemm.n < 0) return reject(5, 4);
  if (gemm.k < 0) return reject(6, 6);
  if (is_short(gemm.a, gemm.m, gemm.k)) return reject(9, 11);
  if (is_short(gemm.b, gemm.k, gemm.n)) return reject(11 + extra, 9);
  if (is_short(result_of(gemm), gemm.m, gemm.n)) return reject(14 + 2 * extra, 14);
  return gemm.count >= 0 || reject(16 + 2 * extra, 16);
}

/// For a valid call.
inline void multiply(const Routine& routine, const Gemm& gemm) noexcept {
  if ((gemm.k == 0 || gemm.alpha == 0.0) && gemm.beta == 1.0) return;
  try {
    const bool is_small = (gemm.m | gemm.n | gemm.k) < (1 << 20) && gemm.m * gemm.n * gemm.k <= max_unplanned_work;
    if (gemm.batching == Gemm::Batching::none && is_small) {
      multiply_unplanned(gemm, gemm.a.data, gemm.b.data, gemm.c);
    } else {
      multiply_planned(Gemm(gemm));  // A copy, so that only this branch needs the call in memory.
    }
  } catch (const std::exception& error) {
    routine.warn(error.what());
  }
}

}  // namespace gemmsmith::blas
