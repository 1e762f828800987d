// Small real products, computed where they lie.
//
// A row's last vector is moved back to end with the row, so it overlaps the one before it in the same tile. A row
// shorter than a vector takes narrower vectors, or a masked one where the instruction set has masks.
#pragma once

#include "cpu/kernels/strip.hpp"

namespace gemmsmith::detail::cpu {

/// Adds the whole depth to a tile.
template <class Algebra, int Rows, int Vectors, class Real>
void sum_tile(RegisterTile<Algebra, Rows, Vectors>& tile, const DirectShape& shape, const Real* a, const Real* b,
              std::int64_t last) {
  constexpr std::int64_t unit = sizeof(Real);
  const std::byte* rows[Rows];
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row, a += shape.a_row_stride) {
    rows[row] = reinterpret_cast<const std::byte*>(a);
    asm("" : "+r"(rows[row]));  // One pointer for each row, and one offset for all.
  }
  const std::int64_t a_step = shape.a_step * unit;
  const std::int64_t b_step = shape.b_step;
  std::int64_t left = shape.k;
  std::int64_t offset = 0;
  if (a_step == unit && Algebra::lanes > 1 && Rows * Vectors >= 4) {
    // Along a contiguous A, the steps of a round share one offset.
    constexpr int unroll = 4;
    for (; left >= unroll; left -= unroll, offset += unroll * unit) {
      asm("" : "+r"(offset));
#pragma GCC unroll 4
      for (int step = 0; step < unroll; ++step, b += b_step) {
        asm("" : "+r"(b));
        tile.accumulate(rows, offset + step * unit, reinterpret_cast<const std::byte*>(b), last);
      }
    }
  }
  for (; left != 0; --left, offset += a_step, b += b_step) {
    tile.accumulate(rows, offset, reinterpret_cast<const std::byte*>(b), last);
  }
}

/// Rows of A, of which three share each pointer, since an address may add a stride once or twice.
template <class Algebra, int Rows>
class SharedRows {
 public:
  using Real = typename Algebra::Element;

  [[gnu::always_inline]] SharedRows(const Real* a, std::int64_t stride) : stride_(stride * std::int64_t{sizeof(Real)}) {
#pragma GCC unroll 6
    for (int group = 0; group < groups; ++group) firsts_[group] = a + 3 * group * stride;
  }

  template <class Tile>
  [[gnu::always_inline]] void add_step(Tile& tile, int step, const Real* b, std::int64_t last) {
    asm("" : "+r"(stride_));  // Or g++ keeps each row's address from one step to the next.
    const std::byte* rows[Rows];
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row)
      rows[row] = reinterpret_cast<const std::byte*>(firsts_[row / 3]) + row % 3 * stride_;
    tile.accumulate(rows, step * std::int64_t{sizeof(Real)}, reinterpret_cast<const std::byte*>(b), last);
  }

  [[gnu::always_inline]] void advance(std::int64_t elements) {
#pragma GCC unroll 6
    for (const Real*& first : firsts_) first += elements;
  }

 private:
  static constexpr int groups = (Rows + 2) / 3;

  const Real* firsts_[groups];
  std::int64_t stride_;
};

/// For an m that is a multiple of `Rows`, and an n that takes `Vectors` vectors.
template <class Algebra, int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void direct_tiles(const void* given, const void* a_data, const void* b_data,
                                                  const void* c_data, void* d_data, double wide_alpha,
                                                  double wide_beta) {
  using Real = typename Algebra::Element;
  const auto& shape = *static_cast<const DirectShape*>(given);
  const auto alpha = static_cast<Real>(wide_alpha);
  const auto beta = static_cast<Real>(wide_beta);
  constexpr std::int64_t unit = sizeof(Real);
  const std::int64_t last = (shape.n - Algebra::lanes) * unit;
  const auto* a = static_cast<const Real*>(a_data);
  const auto* c = static_cast<const std::byte*>(c_data);
  auto* d = static_cast<std::byte*>(d_data);
  std::int64_t rows_left = shape.m;
  do {
    RegisterTile<Algebra, Rows, Vectors> tile;
    tile.clear();
    if constexpr (Rows <= 8) {
      sum_tile(tile, shape, a, static_cast<const Real*>(b_data), last);
    } else {
      SharedRows<Algebra, Rows> rows(a, shape.a_row_stride);
      const auto* b = static_cast<const Real*>(b_data);
      for (std::int64_t left = shape.k; left != 0; --left, b += shape.b_step, rows.advance(shape.a_step))
        rows.add_step(tile, 0, b, last);
    }
    a += Rows * shape.a_row_stride;
    const std::int64_t d_stride = shape.d_stride * unit;
    if (c != nullptr) {
      tile.template write<true>(&alpha, &beta, c, shape.c_stride * unit, d, d_stride, last);
      c += Rows * shape.c_stride * unit;
    } else if (alpha != 1) {
      tile.template write<false>(&alpha, &beta, nullptr, 0, d, d_stride, last);
    } else {
      tile.template write<false, false>(&alpha, &beta, nullptr, 0, d, d_stride, last);
    }
    d += Rows * d_stride;
    rows_left -= Rows;
  } while (rows_left != 0);
}

