// Small real products, computed where they lie.
//
// No load or store is masked. A row's last vector is moved back to end with the row, so it overlaps the one before it
// in the same tile, and a row shorter than a vector takes narrower vectors.
#pragma once

#include "cpu/kernels/strip.hpp"

namespace gemmsmith::detail::cpu {

/// Covers `width` columns.
template <class Algebra, int Rows, int Vectors, class Real = typename Algebra::Element>
[[gnu::flatten, gnu::noinline]] void direct_tile(const DirectShape& shape, const Real* a, const Real* b, const Real* c,
                                                 Real* d, std::int64_t width, Real alpha, Real beta) {
  constexpr std::int64_t unit = sizeof(Real);
  const std::byte* rows[Rows];
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) {
    rows[row] = reinterpret_cast<const std::byte*>(a + row * shape.a_row_stride);
    asm("" : "+r"(rows[row]));  // One pointer for each row, and one offset for all.
  }
  const std::int64_t last = (width - Algebra::lanes) * unit;
  const std::int64_t a_step = shape.a_step * unit;
  const std::int64_t b_step = shape.b_step;
  RegisterTile<Algebra, Rows, Vectors> tile;
  tile.clear();
  for (std::int64_t left = shape.k, offset = 0; left != 0; --left, offset += a_step, b += b_step) {
    tile.accumulate(rows, offset, reinterpret_cast<const std::byte*>(b), last);
  }
  auto* const output = reinterpret_cast<std::byte*>(d);
  if (c == nullptr) {
    tile.template write<false>(&alpha, &beta, nullptr, 0, output, shape.d_stride * unit, last);
  } else {
    tile.template write<true>(&alpha, &beta, reinterpret_cast<const std::byte*>(c), shape.c_stride * unit, output,
                              shape.d_stride * unit, last);
  }
}

/// All rows of some columns. The last two tiles share their rows evenly, since a flat tile waits on its own sums.
template <class Algebra, int MaxRows, int Vectors, class Real = typename Algebra::Element>
[[gnu::always_inline]] inline void direct_columns(const DirectShape& shape, const Real* a, const Real* b, const Real* c,
                                                  Real* d, std::int64_t width, Real alpha, Real beta) {
  using Tile = decltype(&direct_tile<Algebra, 1, Vectors>);
  struct Tiles {
    Tile by_rows[MaxRows];
  };
  static constexpr Tiles tiles = []<int... Row>(std::integer_sequence<int, Row...>) {
    return Tiles{{direct_tile<Algebra, Row + 1, Vectors>...}};
  }(std::make_integer_sequence<int, MaxRows>{});
  std::int64_t left = shape.m;
  while (left > MaxRows) {
    const std::int64_t rows = left >= 2 * MaxRows + 3 || left == 2 * MaxRows ? MaxRows
                              : left > 2 * MaxRows                           ? (left + 2) / 3
                                                                             : (left + 1) / 2;
    tiles.by_rows[rows - 1](shape, a, b, c, d, width, alpha, beta);
    a += rows * shape.a_row_stride;
    if (c != nullptr) c += rows * shape.c_stride;
    d += rows * shape.d_stride;
    left -= rows;
  }
  tiles.by_rows[left - 1](shape, a, b, c, d, width, alpha, beta);
}

/// `Sums` is how many vectors a tile may hold.
template <class Set, class Real, TypeCode Type, int Sums, int Bytes = Set::bytes>
void multiply_direct(const DirectShape& shape, const void* a_data, const void* b_data, const void* c_data, void* d_data,
                     double alpha, double beta) {
  using Algebra = RealAlgebra<Set, Real, Type, Bytes>;
  constexpr std::int64_t lanes = Algebra::lanes;
  if constexpr (lanes > 1) {
    constexpr int narrower = Bytes > 16 ? Bytes / 2 : sizeof(Real);
    if (shape.n < lanes) {
      return multiply_direct<Set, Real, Type, 12, narrower>(shape, a_data, b_data, c_data, d_data, alpha, beta);
    }
  }
  const auto columns = [&]<int Vectors>(std::int64_t first, std::int64_t width) {
    const auto* const c = static_cast<const Real*>(c_data);
    direct_columns<Algebra, (Sums / Vectors < 8 ? Sums / Vectors : 8), Vectors>(
        shape, static_cast<const Real*>(a_data), shape.k == 0 ? nullptr : static_cast<const Real*>(b_data) + first,
        c == nullptr ? c : c + first, static_cast<Real*>(d_data) + first, width, static_cast<Real>(alpha),
        static_cast<Real>(beta));
  };
  if (shape.n == lanes) return columns.template operator()<1>(0, lanes);
  // Tiles of three vectors, then of two, so that none has a single one.
  for (std::int64_t first = 0; first < shape.n;) {
    const std::int64_t left = shape.n - first;
    if (left <= 2 * lanes || (left > 3 * lanes && left <= 4 * lanes)) {
      columns.template operator()<2>(first, least(left, 2 * lanes));
      first += 2 * lanes;
    } else {
      columns.template operator()<3>(first, least(left, 3 * lanes));
      first += 3 * lanes;
    }
  }
}

}  // namespace gemmsmith::detail::cpu
