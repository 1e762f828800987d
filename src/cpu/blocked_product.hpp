// One thread's share of a product, in cache-sized blocks around a microkernel.
//
//   for each slice of the depth                 D gains one slice's sum per pass
//     for each block of B's columns             packed once, stays in L2
//       for each strip of A's rows              packed on its first use, stays in L1
//         for each panel of the block           one register tile
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/matrix.hpp"
#include "cpu/microkernel.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::detail::cpu {

struct Blocking {
  static constexpr std::int64_t max_block_bytes = std::int64_t{768} << 10;

  const Microkernel* microkernel;
  DType compute;
  int depth;     ///< The most that one slice holds. With k, it fixes the order of summation.
  int columns;   ///< Of a block: a multiple of the panel's width, with depth * columns within max_block_bytes.
  bool packs_a;  ///< If not, A is read in place whenever its type and strides allow.
};

struct Product {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  ConstMatrix a;
  ConstMatrix b;
  ConstMatrix c;
  Matrix d;
  Scalar alpha;
  Scalar beta;
};

/// `scratch` is thread_scratch(). An element's bits do not depend on the product's m, n or layouts.
void multiply_blocked(const Blocking& blocking, const Product& product, std::byte* scratch);

}  // namespace gemmsmith::detail::cpu
