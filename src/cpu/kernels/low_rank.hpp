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
  [[gnu::flatten]] static void multiply(const void* given, const void* a, const void* b, const void* c, void* d,
                                        double alpha, double beta) {
    const auto& problem = *static_cast<const DirectProblem*>(given);
    const auto multiply_from = [&]<int Rows>(std::int64_t row) {
      const HeldRows<Rows> rows(problem, static_cast<const std::byte*>(a) + row * problem.a.row,
                                static_cast<Real>(alpha));
      std::byte* const to = static_cast<std::byte*>(d) + row * problem.d.row;
      if (c == nullptr) {
        rows.template sweep<false>(problem, static_cast<const std::byte*>(b), to, to, 0);
      } else {
        rows.template sweep<true>(problem, static_cast<const std::byte*>(b),
                                  static_cast<const std::byte*>(c) + row * problem.c.row, to, static_cast<Real>(beta));
      }
    };
    constexpr int together = Algebra::is_complex && Depth > 2 && Set::bytes < 64 ? 1 : 2;
    std::int64_t row = 0;
    for (; row + together <= problem.m; row += together) multiply_from.template operator()<together>(row);
    if constexpr (together > 1) {
      if (row != problem.m) multiply_from.template operator()<1>(row);
    }
  }

 private:
  using Real = typename Algebra::Real;
  using Lanes = typename Algebra::Lanes;

  template <int Rows>
  class HeldRows {
   public:
    HeldRows(const DirectProblem& problem, const std::byte* a, Real alpha) {
#pragma GCC unroll 8
      for (int index = 0; index < Rows * Depth; ++index) {
        const std::byte* const element = a + index / Depth * problem.a.row + index % Depth * problem.a.column;
        if constexpr (Algebra::is_complex) {
          const auto signs = Algebra::signed_factor(alpha, problem.conjugates_a, problem.conjugates_b);
          factors_[index] = {signs.by_real * load<Real>(element),
                             exchange_neighbours(signs.by_imaginary) * load<Real>(element + sizeof(Real))};
        } else {
          factors_[index] = broadcast<Lanes>(alpha * load<Real>(element));
        }
      }
    }

    /// The vectors between the first and the last are aligned in D. Those two overlap their neighbours, so they are
    /// computed before anything is written, and stored last.
    template <bool ReadsC>
    void sweep(const DirectProblem& problem, const std::byte* b, const std::byte* c, std::byte* d, Real beta) const {
      constexpr std::int64_t size = sizeof(typename Algebra::Element);
      const std::int64_t b_stride = problem.b.row;
      const std::int64_t c_stride = problem.c.row;
      const std::int64_t d_stride = problem.d.row;
      const std::int64_t last = problem.n * size - Set::bytes;
      const auto compute = [&](std::int64_t offset) {
        Column column;
#pragma GCC unroll 2
        for (int row = 0; row < Rows; ++row) {
          const Lanes sum = sum_of_products(row, b + offset, b_stride);
          column.rows[row] =
              ReadsC ? Set::multiply_add(broadcast<Lanes>(beta), load<Lanes>(c + row * c_stride + offset), sum) : sum;
        }
        return column;
      };
      const auto write = [&](std::int64_t offset, const Column& column) {
#pragma GCC unroll 2
        for (int row = 0; row < Rows; ++row) store(d + row * d_stride + offset, column.rows[row]);
      };
      const Column head = compute(0);
      const Column tail = compute(last);
      const auto misalignment =
          static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(d) % Set::bytes / size * size);
#pragma GCC unroll 2
      for (std::int64_t offset = Set::bytes - misalignment; offset < last; offset += Set::bytes) {
        // A complex step is so long that the hardware fetches too few lines of C at once.
        if constexpr (Algebra::is_complex && ReadsC && Rows == 1) __builtin_prefetch(c + offset + 1024, 1);
        write(offset, compute(offset));
      }
      write(0, head);
      write(last, tail);
    }

   private:
    struct Column {
      Lanes rows[Rows];
    };

    [[nodiscard]] Lanes sum_of_products(int row, const std::byte* b, std::int64_t stride) const {
      Lanes sum{};
      Lanes crossed{};
#pragma GCC unroll 4
      for (int step = 0; step < Depth; ++step) {
        const auto right = load<Lanes>(b + step * stride);
        const auto& left = factors_[row * Depth + step];
        if constexpr (Algebra::is_complex) {
          sum = Set::multiply_add(left.by_real, right, sum);
          crossed = step == 0 ? left.by_imaginary * right : Set::multiply_add(left.by_imaginary, right, crossed);
        } else {
          sum = Set::multiply_add(left, right, sum);
        }
      }
      return Algebra::is_complex ? sum + exchange_neighbours(crossed) : sum;
    }

    typename Algebra::Left factors_[Rows * Depth];
  };
};

}  // namespace gemmsmith::detail::cpu