/// The same for an m of `Rows`, with so little to remember that no register is saved: the smallest products would
/// otherwise spend most of their time on that.
template <class Algebra, int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void direct_tile(const void* given, const void* a_data, const void* b_data,
                                                 const void* c, void* d, double alpha, double beta) {
  using Real = typename Algebra::Element;
  constexpr std::int64_t unit = sizeof(Real);
  constexpr int unroll = 4;
  const auto& shape = *static_cast<const DirectShape*>(given);
  const bool is_plain = shape.a_step == 1 && shape.k >= unroll && c == nullptr &&
                        __builtin_bit_cast(std::int64_t, alpha) == __builtin_bit_cast(std::int64_t, 1.0);
  if (!is_plain) [[unlikely]] {
    direct_tiles<Algebra, Rows, Vectors>(given, a_data, b_data, c, d, alpha, beta);
    return;
  }
  const std::int64_t last = (shape.n - Algebra::lanes) * unit;
  RegisterTile<Algebra, Rows, Vectors> tile;
  tile.clear();
  SharedRows<Algebra, Rows> rows(static_cast<const Real*>(a_data), shape.a_row_stride);
  const auto* b = static_cast<const Real*>(b_data);
  const auto advance = [&]<int Steps>() {
#pragma GCC unroll 4
    for (int step = 0; step < Steps; ++step, b += shape.b_step) {
      asm("" : "+r"(b));
      rows.add_step(tile, step, b, last);
    }
    rows.advance(Steps);
  };
  advance.template operator()<unroll>();
  std::int64_t left = shape.k - unroll;
  for (; Rows > 4 && left >= unroll; left -= unroll) advance.template operator()<unroll>();
  for (; __builtin_expect(left != 0, 0); --left) advance.template operator()<1>();
  tile.template write<false, false>(given, given, nullptr, 0, static_cast<std::byte*>(d), shape.d_stride * unit, last);
}

/// Products whose rows take `Vectors` vectors. `Sums` is how many vectors a tile may hold.
///
/// Rows are shared evenly between the fewest tiles that hold them, since a flat tile waits on its own sums. So there
/// are tiles of at most two heights.
template <class Algebra, int Sums, int Vectors>
class DirectColumns {
 public:
  static DirectKernel choose(std::int64_t m) {
    if constexpr (Vectors <= 2) {
      if (m <= max_single_rows) return single_tile_of(m);
    }
    if (m <= max_rows) return tiles_of(m);
    const Cut cut = cut_of(m);
    return cut.tall_rows == m ? tiles_of(cut.height) : multiply;
  }

 private:
  using Real = typename Algebra::Element;
  /// Where registers are plenty, the narrow tiles take a few more than `Sums`.
  static constexpr int max_rows = Sums > 16 && Vectors <= 2 ? 18 - 2 * Vectors
                                                            : (Sums / Vectors < 8 ? Sums / Vectors : 8);
  static constexpr int max_single_rows = Vectors == 1 ? max_rows : 4;

  struct Cut {
    std::int64_t height;
    std::int64_t tall_rows;  ///< The others are in tiles that are one row lower.
  };

  static Cut cut_of(std::int64_t m) {
    const auto strips = static_cast<std::int64_t>(static_cast<std::uint64_t>(m + max_rows - 1) / max_rows);
    std::int64_t height = max_rows;
    while (strips * (height - 1) >= m) --height;
    return {height, (m - strips * (height - 1)) * height};
  }

