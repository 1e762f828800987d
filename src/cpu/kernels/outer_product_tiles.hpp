// Direct microkernels that are vectorised along the rows of B and D.
#pragma once

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernels/register_tile.hpp"
#include "cpu/kernels/tile_operands.hpp"
#include "cpu/kernels/update_tiles.hpp"

namespace gemmsmith::detail::cpu {

/// For rows of at least half a vector, and less than a whole one. The vector's second half is moved back to end with
/// the row, so no lane holds padding, which could raise a floating-point flag.
template <class Algebra, bool IsHalf>
struct ShortRowAlgebra : Algebra {
  using Lanes = typename Algebra::Lanes;

  /// `last` is the row's bytes less the vector's.
  static Lanes load_row(const std::byte* row, std::int64_t last) {
    const auto low = load<Half>(row);
    const auto high = IsHalf ? low : load<Half>(row + half + last);
    if constexpr (half == sizeof(double)) {
      return __builtin_bit_cast(Lanes, Whole{low, high});
    } else {
      return __builtin_bit_cast(Lanes, join(low, high));
    }
  }

  static void store_row(std::byte* row, std::int64_t last, Lanes values) {
    const auto whole = __builtin_bit_cast(Whole, values);
    if constexpr (half == sizeof(double)) {
      store(row, whole[0]);
      if constexpr (!IsHalf) store(row + half + last, whole[1]);
    } else {
      [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
        store(row, __builtin_shufflevector(whole, whole, Lane...));
        store(row + half + last, __builtin_shufflevector(whole, whole, (sizeof...(Lane) + Lane)...));
      }(std::make_integer_sequence<int, half / sizeof(double)>{});
    }
  }

 private:
  static constexpr int half = sizeof(Lanes) / 2;
  using Half = Vector<double, half>;
  using Whole = Vector<double, 2 * half>;
};

/// Each step fetches ahead, as problem.fetch says.
template <class Algebra, int Rows, int Vectors>
[[gnu::always_inline]] inline void accumulate_and_fetch(RegisterTile<Algebra, Rows, Vectors>& tile,
                                                        const DirectProblem& problem, const std::byte* a,
                                                        const std::byte* b_row, std::int64_t last) {
  RowsOfA<Algebra, Rows> rows(a, problem.a.row);
  std::int64_t a_step = problem.a.column;
  std::int64_t b_ahead = fetch_distance;
  if (problem.fetch == InputFetch::next_block) {
    a += problem.k * a_step;
    b_ahead = problem.k * problem.b.row;
  } else if (problem.fetch == InputFetch::next_rows) {
    a += Rows * problem.a.row + 4 * fetch_distance;
    a_step *= Rows;
  } else {
    a += fetch_distance;
  }
  for (std::int64_t steps_left = problem.k; steps_left != 0; --steps_left, a += a_step, b_row += problem.b.row) {
    __builtin_prefetch(a, 0, 2);
#pragma GCC unroll 8
    for (std::size_t offset = 0; offset < Vectors * sizeof(typename Algebra::Lanes); offset += 64)
      __builtin_prefetch(b_row + b_ahead + offset, 0, 2);
    rows.add_step(tile, problem.a.column, b_row, last);
  }
}

template <class Algebra, int Rows, int Vectors>
[[gnu::always_inline]] inline void accumulate_all_steps(RegisterTile<Algebra, Rows, Vectors>& tile,
                                                        const DirectProblem& problem, const std::byte* a,
                                                        const std::byte* b_row, std::int64_t last) {
  RowsOfA<Algebra, Rows> rows(a, problem.a.row);
  std::int64_t steps_left = problem.k;
  if constexpr (Rows * Vectors * (Algebra::is_complex ? 2 : 1) <= DirectKernels::max_waiting_accumulators) {
    if (steps_left >= DirectKernels::min_two_chains && !problem.keeps_order) [[unlikely]] {
      RegisterTile<Algebra, Rows, Vectors> other;
      other.clear();
      for (; steps_left > 2; steps_left -= 2, b_row += 2 * problem.b.row) {
        rows.add_step(tile, problem.a.column, b_row, last);
        rows.add_step(other, problem.a.column, b_row + problem.b.row, last);
      }
      tile.add(other);
    }
  }
  // While a sibling thread shares the core, a large tile is limited by the count of its instructions.
  if constexpr (Rows > 1 && (Algebra::is_complex ? Rows * Vectors >= 6 : Rows > 2 && Rows * Vectors >= 8)) {
    if (problem.a.column == sizeof(typename Algebra::Element)) {
      for (; steps_left >= 4; steps_left -= 4) rows.template add_contiguous_steps<4>(tile, b_row, problem.b.row, last);
    }
  }
  for (; steps_left != 0; --steps_left, b_row += problem.b.row) rows.add_step(tile, problem.a.column, b_row, last);
}

/// For complex numbers that are half a vector. The loads join two columns of B, which may then have any strides.
template <class Algebra, class Set>
struct JoinedColumnsAlgebra : Algebra {
  static typename Algebra::Lanes load_columns(const std::byte* low, const std::byte* high) {
    return __builtin_bit_cast(typename Algebra::Lanes, Set::template load_joined<Set::bytes>(low, high));
  }
};

template <class Algebra>
inline constexpr bool joins_columns = requires { &Algebra::load_columns; };

template <class Algebra, int Rows, int Vectors>
[[gnu::always_inline]] inline void accumulate_joining_columns(RegisterTile<Algebra, Rows, Vectors>& tile,
                                                              const DirectProblem& problem, const std::byte* a,
                                                              const std::byte* b) {
  const std::int64_t column_step = problem.b.column;
  const std::byte* pairs[Vectors];
#pragma GCC unroll 4
  for (int vector = 0; vector < Vectors; ++vector)
    pairs[vector] = b + (vector == Vectors - 1 ? problem.n - 2 : 2 * vector) * column_step;
  const std::int64_t a_row = problem.a.row;
  const std::int64_t a_step = problem.a.column;
  const std::int64_t b_step = problem.b.row;
  for (std::int64_t steps_left = problem.k; steps_left != 0; --steps_left, a += a_step) {
    typename Algebra::Lanes right[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      right[vector] = Algebra::load_columns(pairs[vector], pairs[vector] + column_step);
      pairs[vector] += b_step;
    }
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) Algebra::accumulate_row(a + row * a_row, right, tile.accumulators[row]);
  }
}

