// Direct microkernels that are vectorised along the rows of B, for a C and a D with contiguous columns.
#pragma once

#include <type_traits>

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernels/register_tile.hpp"
#include "cpu/kernels/tile_operands.hpp"

namespace gemmsmith::detail::cpu {

/// A tile of real outer products, in vectors of 32 bytes, that is transposed in its registers. Unlike a transposed copy
/// of an input or of D, that takes place while memory delivers the next tile.
///
/// With `GoesDown`, the tiles of a call are one below another, and A is contiguous along k. Otherwise they are side by
/// side.
template <class Set, class Algebra, int Rows, int Vectors, bool GoesDown>
class TransposingTile {
 public:
  /// As a DirectFunction, for whole tiles.
  [[gnu::flatten]] static void multiply(const void* given, const void* a_data, const void* b_data, const void* c_data,
                                        void* d_data, double alpha, double beta) {
    const auto& problem = *static_cast<const DirectProblem*>(given);
    const auto* a = static_cast<const std::byte*>(a_data);
    const auto* b = static_cast<const std::byte*>(b_data);
    const auto* c = static_cast<const std::byte*>(c_data);
    auto* d = static_cast<std::byte*>(d_data);
    const Real scalars[] = {static_cast<Real>(alpha), static_cast<Real>(beta)};
    for (std::int64_t tiles_left = problem.count;;) {
      Tile tile;
      tile.clear();
      accumulate(tile, problem, a, b);
      if (c == nullptr) {
        write<false>(tile, problem, scalars, c, d);
      } else {
        write<true>(tile, problem, scalars, c, d);
        c += problem.c.next;
      }
      if (--tiles_left == 0) return;
      a += problem.a.next;
      b += problem.b.next;
      d += problem.d.next;
    }
  }

 private:
  using Tile = RegisterTile<Algebra, Rows, Vectors>;
  using Real = typename Algebra::Real;
  using Lanes = typename Algebra::Lanes;
  using Packet = Vector<Real, 16>;
  static constexpr int size = sizeof(Real);
  static constexpr int side = sizeof(Packet) / size;

  /// The steps fetch the large input for a later tile.
  [[gnu::always_inline]] static void accumulate(Tile& tile, const DirectProblem& problem, const std::byte* a,
                                                const std::byte* b) {
    constexpr std::int64_t last = (Vectors - 1) * sizeof(Lanes);
    RowsOfA<Algebra, Rows> rows(a, problem.a.row);
    std::int64_t steps_left = problem.k;
    if constexpr (GoesDown) {
      constexpr int bytes = 4 * Rows * size;
      for (const std::byte* ahead = a + problem.prefetch; steps_left >= 4; steps_left -= 4, ahead += bytes) {
#pragma GCC unroll 4
        for (int line = 0; line < bytes; line += 64) __builtin_prefetch(ahead + line, 0, 2);
        rows.template add_contiguous_steps<4>(tile, b, problem.b.row, last);
      }
    }
    for (; steps_left != 0; --steps_left, b += problem.b.row) {
      if constexpr (!GoesDown) __builtin_prefetch(b + fetch_distance, 0, 2);
      rows.add_step(tile, GoesDown ? size : problem.a.column, b, last);
    }
  }

  template <bool ReadsC>
  [[gnu::always_inline]] static void write(const Tile& tile, const DirectProblem& problem, const Real* scalars,
                                           const std::byte* c, std::byte* d) {
    // Nothing of this may be worked out ahead of the main loop, where it would take that loop's registers.
    asm volatile("" : "+r"(scalars), "+r"(c), "+r"(d) : : "memory");
    const auto alpha = broadcast<Lanes>(scalars[0]);
    const auto beta = broadcast<Lanes>(scalars[1]);
    const std::int64_t c_stride = ReadsC ? problem.c.column : 0;
    const std::int64_t d_stride = problem.d.column;
    const std::int64_t last_half = GoesDown ? problem.n - (2 * Vectors - 1) * side : side;
#pragma GCC unroll 2
    for (int vector = 0; vector < Vectors; ++vector, c += 2 * side * c_stride, d += 2 * side * d_stride) {
      Lanes rows[Rows];
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) rows[row] = alpha * tile.accumulators[row][vector];
      write_rows<ReadsC, 0>(rows, beta, vector == Vectors - 1 ? last_half : side, c, c_stride, d, d_stride);
    }
  }

