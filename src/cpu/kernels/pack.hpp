// Moves of whole units, whatever they hold.
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// Transposes a square of units by exchanging blocks of `Block` words between rows, then blocks of half as many.
template <class Set, int Unit, int Bytes, int Block = Bytes / 8>
[[gnu::always_inline]] inline void transpose_square(Vector<float, Bytes> (&rows)[Bytes / Unit]) {
  if constexpr (4 * Block >= Unit) {
    constexpr int words = Bytes / 4;
    constexpr int distance = 4 * Block / Unit;
    [&]<int... Word>(std::integer_sequence<int, Word...>) {
#pragma GCC unroll 16
      for (int row = 0; row < Bytes / Unit; ++row) {
        if ((row & distance) != 0) continue;
        const auto upper = rows[row];
        const auto lower = rows[row + distance];
        rows[row] = __builtin_shufflevector(upper, lower, ((Word & Block) == 0 ? Word : words + Word - Block)...);
        rows[row + distance] =
            __builtin_shufflevector(upper, lower, ((Word & Block) == 0 ? Word + Block : words + Word)...);
      }
    }(std::make_integer_sequence<int, words>{});
    transpose_square<Set, Unit, Bytes, Block / 2>(rows);
  }
}

/// A unit at a time, with the longer loop inside.
template <class Set, class Unit>
void transpose_by_columns(const Move& move) {
  constexpr std::int64_t size = sizeof(Unit);
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  for (std::int64_t unit = 0; unit < length; ++unit) {
#pragma GCC unroll 4
    for (std::int64_t row = 0; row < rows; ++row)
      store(to + unit * to_stride + row * size, load<Unit>(from + row * from_stride + unit * size));
  }
}

/// In the largest squares that fit, down to single units.
template <class Set, int Unit, bool Prefetches, int Bytes = Set::bytes>
[[gnu::flatten]] void transpose_units(const Move& move) {
  using Row = Vector<float, Bytes>;
  constexpr int side = Bytes / Unit;
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  if constexpr (side > 1) {
    if (rows < side || length < side) {
      transpose_units<Set, Unit, false, (Bytes > 16 ? Bytes / 2 : Unit)>(move);
      return;
    }
  } else if (length < rows) {
    transpose_by_columns<Set, Row>(move);
    return;
  }
  // The squares at the far edges overlap the ones before them.
  for (std::int64_t next_row = 0; next_row < rows; next_row += side) {
    const std::int64_t row = side == 1 ? next_row : least(next_row, rows - side);
    for (std::int64_t next_unit = 0; next_unit < length; next_unit += side) {
      const std::int64_t unit = side == 1 ? next_unit : least(next_unit, length - side);
      const std::byte* source = from + row * from_stride + unit * Unit;
      Row square[side];
#pragma GCC unroll 16
      for (int index = 0; index < side; ++index, source += from_stride) {
        if constexpr (Prefetches) __builtin_prefetch(source + side * from_stride, 0, 2);
        square[index] = load<Row>(source);
      }
      transpose_square<Set, Unit, Bytes>(square);
      std::byte* destination = to + unit * to_stride + row * Unit;
#pragma GCC unroll 16
      for (int index = 0; index < side; ++index, destination += to_stride) store(destination, square[index]);
    }
  }
}

template <class Set, int Unit, int Vectors>
void cut_into_panels(const Move& move) {
  using Words = typename Set::Words;
  // A few rows at a time across all panels, so that the source is read as that many sequential streams.
  constexpr std::int64_t streams = 8;
  constexpr std::int64_t panel_row = Vectors * sizeof(Words);
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  const std::int64_t panels = length * Unit / panel_row;
  for (std::int64_t first = 0; first < rows; first += streams) {
    for (std::int64_t panel = 0; panel < panels; ++panel) {
      for (std::int64_t row = first; row < least(first + streams, rows); ++row) {
        const std::byte* const source = from + row * from_stride + panel * panel_row;
#pragma GCC unroll 4
        for (std::size_t offset = 0; offset < panel_row; offset += sizeof(Words)) {
          if (offset % 64 == 0) __builtin_prefetch(source + streams * from_stride + offset);
          store(to + panel * to_stride + row * panel_row + offset, load<Words>(source + offset));
        }
      }
    }
  }
  const auto rest = static_cast<std::size_t>(length * Unit - panels * panel_row);
  for (std::int64_t row = 0; row < rows && rest != 0; ++row) {
    __builtin_memcpy(to + panels * to_stride + row * panel_row, from + row * from_stride + panels * panel_row, rest);
  }
}

}  // namespace gemmsmith::detail::cpu
