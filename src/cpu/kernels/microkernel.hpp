// The microkernel: the loop of register tiles over packed panels, for any algebra.
#pragma once

#include "cpu/kernels/register_tile.hpp"

namespace gemmsmith::detail::cpu {

/// Walks through a micro-panel's `ahead` at an even pace, and a row after another, which is an eighth faster than all
/// its rows side by side.
template <class Algebra, int Rows>
class Lookahead {
 public:
  /// fetch() will be called about `calls` times.
  Lookahead(const TileRow& tile_row, std::int64_t calls)
      : tile_row_(tile_row), row_(tile_row.ahead), step_(tile_row.ahead_bytes / (calls + 1) + 1) {}

  [[gnu::always_inline]] void fetch() {
    if (rows_left_ == 0) return;
#pragma GCC unroll 16
    for (int index = 0; index < Rows; ++index, done_ += step_) __builtin_prefetch(row_ + done_, 0, 2);
    if (done_ < tile_row_.ahead_bytes) return;
    row_ += tile_row_.ahead_stride;
    done_ = 0;
    --rows_left_;
  }

 private:
  const TileRow& tile_row_;
  const std::byte* row_;
  std::int64_t step_;  ///< Bytes.
  std::int64_t done_ = 0;
  int rows_left_ = Rows;
};

template <class Algebra, int PanelVectors, int Rows, int Vectors, bool LooksAhead>
[[gnu::flatten]] void multiply_tiles(const TileRow& tile_row) {
  constexpr std::int64_t unit = sizeof(typename Algebra::Element);
  constexpr std::int64_t panel_row = PanelVectors * sizeof(typename Algebra::Lanes);
  constexpr int unroll =
      Rows * Vectors * sizeof(typename Algebra::Accumulator) >= 6 * sizeof(typename Algebra::Lanes) ? 4 : 1;
  const Scaling<Algebra> scaling(tile_row.alpha, tile_row.beta, tile_row.c != nullptr, tile_row.conjugates_a,
                                 tile_row.conjugates_b);
  Lookahead<Algebra, Rows> lookahead(tile_row, tile_row.panels * tile_row.depth * unit / 64);
  // A shallow tile ends before its own part of D can arrive, so it fetches that of a later one.
  const std::int64_t fetched_end =
      (tile_row.depth <= max_shallow_depth && tile_row.panels >= 16 ? 256 : 0) + panel_row - 1;
  for (std::int64_t panel = 0; panel < tile_row.panels; ++panel) {
    std::byte* const d = tile_row.d + panel * panel_row;
    const std::byte* a[Rows];
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      a[row] = tile_row.a + row * tile_row.a_stride;
      for (int cache_line = 0; cache_line < panel_row; cache_line += 64)
        __builtin_prefetch(d + row * tile_row.d_stride + fetched_end - cache_line, 1);
    }
    RegisterTile<Algebra, Rows, Vectors> tile;
    tile.clear();
    const std::byte* b = tile_row.b + panel * tile_row.panel_stride;
    const std::byte* const end = b + tile_row.depth * panel_row;
    const auto advance = [&]<int Steps>(const std::byte* stop) {
      for (; b != stop; b += Steps * panel_row) {
#pragma GCC unroll 4
        for (int step = 0; step < Steps; ++step) tile.accumulate(a, step * unit, b + step * panel_row);
#pragma GCC unroll 8
        for (int row = 0; row < Rows; ++row) {
          a[row] += Steps * unit;
          asm("" : "+r"(a[row]));  // Left to itself, g++ keeps an offset for each row and step, and spills them.
        }
      }
    };
    if constexpr (LooksAhead) {
      constexpr std::int64_t cache_line = 64 / unit * panel_row;
      while (end - b >= cache_line) {
        lookahead.fetch();
        advance.template operator()<unroll>(b + cache_line);
      }
    } else if constexpr (unroll > 1) {
      advance.template operator()<unroll>(b + tile_row.depth / unroll * unroll * panel_row);
    }
    advance.template operator()<1>(end);
    tile.write(scaling, tile_row, panel * panel_row, d);
  }
}

template <class Algebra, int Rows, int Vectors>
void multiply_tile_row(const TileRow& tile_row) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) {
    // After the tiles of each shape come those of whole height that look ahead.
    static constexpr void (*tiles[])(const TileRow&) = {
        multiply_tiles<Algebra, Vectors, (Index / Vectors < Rows ? Index / Vectors + 1 : Rows), Index % Vectors + 1,
                       Index / Vectors == Rows>...};
    tiles[(tile_row.ahead_bytes != 0 && tile_row.rows == Rows ? Rows : tile_row.rows - 1) * Vectors + tile_row.vectors -
          1](tile_row);
  }(std::make_integer_sequence<int, (Rows + 1) * Vectors>{});
}

}  // namespace gemmsmith::detail::cpu
