// The microkernel for a k so short that starting and ending a tile would take a third of its instructions.
#pragma once

#include "cpu/kernels/register_tile.hpp"

namespace gemmsmith::detail::cpu {

/// A row of whole tiles, with the bits of the usual microkernel. What does not change along the row is settled once.
template <class Algebra, int Rows, int Vectors>
class ShallowTiles {
 public:
  static void multiply(const TileRow& tiles) {
    const Scaling<Algebra> scaling(tiles.alpha, tiles.beta, tiles.c != nullptr, tiles.conjugates_a, tiles.conjugates_b);
    using Kind = typename Scaling<Algebra>::Kind;
    const bool updates = scaling.kind == Kind::adds_to_c && tiles.c == tiles.d && tiles.c_stride == tiles.d_stride;
    if (!updates && scaling.kind != Kind::none) {
      sweep(tiles, [&](const Tile& tile, std::byte* d) { tile.write(scaling, tiles, d - tiles.d, d); });
    } else if constexpr (Algebra::is_complex) {
      write_as(tiles,
               [&](Accumulator sum, const std::byte* d) { return Algebra::scale_and_add_to(scaling.alpha, sum, d); });
    } else if (!updates) {
      write_as(tiles, [](Lanes sum, const std::byte* /*d*/) { return sum; });
    } else if (load<typename Algebra::Real>(tiles.alpha) == 1) {
      // Many cores have adders beside their multipliers.
      write_as(tiles, [](Lanes sum, const std::byte* d) { return load<Lanes>(d) + sum; });
    } else {
      write_as(tiles, [](Lanes sum, const std::byte* d) { return load<Lanes>(d) - sum; });
    }
  }

 private:
  using Tile = RegisterTile<Algebra, Rows, Vectors>;
  using Lanes = typename Algebra::Lanes;
  using Accumulator = typename Algebra::Accumulator;
  static constexpr std::int64_t panel_row = Vectors * sizeof(Lanes);

  /// `result(sum, place)` is what a vector of D becomes.
  template <class Result>
  [[gnu::always_inline]] static void write_as(const TileRow& tiles, Result result) {
    sweep(tiles, [result, stride = tiles.d_stride](const Tile& tile, std::byte* d) {
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row, d += stride) {
        asm("" : "+r"(d));
#pragma GCC unroll 4
        for (int vector = 0; vector < Vectors; ++vector) {
          std::byte* const place = d + vector * sizeof(Lanes);
          store(place, result(tile.accumulators[row][vector], place));
        }
      }
    });
  }

  template <class Write>
  [[gnu::flatten, gnu::noinline]] static void sweep(const TileRow& tiles, Write write) {
    constexpr std::int64_t unit = sizeof(typename Algebra::Element);
    const std::byte* a[Rows];
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      a[row] = tiles.a + row * tiles.a_stride;
      asm("" : "+r"(a[row]));
    }
    const std::int64_t stride = tiles.d_stride;
    const std::int64_t end = tiles.depth * unit;
    const std::int64_t gap = tiles.panel_stride - tiles.depth * panel_row;
    const std::byte* b = tiles.b;
    for (std::byte *d = tiles.d, *const stop = d + tiles.panels * panel_row; d != stop; d += panel_row, b += gap) {
      // A tile ends before its own part of D could arrive, so it fetches a later one.
      const std::byte* ahead = d + Rows * stride;
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row, ahead += stride) {
        asm("" : "+r"(ahead));
        for (int line = 0; line < panel_row; line += 64) __builtin_prefetch(ahead + line, 1);
      }
      Tile tile;
      tile.clear();
      std::int64_t offset = 0;
      const auto advance = [&]<int Steps>() {
#pragma GCC unroll 4
        for (int step = 0; step < Steps; ++step) tile.accumulate(a, offset + step * unit, b + step * panel_row);
        offset += Steps * unit;
        b += Steps * panel_row;
        asm("" : "+r"(offset), "+r"(b));
      };
      do advance.template operator()<min_shallow_depth>();
      while (offset <= end - min_shallow_depth * unit);
      // NOLINTNEXTLINE(bugprone-infinite-loop): advance() moves the offset.
      while (offset != end) advance.template operator()<1>();
      write(tile, d);
    }
  }
};

}  // namespace gemmsmith::detail::cpu
