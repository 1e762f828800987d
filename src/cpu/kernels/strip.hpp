// The register-tile loop, for any instruction set.
//
// `Simd` names an Element, a Vector of `lanes` of them, and load, store, broadcast, zero, multiply, multiply_add and
// transpose. Declare it in an unnamed namespace, which keeps each instruction set's instantiations to its own file.
#pragma once

#include <cstdint>

#include "cpu/microkernel.hpp"

namespace gemmsmith::detail::cpu {

template <class Simd, int Rows, int Vectors>
struct RegisterTile {
  using Element = typename Simd::Element;
  using Vector = typename Simd::Vector;

  Vector sums[Rows][Vectors];

  [[gnu::always_inline]] void clear() {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] = Simd::zero();
    }
  }

  /// Adds the outer product of a column of A and a row of B.
  [[gnu::always_inline]] void accumulate(const Element* a, std::int64_t a_row_stride, const Element* b) {
    Vector right[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) right[vector] = Simd::load(b + vector * Simd::lanes);
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      const Vector left = Simd::broadcast(a + row * a_row_stride);
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = Simd::multiply_add(left, right[vector], sums[row][vector]);
      }
    }
  }

  template <bool ReadsC>
  [[gnu::always_inline]] void store(const Strip& strip, std::int64_t column) const {
    const Vector alpha = Simd::broadcast(static_cast<const Element*>(strip.alpha));
    const Vector beta = Simd::broadcast(static_cast<const Element*>(strip.beta));
    const auto* const c = static_cast<const Element*>(strip.c);
    auto* const d = static_cast<Element*>(strip.d);
    const std::int64_t c_stride = strip.c_stride;
    const std::int64_t d_stride = strip.d_stride;
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) {
        const std::int64_t offset = column + vector * Simd::lanes;
        Vector value = Simd::multiply(alpha, sums[row][vector]);
        if constexpr (ReadsC) value = Simd::multiply_add(beta, Simd::load(c + row * c_stride + offset), value);
        Simd::store(d + row * d_stride + offset, value);
      }
    }
  }
};

template <class Simd, int PanelVectors, int Rows, int Vectors, bool DepthIsContiguous>
void multiply_strip(const Strip& strip) {
  using Element = typename Simd::Element;
  constexpr std::int64_t panel_width = PanelVectors * Simd::lanes;
  constexpr int unroll = 4;
  const std::int64_t a_row_stride = DepthIsContiguous ? strip.a_stride : 1;
  const std::int64_t a_step = DepthIsContiguous ? 1 : strip.a_stride;
  const auto* b = static_cast<const Element*>(strip.b);

  for (std::int64_t column = 0; column < strip.panels * panel_width; column += panel_width) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
      __builtin_prefetch(static_cast<Element*>(strip.d) + row * strip.d_stride + column + panel_width - 1, 1);
    }
    RegisterTile<Simd, Rows, Vectors> tile;
    tile.clear();
    const auto* a = static_cast<const Element*>(strip.a);
    const Element* const unrolled_end = b + strip.depth / unroll * unroll * panel_width;
    const Element* const end = b + strip.depth * panel_width;
    for (; b != unrolled_end; a += unroll * a_step, b += unroll * panel_width) {
#pragma GCC unroll 4
      for (int step = 0; step < unroll; ++step)
        tile.accumulate(a + step * a_step, a_row_stride, b + step * panel_width);
    }
    for (; b != end; a += a_step, b += panel_width) tile.accumulate(a, a_row_stride, b);

    if (strip.c == nullptr) {
      tile.template store<false>(strip, column);
    } else {
      tile.template store<true>(strip, column);
    }
  }
}

}  // namespace gemmsmith::detail::cpu