/// A loop that fetches inputs has a function of its own. Beside the others, g++ would move their accumulators about.
enum class Fetching : std::uint8_t { never, if_asked, always };

template <class Algebra, int Rows, int Vectors, Fetching Fetches>
[[gnu::flatten, gnu::noinline]] void multiply_outer_product_tiles(const void* given, const void* a_data,
                                                                  const void* b_data, const void* c_data, void* d_data,
                                                                  double wide_alpha, double wide_beta) {
  using Real = typename Algebra::Real;
  const auto& problem = *static_cast<const DirectProblem*>(given);
  if constexpr (Fetches == Fetching::if_asked) {
    if (problem.fetch != InputFetch::none) [[unlikely]] {
      multiply_outer_product_tiles<Algebra, Rows, Vectors, Fetching::always>(given, a_data, b_data, c_data, d_data,
                                                                             wide_alpha, wide_beta);
      return;
    }
  }
  if constexpr (Fetches != Fetching::always && !joins_columns<Algebra> && has_update_tiles<Algebra, Rows, Vectors>) {
    if (c_data == d_data && is_shallow_update<Algebra>(problem, wide_alpha, wide_beta)) {
      multiply_update_tiles<Algebra, Rows, Vectors>(problem, a_data, b_data, d_data, wide_alpha);
      return;
    }
  }
  Real alpha[2] = {static_cast<Real>(wide_alpha)};
  Real beta[2] = {static_cast<Real>(wide_beta)};
  if constexpr (Algebra::is_complex) {
    alpha[1] = static_cast<Real>(problem.alpha_imaginary);
    beta[1] = static_cast<Real>(problem.beta_imaginary);
  }
  const Scaling<Algebra> scaling(alpha, beta, c_data != nullptr, problem.conjugates_a, problem.conjugates_b);
  const std::int64_t last = (problem.n - Algebra::lanes) * std::int64_t{sizeof(typename Algebra::Element)};
  const auto* a = static_cast<const std::byte*>(a_data);
  const auto* b = static_cast<const std::byte*>(b_data);
  const auto* c = static_cast<const std::byte*>(c_data);
  auto* d = static_cast<std::byte*>(d_data);
  for (std::int64_t tiles_left = problem.count;;) {
    RegisterTile<Algebra, Rows, Vectors> tile;
    tile.clear();
    if (Vectors > 1 && problem.prefetch != 0)
      prefetch_tile<Algebra, Rows, Vectors>(d + problem.prefetch, problem.d.row);
    if constexpr (joins_columns<Algebra>) {
      accumulate_joining_columns(tile, problem, a, b);
    } else if constexpr (Fetches == Fetching::always) {
      accumulate_and_fetch(tile, problem, a, b, last);
    } else {
      accumulate_all_steps(tile, problem, a, b, last);
    }
    tile.write(&scaling, c, problem.c.row, d, problem.d.row, last);
    if (--tiles_left == 0) return;
    a += problem.a.next;
    b += problem.b.next;
    if (c != nullptr) c += problem.c.next;
    d += problem.d.next;
  }
}

/// Only the tiles that large inputs meet can fetch them: the tallest, and those that take all of a few rows.
template <class Algebra, int Rows, int Vectors, int MaxRows>
inline constexpr Fetching fetching_of =
    !joins_columns<Algebra> && Rows > 1 && (Rows >= MaxRows - 1 || (Vectors > 1 && Rows <= 8)) &&
            Rows * Vectors * (Algebra::is_complex ? 2 : 1) >= 7
        ? Fetching::if_asked
        : Fetching::never;

template <class Algebra, int MaxRows, int Vectors>
inline constexpr OuterProductTiles outer_product_tiles = []<int... Row>(std::integer_sequence<int, Row...>) {
  return OuterProductTiles{
      MaxRows,
      {nullptr,
       multiply_outer_product_tiles<Algebra, Row + 1, Vectors, fetching_of<Algebra, Row + 1, Vectors, MaxRows>>...}};
}(std::make_integer_sequence<int, MaxRows>{});

}  // namespace gemmsmith::detail::cpu
