// Makes and reshapes the problems that direct kernels take.
#pragma once

#include <utility>

#include "cpu/direct/direct_kernels.hpp"
#include "gemmsmith/layout.hpp"

namespace gemmsmith::detail::cpu {

/// Null for a type that has none.
inline const DirectKernels* direct_kernels_for(const DirectKernelSet& set, DType type) {
  return type == DType::f32    ? &set.f32
         : type == DType::f64  ? &set.f64
         : type == DType::c64  ? &set.c64
         : type == DType::c128 ? &set.c128
                               : nullptr;
}

/// The rest of a DirectFunction's arguments.
struct DirectOperands {
  const std::byte* a;
  const std::byte* b;
  const std::byte* c;
  std::byte* d;
  double alpha;
  double beta;

  /// Those of the part of the problem that starts at a row and a column of D, and at a step of k.
  [[nodiscard]] DirectOperands at(const DirectProblem& problem, std::int64_t row, std::int64_t column,
                                  std::int64_t step = 0) const {
    return {a + row * problem.a.row + step * problem.a.column,
            b + step * problem.b.row + column * problem.b.column,
            c == nullptr ? c : c + row * problem.c.row + column * problem.c.column,
            d + row * problem.d.row + column * problem.d.column,
            alpha,
            beta};
  }

  [[nodiscard]] DirectOperands of_matrix(const DirectProblem& problem, std::int64_t index) const {
    return {a + index * problem.a.next,
            b + index * problem.b.next,
            c == nullptr ? c : c + index * problem.c.next,
            d + index * problem.d.next,
            alpha,
            beta};
  }

  [[nodiscard]] DirectOperands swapped() const { return {b, a, c, d, alpha, beta}; }
};

inline void call(DirectFunction function, const DirectProblem& problem, const DirectOperands& operands) {
  function(&problem, operands.a, operands.b, operands.c, operands.d, operands.alpha, operands.beta);
}

/// A copy by members, or of D' = B' * A'. A plain copy reads two at once, and waits if they have just been stored one
/// by one.
[[gnu::always_inline]] inline DirectProblem copy_of(const DirectProblem& problem, bool is_swapped = false) {
  const auto strides_of = [is_swapped](const ByteStrides& own, const ByteStrides& other) {
    return ByteStrides{is_swapped ? other.column : own.row, is_swapped ? other.row : own.column,
                       is_swapped ? other.next : own.next};
  };
  DirectProblem copy;
  copy.kernels = problem.kernels;
  copy.m = is_swapped ? problem.n : problem.m;
  copy.n = is_swapped ? problem.m : problem.n;
  copy.k = problem.k;
  copy.count = problem.count;
  copy.a = strides_of(problem.a, problem.b);
  copy.b = strides_of(problem.b, problem.a);
  copy.c = strides_of(problem.c, problem.c);
  copy.d = strides_of(problem.d, problem.d);
  copy.alpha_imaginary = problem.alpha_imaginary;
  copy.beta_imaginary = problem.beta_imaginary;
  copy.conjugates_a = is_swapped ? problem.conjugates_b : problem.conjugates_a;
  copy.conjugates_b = is_swapped ? problem.conjugates_a : problem.conjugates_b;
  copy.keeps_order = problem.keeps_order;
  copy.fetch = problem.fetch;
  copy.prefetch = 0;
  return copy;
}

/// Kernels run along D's rows, so a product is swapped if that makes them contiguous, or long.
inline bool is_better_swapped(std::int64_t m, std::int64_t n, const Layout& d) {
  const bool has_rows = n == 1 || d.column_stride == 1;
  const bool has_columns = m == 1 || d.row_stride == 1;
  return has_columns && (!has_rows || (m > n && m > 8));
}

/// One matrix, with real scalars. If it is swapped, the caller must swap the addresses of A and B.
[[gnu::always_inline]] inline DirectProblem direct_problem(const DirectKernels& kernels, std::int64_t m, std::int64_t n,
                                                           std::int64_t k, const Layout& a, const Layout& b,
                                                           const Layout& c, const Layout& d, bool is_swapped) {
  const auto strides_of = [&](const Layout& own, const Layout& other) {
    return ByteStrides{(is_swapped ? other.column_stride : own.row_stride) * kernels.element_bytes,
                       (is_swapped ? other.row_stride : own.column_stride) * kernels.element_bytes, 0};
  };
  DirectProblem problem;  // Member by member, since g++ would first clear a whole aggregate.
  problem.kernels = &kernels;
  problem.m = is_swapped ? n : m;
  problem.n = is_swapped ? m : n;
  problem.k = k;
  problem.count = 1;
  problem.a = strides_of(a, b);
  problem.b = strides_of(b, a);
  problem.c = strides_of(c, c);
  problem.d = strides_of(d, d);
  problem.alpha_imaginary = problem.beta_imaginary = 0;
  problem.conjugates_a = is_swapped ? b.conjugate : a.conjugate;
  problem.conjugates_b = is_swapped ? a.conjugate : b.conjugate;
  problem.keeps_order = false;
  problem.fetch = InputFetch::none;
  problem.prefetch = 0;
  return problem;
}

/// Makes a later block of k add to what the earlier ones left in D.
inline void add_to_d(DirectProblem& problem, DirectOperands& operands) {
  problem.c = problem.d;
  problem.beta_imaginary = 0;
  operands.c = operands.d;
  operands.beta = 1;
}

inline std::int64_t lanes_of(const DirectKernels& kernels) { return std::int64_t{1} << kernels.lane_bits; }

inline std::int64_t vectors_for(const DirectKernels& kernels, std::int64_t elements) {
  return (elements + lanes_of(kernels) - 1) >> kernels.lane_bits;
}

/// `extent` in the fewest parts of at most `limit`, as evenly as can be.
struct EvenCut {
  std::int64_t parts = 1;
  std::int64_t size;
  std::int64_t full_parts = 1;  ///< The others are smaller by one.

  EvenCut(std::int64_t extent, std::int64_t limit) : size(extent) {
    if (extent <= limit) return;
    parts = (extent + limit - 1) / limit;
    size = (extent + parts - 1) / parts;
    full_parts = extent - parts * (size - 1);
  }
};

}  // namespace gemmsmith::detail::cpu
