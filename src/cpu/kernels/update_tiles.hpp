// Direct microkernels that add a shallow product to D, as the updates of LAPACK's factorisations do.
#pragma once

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernels/register_tile.hpp"
#include "cpu/kernels/tile_operands.hpp"

namespace gemmsmith::detail::cpu {

/// The tiles that fill most of AVX2's registers.
template <class Algebra, int Rows, int Vectors>
inline constexpr bool has_update_tiles = sizeof(typename Algebra::Lanes) == 32 && Rows > 1 && Vectors > 1 &&
                                         Vectors <= 4 && Rows * Vectors * (Algebra::is_complex ? 2 : 1) >= 9;

/// For a C that starts where D does.
template <class Algebra>
[[gnu::always_inline]] inline bool is_shallow_update(const DirectProblem& problem, double alpha, double beta) {
  const bool has_scalars =
      Algebra::is_complex ? problem.alpha_imaginary == 0 && problem.beta_imaginary == 0 : __builtin_fabs(alpha) == 1;
  return problem.k <= 64 && beta == 1 && has_scalars && problem.c.row == problem.d.row &&
         problem.c.next == problem.d.next && !problem.keeps_order;
}

/// Between two of the usual tiles, the multipliers idle for as long as five steps of k take. These start with plain
/// products, and write each row as soon as it is summed. Real ones do that with adders, which many cores have beside
/// their multipliers.
template <class Algebra, int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_update_tiles(const DirectProblem& problem, const void* a_data,
                                                           const void* b_data, void* d_data, double alpha) {
  using Lanes = typename Algebra::Lanes;
  using Accumulator = typename Algebra::Accumulator;
  const auto* a = static_cast<const std::byte*>(a_data);
  const auto* b = static_cast<const std::byte*>(b_data);
  auto* d = static_cast<std::byte*>(d_data);
  const std::int64_t last = (problem.n - Algebra::lanes) * std::int64_t{sizeof(typename Algebra::Element)};
  const std::int64_t a_row = problem.a.row;
  const std::int64_t a_step = problem.a.column;
  const std::int64_t b_step = problem.b.row;
  const std::int64_t d_row = problem.d.row;
  const auto sweep = [&](auto updated) {
    for (std::int64_t tiles_left = problem.count;;) {
      if (problem.prefetch != 0) prefetch_tile<Algebra, Rows, Vectors>(d + problem.prefetch, d_row);
      RegisterTile<Algebra, Rows, Vectors> tile;
      RowsOfA<Algebra, Rows> rows(a, a_row);
      const std::byte* b_row = b;
      const auto step = [&](auto& taker) {
        rows.add_step(taker, a_step, b_row, last);
        b_row += b_step;
        asm("" : "+r"(b_row));
      };
      typename decltype(tile)::FirstStep first{tile};
      step(first);
      if (problem.k % 2 == 0) step(tile);
      for (std::int64_t pairs = (problem.k - 1) >> 1; pairs != 0; --pairs) {
        step(tile);
        step(tile);
      }
      tile.update(updated, d, d_row, last);
      if (--tiles_left == 0) return;
      a += problem.a.next;
      b += problem.b.next;
      d += problem.d.next;
    }
  };
  if constexpr (Algebra::is_complex) {
    auto signs =
        Algebra::signed_factor(static_cast<typename Algebra::Real>(alpha), problem.conjugates_a, problem.conjugates_b);
    asm("" : "+m"(signs));  // The accumulators leave no registers for them.
    sweep([&](Accumulator sum, const std::byte* old) { return Algebra::scale_and_add_to(signs, sum, old); });
  } else if (alpha == 1) {
    sweep([](Accumulator sum, const std::byte* old) { return load<Lanes>(old) + sum; });
  } else {
    sweep([](Accumulator sum, const std::byte* old) { return load<Lanes>(old) - sum; });
  }
}

}  // namespace gemmsmith::detail::cpu
