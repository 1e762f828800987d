// One thread's share of a product, in cache-sized blocks around a microkernel.
//
//   for each slice of the depth                 the sums gain one slice per pass
//     for each block of B's columns             packed once, stays in L2
//       for each strip of A's rows              packed on its first use, stays in L1
//         for each panel of the block           one register tile
//         after the last slice                  the strip's sums are finished while they are in L1
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/epilogue/finisher.hpp"

namespace gemmsmith::detail::cpu {

struct Blocking {
  static constexpr std::int64_t max_block_bytes = std::int64_t{768} << 10;

  const Microkernel* microkernel;
  int depth;  ///< The most steps that one slice holds: a multiple of 16 units. With k, it fixes the order of summation.
  int columns;   ///< Of a block: a multiple of the panel's width, with the block within max_block_bytes.
  bool packs_a;  ///< If not, A is read in place whenever its type and strides allow.
};

/// Some rows and columns of D, over some steps of k. The first step is a multiple of 16 units.
struct Part {
  std::int64_t row;
  std::int64_t rows;
  std::int64_t column;
  std::int64_t columns;
  std::int64_t step;
  std::int64_t depth;
};

struct Product {
  Factor a;
  Factor b;
  ConstMatrix c;
  Matrix d;
  Scalar alpha;
  Scalar beta;
  /// If set, it is given the sums in place of D, and alpha and beta must be 1 and 0.
  const Finisher* finisher = nullptr;
  /// If not empty, the products of these matrices are added up. They are laid out as `a` and `b`.
  std::span<const void* const> a_terms{};
  std::span<const void* const> b_terms{};
};

/// `scratch` is thread_scratch(). An element's bits do not depend on the part's rows and columns, or on layouts.
void multiply_blocked(const Blocking& blocking, const LineKernels& lines, const Product& product, const Part& part,
                      std::byte* scratch);

}  // namespace gemmsmith::detail::cpu
