// Direct microkernels for a k so short that a tile would spend most of its time on starting and ending.
#pragma once

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernels/algebras.hpp"

namespace gemmsmith::detail::cpu {

/// Keeps a row or two of A in registers, and sweeps along whole rows of B, C and D.
template <class Set, class Algebra, int Depth>
class LowRankUpdate {
 public:
  /// As a DirectFunction, for one matrix with rows of at least a vector. alpha is 1 or -1, and beta is real.
  static void multiply(const void* given, const void* a, const void* b, const void* c, void* d, double alpha,
                       double beta) {
    (c == nullptr ? multiply_rows<false>
                  : multiply_rows<true>)(*static_cast<const DirectProblem*>(given), static_cast<const std::byte*>(a),
                                         static_cast<const std::byte*>(b),
                                         static_cast<const std::byte*>(c == nullptr ? d : c),
                                         static_cast<std::byte*>(d), static_cast<Real>(alpha), static_cast<Real>(beta));
  }

 private:
  using Real = typename Algebra::Real;
  using Lanes = typename Algebra::Lanes;
  using Factor = typename Algebra::Left;
  using RowsOfB = const std::byte* [Depth];
  static constexpr std::int64_t size = sizeof(typename Algebra::Element);

  template <bool ReadsC>
  [[gnu::flatten]] static void multiply_rows(const DirectProblem& problem, const std::byte* a, const std::byte* b,
                                             const std::byte* c, std::byte* d, Real alpha, Real beta) {
    constexpr int together = Algebra::is_complex && Depth > 2 && Set::bytes < 64 ? 1 : 2;
    RowsOfB rows_of_b;
#pragma GCC unroll 8
    for (int step = 0; step < Depth; ++step) {
      rows_of_b[step] = b + step * problem.b.row;
      asm("" : "+r"(rows_of_b[step]));  // Or g++ adds up the strides again for each vector.
    }
    const Factor signs = signs_of(problem, alpha);
    const std::int64_t c_stride = ReadsC ? problem.c.row : 0;
    std::int64_t rows_left = problem.m;
    for (; rows_left >= together; rows_left -= together) {
      HeldRows<together, ReadsC>(problem, a, signs).sweep(problem, rows_of_b, c, d, beta);
      if (rows_left == together) return;
      a += together * problem.a.row;
      c += together * c_stride;
      d += together * problem.d.row;
    }
    if constexpr (together > 1) HeldRows<1, ReadsC>(problem, a, signs).sweep(problem, rows_of_b, c, d, beta);
  }

  /// What the parts of A are multiplied by.
  static Factor signs_of([[maybe_unused]] const DirectProblem& problem, Real alpha) {
    if constexpr (Algebra::is_complex) {
      const Factor signs = Algebra::signed_factor(alpha, problem.conjugates_a, problem.conjugates_b);
      return {signs.by_real, exchange_neighbours(signs.by_imaginary)};
    } else {
      return broadcast<Lanes>(alpha);
    }
  }

  template <int Rows, bool ReadsC>
  class HeldRows {
   public:
    HeldRows(const DirectProblem& problem, const std::byte* a, const Factor& signs) {
#pragma GCC unroll 16
      for (int index = 0; index < Rows * Depth; ++index) {
        const std::byte* const element = a + index / Depth * problem.a.row + index % Depth * problem.a.column;
        if constexpr (Algebra::is_complex) {
          factors_[index] = {signs.by_real * load<Real>(element),
                             signs.by_imaginary * load<Real>(element + sizeof(Real))};
        } else {
          factors_[index] = signs * load<Real>(element);
        }
      }
    }

    /// The vectors between the first and the last are aligned in D. Those two overlap their neighbours, so they are
    /// computed before anything is written, and stored last.
    void sweep(const DirectProblem& problem, const RowsOfB& b, const std::byte* c, std::byte* d, Real beta) const {
      const std::byte* rows_of_c[Rows];
      std::byte* rows_of_d[Rows];
#pragma GCC unroll 2
      for (int row = 0; row < Rows; ++row) {
        rows_of_c[row] = ReadsC ? c + row * problem.c.row : c;
        rows_of_d[row] = d + row * problem.d.row;
        asm("" : "+r"(rows_of_c[row]), "+r"(rows_of_d[row]));
      }
      const auto compute = [&](std::int64_t offset) {
        Column column = sums_of_products(b, offset);
#pragma GCC unroll 2
        for (int row = 0; row < (ReadsC ? Rows : 0); ++row) {
          column.rows[row] =
              Set::multiply_add_loaded(broadcast<Lanes>(beta), rows_of_c[row] + offset, column.rows[row]);
        }
        return column;
      };
      const auto write = [&](std::int64_t offset, const Column& column) {
#pragma GCC unroll 2
        for (int row = 0; row < Rows; ++row) store(rows_of_d[row] + offset, column.rows[row]);
      };
      [[maybe_unused]] const std::byte* const next_row = c + problem.c.row;
      const std::int64_t last = problem.n * size - Set::bytes;
      Column ends[] = {compute(0), compute(last)};
      asm("" : "+m"(ends));  // In registers they would displace A.
      const auto misalignment =
          static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(d) % Set::bytes / size * size);
#pragma GCC unroll 2
      for (std::int64_t offset = Set::bytes - misalignment; offset < last; offset += Set::bytes) {
        // A complex step is so long that the hardware fetches too few lines of C at once.
        if constexpr (Algebra::is_complex && ReadsC && Rows == 1 && Depth > 2) __builtin_prefetch(next_row + offset, 1);
        write(offset, compute(offset));
      }
      write(0, ends[0]);
      write(last, ends[1]);
    }

   private:
    struct Column {
      Lanes rows[Rows];
    };

    /// With no C to add, a sum starts from 0, so that it is never -0.
    [[nodiscard]] Column sums_of_products(const RowsOfB& b, std::int64_t offset) const {
      Column sums{};
      Column crossed{};
#pragma GCC unroll 16
      for (int index = 0; index < Depth * Rows; ++index) {
        const int step = index / Rows;
        const int row = index % Rows;
        const auto right = load<Lanes>(b[step] + offset);
        const Factor& left = factors_[row * Depth + step];
        Lanes& sum = sums.rows[row];
        const bool is_first = step == 0 && ReadsC;
        if constexpr (Algebra::is_complex) {
          Lanes& other = crossed.rows[row];
          sum = is_first ? left.by_real * right : Set::multiply_add(left.by_real, right, sum);
          other = step == 0 ? left.by_imaginary * right : Set::multiply_add(left.by_imaginary, right, other);
          if (step == Depth - 1) sum += exchange_neighbours(other);
        } else {
          sum = is_first    ? left * right
                : Rows == 1 ? Set::multiply_add_loaded(left, b[step] + offset, sum)
                            : Set::multiply_add(left, right, sum);
        }
      }
      return sums;
    }

    Factor factors_[Rows * Depth];
  };
};

}  // namespace gemmsmith::detail::cpu
