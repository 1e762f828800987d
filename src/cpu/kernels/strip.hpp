// The register-tile loop over packed panels, for any algebra.
#pragma once

#include "cpu/kernels/algebras.hpp"

namespace gemmsmith::detail::cpu {

template <class Algebra, int Rows, int Vectors>
struct RegisterTile {
  using Lanes = typename Algebra::Lanes;

  typename Algebra::Sum sums[Rows][Vectors];

  [[gnu::always_inline]] void clear() {
#pragma GCC unroll 32
    for (int index = 0; index < Rows * Vectors; ++index)
      sums[index / Vectors][index % Vectors] = typename Algebra::Sum{};
  }

  /// Adds the outer product of the units `offset` bytes into some rows of A, and a row of B whose last vector starts
  /// `last` bytes into it.
  [[gnu::always_inline]] void accumulate(const std::byte* const (&a)[Rows], std::int64_t offset, const std::byte* b,
                                         std::int64_t last = (Vectors - 1) * sizeof(Lanes)) {
    Lanes right[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) right[vector] = load_from(b, vector, last);
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      if constexpr (Vectors == 1 && Algebra::a_format <= type_f64) {
        sums[row][0] = Algebra::accumulate_from(a[row] + offset, right[0], sums[row][0]);
      } else {
        const auto left = Algebra::spread(a[row] + offset);
#pragma GCC unroll 4
        for (int vector = 0; vector < Vectors; ++vector) {
          sums[row][vector] = Algebra::accumulate(left, right[vector], sums[row][vector]);
        }
      }
    }
  }

  /// Each row of C is read before that row of D is written, so the last vector may overlap the one before it.
  template <bool ReadsC, bool Scales = true>
  [[gnu::always_inline]] void write(const void* alpha_place, const void* beta_place, const std::byte* c,
                                    std::int64_t c_stride, std::byte* d, std::int64_t d_stride,
                                    std::int64_t last = (Vectors - 1) * sizeof(Lanes)) const {
    // Nothing of this may be worked out ahead of the main loop, where it would take that loop's registers.
    asm volatile("" : "+r"(alpha_place), "+r"(d) : : "memory");
    const auto alpha = Algebra::spread(alpha_place);
    const auto beta = Algebra::spread(beta_place);
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row, c += c_stride, d += d_stride) {
      asm("" : "+r"(d));
      Lanes values[Vectors];
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) {
        values[vector] = Algebra::total(sums[row][vector]);
        if constexpr (Scales) values[vector] = Algebra::scale(alpha, values[vector]);
        if constexpr (ReadsC) {
          const auto addend = load_from(c, vector, last);
          values[vector] = Algebra::scale_and_add(beta, addend, values[vector]);
        }
      }
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) store_in(d, vector, last, values[vector]);
    }
  }

  /// Writes to `d` the tile that lies `offset` bytes into a strip's rows.
  [[gnu::always_inline]] void finish(const Strip& strip, std::int64_t offset, std::byte* d) const {
    if (strip.c == nullptr) {
      write<false>(strip.alpha, strip.beta, nullptr, 0, d, strip.d_stride);
    } else {
      write<true>(strip.alpha, strip.beta, strip.c + offset, strip.c_stride, d, strip.d_stride);
    }
  }

 private:
  static constexpr bool has_short_rows = requires { &Algebra::load_row; };

  [[gnu::always_inline]] static Lanes load_from(const std::byte* row, int vector, std::int64_t last) {
    if constexpr (has_short_rows) {
      return Algebra::load_row(row, last);
    } else {
      return load<Lanes>(row + place(vector, last));
    }
  }

  [[gnu::always_inline]] static void store_in(std::byte* row, int vector, std::int64_t last, Lanes values) {
    if constexpr (has_short_rows) {
      Algebra::store_row(row, last, values);
    } else {
      store(row + place(vector, last), values);
    }
  }

  [[gnu::always_inline]] static std::int64_t place(int vector, std::int64_t last) {
    return Vectors > 1 && vector == Vectors - 1 ? last : vector * std::int64_t{sizeof(Lanes)};
  }
};

/// Walks through a strip's `ahead` at an even pace, and a line after another, which is an eighth faster than all its
/// lines side by side.
template <class Algebra, int Rows>
class Lookahead {
 public:
  /// fetch() will be called about `calls` times.
  Lookahead(const Strip& strip, std::int64_t calls)
      : strip_(strip), line_(strip.ahead), step_(strip.ahead_bytes / (calls + 1) + 1) {}

  [[gnu::always_inline]] void fetch() {
    if (lines_left_ == 0) return;
#pragma GCC unroll 16
    for (int index = 0; index < Rows; ++index, done_ += step_) __builtin_prefetch(line_ + done_, 0, 2);
    if (done_ < strip_.ahead_bytes) return;
    line_ += strip_.ahead_stride;
    done_ = 0;
    --lines_left_;
  }

 private:
  const Strip& strip_;
  const std::byte* line_;
  std::int64_t step_;  ///< Bytes.
  std::int64_t done_ = 0;
  int lines_left_ = Rows;
};

template <class Algebra, int PanelVectors, int Rows, int Vectors, bool LooksAhead>
[[gnu::flatten]] void multiply_tiles(const Strip& strip) {
  constexpr std::int64_t unit = sizeof(typename Algebra::Element);
  constexpr std::int64_t panel_row = PanelVectors * sizeof(typename Algebra::Lanes);
  constexpr int unroll = Rows * Vectors * sizeof(typename Algebra::Sum) >= 6 * sizeof(typename Algebra::Lanes) ? 4 : 1;
  Lookahead<Algebra, Rows> lookahead(strip, strip.panels * strip.depth * unit / 64);
  for (std::int64_t panel = 0; panel < strip.panels; ++panel) {
    std::byte* const d = strip.d + panel * panel_row;
    const std::byte* a[Rows];
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      a[row] = strip.a + row * strip.a_stride;
      for (int line = 0; line < panel_row; line += 64)
        __builtin_prefetch(d + row * strip.d_stride + panel_row - 1 - line, 1);
    }
    RegisterTile<Algebra, Rows, Vectors> tile;
    tile.clear();
    const std::byte* b = strip.b + panel * strip.panel_stride;
    const std::byte* const end = b + strip.depth * panel_row;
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
      constexpr std::int64_t line = 64 / unit * panel_row;
      while (end - b >= line) {
        lookahead.fetch();
        advance.template operator()<unroll>(b + line);
      }
    } else if constexpr (unroll > 1) {
      advance.template operator()<unroll>(b + strip.depth / unroll * unroll * panel_row);
    }
    advance.template operator()<1>(end);
    tile.finish(strip, panel * panel_row, d);
  }
}

template <class Algebra, int Rows, int Vectors>
void multiply_strip(const Strip& strip) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) {
    // After the tiles of each shape come those of whole height that look ahead.
    static constexpr void (*tiles[])(const Strip&) = {
        multiply_tiles<Algebra, Vectors, (Index / Vectors < Rows ? Index / Vectors + 1 : Rows), Index % Vectors + 1,
                       Index / Vectors == Rows>...};
    tiles[(strip.ahead_bytes != 0 && strip.rows == Rows ? Rows : strip.rows - 1) * Vectors + strip.vectors - 1](strip);
  }(std::make_integer_sequence<int, (Rows + 1) * Vectors>{});
}

}  // namespace gemmsmith::detail::cpu
