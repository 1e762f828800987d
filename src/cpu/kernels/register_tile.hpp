// A tile of accumulators in registers, for any algebra.
#pragma once

#include "cpu/kernels/algebras.hpp"

namespace gemmsmith::detail::cpu {

/// alpha and beta, as the tiles of one call apply them. A real one scales each part of a complex number by itself, so
/// that it turns no infinity into NaN.
template <class Algebra>
struct Scaling {
  enum class Kind : std::uint8_t {
    none,
    adds_to_c,  ///< beta is 1, and one step both scales and adds. For real numbers, that never changes the bits.
    general,
  };

  typename Algebra::Left
      alpha;  ///< For complex numbers, with the signs of conjugation, and 1 in place of a complex alpha.
  const void* complex_alpha = nullptr;
  const void* beta;
  bool is_beta_complex = false;
  Kind kind = Kind::general;

  [[gnu::always_inline]] Scaling(const void* given_alpha, const void* given_beta, bool reads_c,
                                 bool conjugates_a = false, bool conjugates_b = false)
      : beta(given_beta) {
    using Real = typename Algebra::Real;
    const auto real_alpha = load<Real>(given_alpha);
    if constexpr (Algebra::is_complex) {
      if (!Algebra::is_real(given_alpha)) complex_alpha = given_alpha;
      alpha = Algebra::signed_factor(complex_alpha == nullptr ? real_alpha : 1, conjugates_a, conjugates_b);
    } else {
      alpha = Algebra::spread(given_alpha);
    }
    if (!reads_c) {
      if (!Algebra::is_complex && real_alpha == 1) kind = Kind::none;
      return;
    }
    if constexpr (Algebra::is_complex) is_beta_complex = !Algebra::is_real(beta);
    const bool is_one_step = Algebra::is_complex ? complex_alpha == nullptr && !is_beta_complex
                                                 : real_alpha == 1 || real_alpha == static_cast<Real>(-1);
    if (is_one_step && load<Real>(beta) == 1) kind = Kind::adds_to_c;
  }
};

template <class Algebra, int Rows, int Vectors>
struct RegisterTile {
  using Lanes = typename Algebra::Lanes;

  typename Algebra::Accumulator accumulators[Rows][Vectors];

  [[gnu::always_inline]] void clear() {
#pragma GCC unroll 32
    for (int index = 0; index < Rows * Vectors; ++index)
      accumulators[index / Vectors][index % Vectors] = typename Algebra::Accumulator{};
  }