  static DirectKernel single_tile_of(std::int64_t rows) {
    return [rows]<int... Row>(std::integer_sequence<int, Row...>) {
      static constexpr DirectKernel tiles[] = {direct_tile<Algebra, Row + 1, Vectors>...};
      return tiles[rows - 1];
    }(std::make_integer_sequence<int, max_single_rows>{});
  }

  static DirectKernel tiles_of(std::int64_t rows) {
    return [rows]<int... Row>(std::integer_sequence<int, Row...>) {
      static constexpr DirectKernel tiles[] = {direct_tiles<Algebra, Row + 1, Vectors>...};
      return tiles[rows - 1];
    }(std::make_integer_sequence<int, max_rows>{});
  }

  static void multiply(const void* given, const void* a, const void* b, const void* c, void* d, double alpha,
                       double beta) {
    DirectShape shape = *static_cast<const DirectShape*>(given);
    const std::int64_t m = shape.m;
    const auto [height, tall_rows] = cut_of(m);
    shape.m = tall_rows;
    tiles_of(height)(&shape, a, b, c, d, alpha, beta);
    shape.m = m - tall_rows;
    tiles_of(height - 1)(&shape, shape.k == 0 ? a : static_cast<const Real*>(a) + tall_rows * shape.a_row_stride, b,
                         c == nullptr ? c : static_cast<const Real*>(c) + tall_rows * shape.c_stride,
                         static_cast<Real*>(d) + tall_rows * shape.d_stride, alpha, beta);
  }
};

template <int Sums>
inline constexpr int most_vectors = Sums > 16 ? 4 : 3;

/// For an n of more than one vector, and of at most as many as a tile has.
template <class Algebra, int Sums, int Vectors = most_vectors<Sums>>
DirectKernel choose_columns(std::int64_t m, std::int64_t n) {
  if constexpr (Vectors > 2) {
    if (n <= (Vectors - 1) * Algebra::lanes) return choose_columns<Algebra, Sums, Vectors - 1>(m, n);
  }
  return DirectColumns<Algebra, Sums, Vectors>::choose(m);
}

/// Columns of the widest tiles, but for the last two, so that none has a single vector.
template <class Algebra, int Sums>
void multiply_wide(const void* given, const void* a, const void* b, const void* c, void* d, double alpha, double beta) {
  using Real = typename Algebra::Element;
  constexpr std::int64_t widest = most_vectors<Sums> * Algebra::lanes;
  DirectShape shape = *static_cast<const DirectShape*>(given);
  for (std::int64_t first = 0, left = shape.n; left != 0; first += shape.n, left -= shape.n) {
    shape.n = left > widest && left <= widest + Algebra::lanes ? widest - Algebra::lanes : least(left, widest);
    choose_columns<Algebra, Sums>(shape.m, shape.n)(&shape, a, shape.k == 0 ? b : static_cast<const Real*>(b) + first,
                                                    c == nullptr ? c : static_cast<const Real*>(c) + first,
                                                    static_cast<Real*>(d) + first, alpha, beta);
  }
}

template <class Set, class Real, TypeCode Type, int Sums, int Bytes = Set::bytes>
DirectKernel choose_direct(std::int64_t m, std::int64_t n) {
  using Algebra = RealAlgebra<Set, Real, Type, Bytes>;
  constexpr std::int64_t lanes = Algebra::lanes;
  if constexpr (lanes > 2 && Set::has_masks) {
    if (n < lanes && n > lanes / 2) return DirectColumns<ShortRowAlgebra<Set, Real, Type, Bytes>, Sums, 1>::choose(m);
  }
  if constexpr (lanes > 1) {
    if (n < lanes) return choose_direct<Set, Real, Type, 12, (Bytes > 16 ? Bytes / 2 : sizeof(Real))>(m, n);
  }
  // A narrower vector serves only rows that are shorter than the next wider one.
  if constexpr (Bytes == Set::bytes || (lanes == 1 && sizeof(Real) == 4)) {
    if (n > most_vectors<Sums> * lanes) return multiply_wide<Algebra, Sums>;
    if (n > lanes) return choose_columns<Algebra, Sums>(m, n);
  } else if constexpr (!Set::has_masks) {
    if (n > lanes) return DirectColumns<Algebra, Sums, 2>::choose(m);
  }
  return DirectColumns<Algebra, Sums, 1>::choose(m);
}

}  // namespace gemmsmith::detail::cpu
