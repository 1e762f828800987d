// Moves of whole units, whatever they hold.
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// Transposes squares of units by exchanging blocks of `Block` words between rows, then blocks of half as many. The
/// side of a square is two such blocks.
template <class Set, int Unit, int Bytes, int Block = Bytes / 8, int Rows>
[[gnu::always_inline]] inline void transpose_square(Vector<float, Bytes> (&rows)[Rows]) {
  if constexpr (4 * Block >= Unit) {
    constexpr int words = Bytes / 4;
    constexpr int distance = 4 * Block / Unit;
    [&]<int... Word>(std::integer_sequence<int, Word...>) {
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row) {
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

/// Rows that span no more than this stay in L1 from one pass down them to the next, whatever their stride.
inline constexpr std::int64_t max_revisited_span = std::int64_t{24} << 10;

/// For many rows that are too short for a square.
template <class Set, int Unit>
void transpose_short_rows(const Move& move) {
  using Whole = Vector<float, Unit>;
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  const std::int64_t band = length == 1 || rows * from_stride <= max_revisited_span ? rows
                            : from_stride % 512 == 0                                ? 4
                                                                                    : 64;
  for (std::int64_t first = 0; first < rows; first += band) {
    for (std::int64_t unit = 0; unit < length; ++unit) {
      const std::byte* source = from + first * from_stride + unit * Unit;
      std::byte* place = to + unit * to_stride + first * Unit;
      std::int64_t left = least(band, rows - first);
      if constexpr (Unit == sizeof(float)) {
#pragma GCC unroll 2
        for (; left >= 4; left -= 4, source += 4 * from_stride, place += 4 * Unit)
          store(place, Set::template load_apart<float>(source, from_stride));
      }
#pragma GCC unroll 4
      for (; left != 0; --left, source += from_stride, place += Unit) store(place, load<Whole>(source));
    }
  }
}

/// For rows of at least four floats, which are too few for a square.
template <class Set>
void transpose_few_rows_of_floats(const Move& move) {
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::byte* source = from + row * from_stride;
    std::byte* place = to + row * 4;
    const auto move_four = [&](std::int64_t first) {
      Set::template store_apart<float>(place + first * to_stride, to_stride,
                                       load<Vector<float, 16>>(source + first * 4));
    };
    move_four(length - 4);
    for (std::int64_t left = length - 4; left > 0; left -= 4, source += 16, place += 4 * to_stride) move_four(0);
  }
}

/// From 32 bytes on, the loads make the first exchange, which would cross the halves of a vector.
template <class Set, int Unit, bool Prefetches, int Bytes>
[[gnu::always_inline]] inline void move_square(std::byte* to, std::int64_t to_stride, const std::byte* from,
                                               std::int64_t from_stride) {
  constexpr int side = Bytes / Unit;
  constexpr bool loads_halves = Bytes >= 32 && side > 1;
  constexpr int half = side / 2;
  Vector<float, Bytes> square[side];
#pragma GCC unroll 16
  for (int row = 0; row < (loads_halves ? half : side); ++row, from += from_stride) {
    if constexpr (Prefetches) __builtin_prefetch(from + side * from_stride, 0, 2);
    if constexpr (loads_halves) {
      const std::byte* const lower = from + half * from_stride;
      if constexpr (Prefetches) __builtin_prefetch(lower + side * from_stride, 0, 2);
      square[row] = Set::template load_joined<Bytes>(from, lower);
      square[row + half] = Set::template load_joined<Bytes>(from + Bytes / 2, lower + Bytes / 2);
    } else {
      square[row] = load<Vector<float, Bytes>>(from);
    }
  }
  transpose_square<Set, Unit, Bytes, Bytes / (loads_halves ? 16 : 8)>(square);
#pragma GCC unroll 16
  for (int row = 0; row < side; ++row, to += to_stride) store(to, square[row]);
}

/// For many short rows, half a vector of each at a time. Each vector takes two squares of that side.
template <class Set, int Unit, int Bytes>
[[gnu::flatten, gnu::noinline]] void transpose_half_vector_rows(const Move& move) {
  constexpr int half = Bytes / Unit / 2;
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  const std::int64_t lower = half * from_stride;
  const auto move_squares = [&](std::byte* place, const std::byte* source) {
    Vector<float, Bytes> squares[half];
#pragma GCC unroll 8
    for (int row = 0; row < half; ++row, source += from_stride)
      squares[row] = Set::template load_joined<Bytes>(source, source + lower);
    transpose_square<Set, Unit, Bytes, Bytes / 16>(squares);
#pragma GCC unroll 8
    for (int row = 0; row < half; ++row, place += to_stride) store(place, squares[row]);
  };
  const std::int64_t rest = length - half;
  for (std::int64_t next = 0; next < rows; next += 2 * half) {
    const std::int64_t row = least(next, rows - 2 * half);
    std::byte* const place = to + row * Unit;
    const std::byte* const source = from + row * from_stride;
    for (std::int64_t unit = 0; unit < rest; unit += half) move_squares(place + unit * to_stride, source + unit * Unit);
    move_squares(place + rest * to_stride, source + rest * Unit);
  }
}

/// The reverse, for long rows that are as many as half a vector has units, and fewer than a whole one.
template <class Set, int Unit, int Bytes>
[[gnu::flatten, gnu::noinline]] void transpose_into_half_vector_rows(const Move& move) {
  constexpr int half = Bytes / Unit / 2;
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  const std::int64_t lower = half * to_stride;
  const auto move_squares = [&](std::byte* place, const std::byte* source) {
    Vector<float, Bytes> squares[half];
#pragma GCC unroll 8
    for (int row = 0; row < half; ++row, source += from_stride) squares[row] = load<Vector<float, Bytes>>(source);
    transpose_square<Set, Unit, Bytes, Bytes / 16>(squares);
    [&]<int... Word>(std::integer_sequence<int, Word...>) {
#pragma GCC unroll 8
      for (int row = 0; row < half; ++row, place += to_stride) {
        store(place, __builtin_shufflevector(squares[row], squares[row], Word...));
        store(place + lower, __builtin_shufflevector(squares[row], squares[row], (Bytes / 8 + Word)...));
      }
    }(std::make_integer_sequence<int, Bytes / 8>{});
  };
  const std::int64_t rest = rows - half;
  for (std::int64_t next = 0; next < length; next += 2 * half) {
    const std::int64_t unit = least(next, length - 2 * half);
    move_squares(to + unit * to_stride, from + unit * Unit);
    if (rest != 0) move_squares(to + unit * to_stride + rest * Unit, from + unit * Unit + rest * from_stride);
  }
}

/// For a block that whole squares do not fit, or would cover with much overlap. It says whether it moved the block.
template <class Set, int Unit, bool Prefetches, int Bytes>
bool transpose_in_half_vectors([[maybe_unused]] const Move& move) {
  constexpr int side = Bytes / Unit;
  if constexpr (Bytes >= 32 && side >= 4) {
    if (least(move.rows, move.length) < side / 2 || move.rows + move.length < 2 * side) return false;
    if (move.rows < side) {
      transpose_into_half_vector_rows<Set, Unit, Bytes>(move);
      return true;
    }
    const bool saves_half_a_square = !Prefetches && move.length < 4 * side && (move.length - 1) % side < side / 2;
    if (move.length < side || saves_half_a_square) {
      transpose_half_vector_rows<Set, Unit, Bytes>(move);
      return true;
    }
  }
  return false;
}

/// In the largest squares that fit, down to single units.
template <class Set, int Unit, bool Prefetches, int Bytes = Set::bytes>
[[gnu::flatten]] void transpose_units(const Move& move) {
  if (transpose_in_half_vectors<Set, Unit, Prefetches, Bytes>(move)) return;
  constexpr int side = Bytes / Unit;
  const auto [to, to_stride, from, from_stride, rows, length] = move;
  if constexpr (side > 1) {
    if (rows < side || length < side) {
      transpose_units<Set, Unit, false, (Bytes > 16 ? Bytes / 2 : Unit)>(move);
      return;
    }
  } else if (length < rows) {
    transpose_short_rows<Set, Unit>(move);
    return;
  } else if (Unit == sizeof(float) && length >= 4) {
    transpose_few_rows_of_floats<Set>(move);
    return;
  }
  // The squares at the far edges overlap the ones before them.
  const auto move_line = [&](std::byte* place, std::int64_t to_step, const std::byte* source, std::int64_t from_step,
                             std::int64_t units) {
    const std::int64_t last = units - side;
    std::byte* const last_place = place + last * to_step;
    const std::byte* const last_source = source + last * from_step;
    for (std::int64_t left = last; left > 0; left -= side, place += side * to_step, source += side * from_step)
      move_square<Set, Unit, Prefetches, Bytes>(place, to_stride, source, from_stride);
    move_square<Set, Unit, Prefetches, Bytes>(last_place, to_stride, last_source, from_stride);
  };
  // A few small squares would not repay a loop of their own.
  if (!Prefetches && side == 2 && length < 16 && length < rows && rows * from_stride <= max_revisited_span) {
    for (std::int64_t next = 0; next < length; next += side) {
      const std::int64_t unit = least(next, length - side);
      move_line(to + unit * to_stride, Unit, from + unit * Unit, from_stride, rows);
    }
    return;
  }
  for (std::int64_t next = 0; next < rows && length != 0; next += side) {
    const std::int64_t row = least(next, rows - side);
    move_line(to + row * Unit, to_stride, from + row * from_stride, Unit, length);
  }
}

/// In the widest vectors that fit. The last of a row moves back to end with it.
template <class Set, int Bytes = Set::bytes>
void copy_rows(const Move& move) {
  using Words = Vector<float, Bytes>;
  auto [to, to_stride, from, from_stride, rows, length] = move;
  if constexpr (Bytes > 16) {
    if (length < Bytes) {
      copy_rows<Set, Bytes / 2>(move);
      return;
    }
  }
  const std::int64_t last = length - Bytes;
  for (; rows != 0; --rows, to += to_stride, from += from_stride) {
    for (std::int64_t at = 0; at < last; at += Bytes) {
      asm("" : "+r"(at));  // Or g++ calls memcpy.
      store(to + at, load<Words>(from + at));
    }
    store(to + last, load<Words>(from + last));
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