  /// Adds the outer product of the units `offset` bytes into some rows of A, and a row of B whose last vector starts
  /// `last` bytes into it.
  [[gnu::always_inline]] void accumulate(const std::byte* const (&a)[Rows], std::int64_t offset, const std::byte* b,
                                         std::int64_t last = (Vectors - 1) * sizeof(Lanes)) {
    if constexpr (Rows == 3 && Vectors == 4 && !Algebra::is_complex) {
      // This one fits sixteen registers only if it keeps A in them, and not B.
      const typename Algebra::Left left[] = {Algebra::spread(a[0] + offset), Algebra::spread(a[1] + offset),
                                             Algebra::spread(a[2] + offset)};
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) {
        const Lanes column = load_from(b, vector, last);
#pragma GCC unroll 3
        for (int row = 0; row < Rows; ++row)
          accumulators[row][vector] = Algebra::accumulate(left[row], column, accumulators[row][vector]);
      }
      return;
    }
    Lanes right[Vectors];
#pragma GCC unroll 8
    for (int vector = 0; vector < Vectors; ++vector) right[vector] = load_from(b, vector, last);
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      if constexpr (Vectors == 1 && is_native_float_code<Algebra::a_format>) {
        accumulators[row][0] = Algebra::accumulate_from(a[row] + offset, right[0], accumulators[row][0]);
      } else if constexpr (Algebra::is_complex) {
        Algebra::accumulate_row(a[row] + offset, right, accumulators[row]);
      } else {
        const auto left = Algebra::spread(a[row] + offset);
#pragma GCC unroll 8
        for (int vector = 0; vector < Vectors; ++vector) {
          accumulators[row][vector] = Algebra::accumulate(left, right[vector], accumulators[row][vector]);
        }
      }
    }
  }

  /// Takes the place of clear() and the first accumulate(), for floats. A sum may then be -0.
  struct FirstStep {
    RegisterTile& tile;

    [[gnu::always_inline]] void accumulate(const std::byte* const (&a)[Rows], std::int64_t offset, const std::byte* b,
                                           std::int64_t last) const {
      using Real = typename Algebra::Real;
#pragma GCC unroll 32
      for (int index = 0; index < count; ++index) {
        const std::byte* const left = a[index / Vectors] + offset;
        const Lanes right = load_from(b, index % Vectors, last);
        auto& sum = tile.accumulators[index / Vectors][index % Vectors];
        if constexpr (Algebra::is_complex) {
          sum = {load<Real>(left) * right, load<Real>(left + sizeof(Real)) * right};
        } else {
          sum = load<Real>(left) * right;
        }
      }
    }
  };

  /// Each vector of D becomes `updated(sum, place)`, a row at a time.
  template <class Updated>
  [[gnu::always_inline]] void update(Updated updated, std::byte* d, std::int64_t stride,
                                     std::int64_t last = (Vectors - 1) * sizeof(Lanes)) const {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row, d += stride) {
      asm("" : "+r"(d));
      Lanes values[Vectors];
#pragma GCC unroll 8
      for (int vector = 0; vector < Vectors; ++vector)
        values[vector] = updated(accumulators[row][vector], d + place(vector, last));
#pragma GCC unroll 8
      for (int vector = 0; vector < Vectors; ++vector) store(d + place(vector, last), values[vector]);
    }
  }

  [[gnu::always_inline]] void add(const RegisterTile& other) {
#pragma GCC unroll 32
    for (int index = 0; index < count; ++index) {
      auto& own = accumulators[index / Vectors][index % Vectors];
      const auto& term = other.accumulators[index / Vectors][index % Vectors];
      if constexpr (Algebra::is_complex) {
        own = {own.by_real + term.by_real, own.by_imaginary + term.by_imaginary};
      } else {
        own += term;
      }
    }
  }

  /// `c` is null if beta is zero. All of C is read before D is written, so the last vector may overlap the one before
  /// it.
  [[gnu::always_inline]] void write(const Scaling<Algebra>* scaling, const std::byte* c, std::int64_t c_stride,
                                    std::byte* d, std::int64_t d_stride,
                                    std::int64_t last = (Vectors - 1) * sizeof(Lanes)) const {
    // Nothing of this may be worked out ahead of the main loop, where it would take that loop's registers.
    asm volatile("" : "+r"(scaling), "+r"(c), "+r"(d) : : "memory");
    Lanes values[count];
    if constexpr (!Algebra::is_complex) {
      if (scaling->kind == Scaling<Algebra>::Kind::none) {
#pragma GCC unroll 32
        for (int index = 0; index < count; ++index) values[index] = accumulators[index / Vectors][index % Vectors];
        store_all(values, d, d_stride, last);
        return;
      }
    }
    if (scaling->kind == Scaling<Algebra>::Kind::adds_to_c) {
      const auto alpha = scaling->alpha;
#pragma GCC unroll 16
      for (int row = 0; row < Rows; ++row, c += c_stride) {
        asm("" : "+r"(c));
#pragma GCC unroll 8
        for (int vector = 0; vector < Vectors; ++vector) {
          values[row * Vectors + vector] =
              has_short_rows ? Algebra::scale_and_add(alpha, accumulators[row][vector], load_from(c, vector, last))
                             : Algebra::scale_and_add_to(alpha, accumulators[row][vector], c + place(vector, last));
        }
      }
    } else {
      scale_and_add(*scaling, c, c_stride, last, values);
    }
    store_all(values, d, d_stride, last);
  }

  /// Writes to `d` the tile that lies `offset` bytes into a row of tiles.
  [[gnu::always_inline]] void write(const Scaling<Algebra>& scaling, const TileRow& tiles, std::int64_t offset,
                                    std::byte* d) const {
    write(&scaling, tiles.c == nullptr ? nullptr : tiles.c + offset, tiles.c_stride, d, tiles.d_stride);
  }

 private:
  static constexpr int count = Rows * Vectors;
  static constexpr bool has_short_rows = requires { &Algebra::load_row; };

  [[gnu::always_inline]] void scale_and_add(const Scaling<Algebra>& scaling, const std::byte* c, std::int64_t c_stride,
                                            std::int64_t last, Lanes (&values)[count]) const {
    const auto alpha = scaling.alpha;
#pragma GCC unroll 32
    for (int index = 0; index < count; ++index)
      values[index] = Algebra::scale(alpha, accumulators[index / Vectors][index % Vectors]);
    if constexpr (Algebra::is_complex) {
      if (scaling.complex_alpha != nullptr) [[unlikely]] {
#pragma GCC unroll 16
        for (Lanes& value : values) value = Algebra::rotate(scaling.complex_alpha, value);
      }
      if (scaling.is_beta_complex) [[unlikely]] {
#pragma GCC unroll 16
        for (int index = 0; index < count; ++index)
          values[index] += Algebra::rotate(scaling.beta, addend(c, c_stride, index, last));
        return;
      }
    }
    if (c == nullptr) return;
    using Parts = typename Algebra::Parts;
    const auto beta = Parts::spread(scaling.beta);
#pragma GCC unroll 32
    for (int index = 0; index < count; ++index)
      values[index] = Parts::scale_and_add(beta, addend(c, c_stride, index, last), values[index]);
  }

  [[gnu::always_inline]] static void store_all(const Lanes (&values)[count], std::byte* d, std::int64_t d_stride,
                                               std::int64_t last) {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row, d += d_stride) {
      asm("" : "+r"(d));
#pragma GCC unroll 8
      for (int vector = 0; vector < Vectors; ++vector) store_in(d, vector, last, values[row * Vectors + vector]);
    }
  }

  [[gnu::always_inline]] static Lanes addend(const std::byte* c, std::int64_t stride, int index, std::int64_t last) {
    return load_from(c + index / Vectors * stride, index % Vectors, last);
  }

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

}  // namespace gemmsmith::detail::cpu