  /// Writes one vector of each row from `First` on, whose second half starts at column `half`. The halves may overlap,
  /// so C is read before D is written. A piece of a column is a packet, half of one, or one element.
  template <bool ReadsC, int First>
  [[gnu::always_inline]] static void write_rows(const Lanes (&rows)[Rows], Lanes beta, std::int64_t half,
                                                const std::byte* c, std::int64_t c_stride, std::byte* d,
                                                std::int64_t d_stride) {
    constexpr int height = Rows - First >= side ? side : Rows - First >= 2 ? 2 : 1;
    constexpr int bytes = height * size;
    Lanes pieces[side];
#pragma GCC unroll 4
    for (int column = 0; column < side; ++column) {
      pieces[column] = columns_of<height>(rows + First, column);
      if constexpr (ReadsC) {
        const std::byte* const low = c + column * c_stride + First * size;
        pieces[column] = Set::multiply_add(beta, load_pieces<bytes>(low, low + half * c_stride), pieces[column]);
      }
    }
#pragma GCC unroll 4
    for (int column = 0; column < side; ++column) {
      std::byte* const low = d + column * d_stride + First * size;
      Set::template store_halves_apart<bytes>(low, low + half * d_stride, pieces[column]);
    }
    if constexpr (First + height < Rows) write_rows<ReadsC, First + height>(rows, beta, half, c, c_stride, d, d_stride);
  }

  /// Each half of the result has that half's `column` of the rows. A short piece is repeated, so that no padding raises
  /// a flag.
  template <int Height>
  [[gnu::always_inline]] static Lanes columns_of(const Lanes* rows, int column) {
    if constexpr (side == 2) {
      return column == 0 ? __builtin_shufflevector(rows[0], rows[Height - 1], 0, 4, 2, 6)
                         : __builtin_shufflevector(rows[0], rows[Height - 1], 1, 5, 3, 7);
    } else {
      const auto pairs = [column](Lanes upper, Lanes lower) {
        return column < 2 ? __builtin_shufflevector(upper, lower, 0, 8, 1, 9, 4, 12, 5, 13)
                          : __builtin_shufflevector(upper, lower, 2, 10, 3, 11, 6, 14, 7, 15);
      };
      const Lanes upper = pairs(rows[0], rows[1 % Height]);
      const Lanes lower = pairs(rows[2 % Height], rows[3 % Height]);
      return column % 2 == 0 ? __builtin_shufflevector(upper, lower, 0, 1, 8, 9, 4, 5, 12, 13)
                             : __builtin_shufflevector(upper, lower, 2, 3, 10, 11, 6, 7, 14, 15);
    }
  }

  template <int Bytes>
  [[gnu::always_inline]] static Lanes load_pieces(const std::byte* low, const std::byte* high) {
    if constexpr (Bytes == sizeof(Packet)) {
      return __builtin_bit_cast(Lanes, Set::template load_joined<32>(low, high));
    } else {
      using Piece = std::conditional_t<Bytes == sizeof(float), float, double>;
      const auto repeated = [](const std::byte* from) {
        return __builtin_bit_cast(Vector<float, 32>, broadcast<Vector<Piece, 32>>(load<Piece>(from)));
      };
      return __builtin_bit_cast(Lanes,
                                __builtin_shufflevector(repeated(low), repeated(high), 0, 1, 2, 3, 12, 13, 14, 15));
    }
  }
};

template <class Set, class Algebra>
inline constexpr TransposingTiles transposing_tiles = [] {
  using Tiles = TransposingTiles;
  Tiles tiles{{},
              TransposingTile<Set, Algebra, Tiles::max_rows, 2, true>::multiply,
              TransposingTile<Set, Algebra, Tiles::narrow_rows, 1, true>::multiply};
  for_each_index<Tiles::max_rows + 1>([&]<int Rows> {
    if constexpr (Rows >= Tiles::min_rows) tiles.along[Rows] = TransposingTile<Set, Algebra, Rows, 2, false>::multiply;
  });
  return tiles;
}();

}  // namespace gemmsmith::detail::cpu
