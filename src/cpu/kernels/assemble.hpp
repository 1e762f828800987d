// Instantiates every function of a Microkernel for one instruction set and tile.
#pragma once

#include <utility>

#include "cpu/kernels/pack.hpp"
#include "cpu/kernels/strip.hpp"
#include "cpu/microkernel.hpp"

namespace gemmsmith::detail::cpu {

template <class Simd, int Rows, int Vectors>
consteval Microkernel assemble() {
  static_assert(Rows <= Microkernel::max_rows && Vectors <= Microkernel::max_vectors);
  Microkernel kernel{.rows = Rows,
                     .lanes = Simd::lanes,
                     .vectors = Vectors,
                     .multiply = {},
                     .pack_a_from_contiguous_width = pack_from_contiguous_width<Simd, Rows>,
                     .pack_b_from_contiguous_width = pack_from_contiguous_width<Simd, Vectors * Simd::lanes>,
                     .pack_b_from_contiguous_depth = pack_from_contiguous_depth<Simd, Vectors * Simd::lanes>};
  [&]<int... Index>(std::integer_sequence<int, Index...>) {
    ((kernel.multiply[Index % 2][Index / 2 % Rows][Index / 2 / Rows] =
          multiply_strip<Simd, Vectors, Index / 2 % Rows + 1, Index / 2 / Rows + 1, Index % 2 == 1>),
     ...);
  }(std::make_integer_sequence<int, 2 * Rows * Vectors>{});
  return kernel;
}

}  // namespace gemmsmith::detail::cpu
