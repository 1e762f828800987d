// Moves of whole units, whatever they hold.
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// Transposes a square of units by exchanging blocks of `Block` words between rows, then blocks of half as many.
template <class Set, int Unit, int Block = Set::bytes / 8>
[[gnu::always_inline]] inline void transpose_square(typename Set::Floats (&rows)[Set::bytes / Unit]) {
  if constexpr (4 * Block >= Unit) {
    constexpr int words = Set::bytes / 4;
    constexpr int distance = 4 * Block / Unit;
    [&]<int... Word>(std::integer_sequence<int, Word...>) {
#pragma GCC unroll 16
      for (int row = 0; row < Set::bytes / Unit; ++row) {
        if ((row & distance) != 0) continue;
        const auto upper = rows[row];
        const auto lower = rows[row + distance];
        rows[row] = __builtin_shufflevector(upper, lower, ((Word & Block) == 0 ? Word : words + Word - Block)...);
        rows[row + distance] =
            __builtin_shufflevector(upper, lower, ((Word & Block) == 0 ? Word + Block : words + Word)...);
      }
    }(std::make_integer_sequence<int, words>{});
    transpose_square<Set, Unit, Block / 2>(rows);
  }
}

template <class Set, int Unit>
[[gnu::flatten]] void transpose_units(const Move& move) {
  constexpr int side = Set::bytes / Unit;
  const auto [to, to_stride, from, from_stride, lines, length] = move;
  if (lines < side || length < side) {
    for (std::int64_t line = 0; line < lines; ++line) {
      for (std::int64_t unit = 0; unit < length; ++unit) {
        __builtin_memcpy(to + unit * to_stride + line * Unit, from + line * from_stride + unit * Unit, Unit);
      }
    }
    return;
  }
  // The squares at the far edges overlap the ones before them.
  for (std::int64_t next_line = 0; next_line < lines; next_line += side) {
    const std::int64_t line = least(next_line, lines - side);
    for (std::int64_t next_unit = 0; next_unit < length; next_unit += side) {
      const std::int64_t unit = least(next_unit, length - side);
      const std::byte* source = from + line * from_stride + unit * Unit;
      typename Set::Floats square[side];
#pragma GCC unroll 16
      for (int index = 0; index < side; ++index, source += from_stride) {
        __builtin_prefetch(source + side * from_stride, 0, 2);
        square[index] = load<typename Set::Floats>(source);
      }
      transpose_square<Set, Unit>(square);
      std::byte* destination = to + unit * to_stride + line * Unit;
#pragma GCC unroll 16
      for (int index = 0; index < side; ++index, destination += to_stride) store(destination, square[index]);
    }
  }
}

template <class Set, int Unit, int Vectors>
void cut_into_panels(const Move& move) {
  using Words = typename Set::Words;
  // A few lines at a time across all panels, so that the source is read as that many sequential streams.
  constexpr std::int64_t streams = 8;
  constexpr std::int64_t panel_row = Vectors * sizeof(Words);
  const auto [to, to_stride, from, from_stride, lines, length] = move;
  const std::int64_t panels = length * Unit / panel_row;
  for (std::int64_t first = 0; first < lines; first += streams) {
    for (std::int64_t panel = 0; panel < panels; ++panel) {
      for (std::int64_t line = first; line < least(first + streams, lines); ++line) {
        const std::byte* const source = from + line * from_stride + panel * panel_row;
#pragma GCC unroll 4
        for (std::size_t offset = 0; offset < panel_row; offset += sizeof(Words)) {
          if (offset % 64 == 0) __builtin_prefetch(source + streams * from_stride + offset);
          store(to + panel * to_stride + line * panel_row + offset, load<Words>(source + offset));
        }
      }
    }
  }
  const auto rest = static_cast<std::size_t>(length * Unit - panels * panel_row);
  for (std::int64_t line = 0; line < lines && rest != 0; ++line) {
    __builtin_memcpy(to + panels * to_stride + line * panel_row, from + line * from_stride + panels * panel_row, rest);
  }
}

}  // namespace gemmsmith::detail::cpu
