// One thread's share of a product, in cache-sized blocks around a microkernel.
//
//   for each k block                            the accumulators gain one k block per pass
//     for each block of B's columns             packed once, stays in L2
//       for each micro-panel of A's rows        packed on its first use, stays in L1
//         for each panel of the block           one register tile
//         after the last k block                the epilogue takes the micro-panel's accumulators while they are in L1
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "cpu/epilogue/tile_epilogue.hpp"
#include "cpu/packed/blocking.hpp"
#include "cpu/region.hpp"
#include "cpu/triangle.hpp"

namespace gemmsmith::detail::cpu {

struct BlockedOperands {
  Input a;
  Input b;
  ConstMatrix c;
  Matrix d;
  Scalar alpha;
  Scalar beta;
  /// If set, it is given the accumulators in place of D, and alpha and beta must be 1 and 0.
  const TileEpilogue* epilogue = nullptr;
  /// If not empty, the products of these matrices are added up. They are laid out as `a` and `b`.
  std::span<const void* const> a_terms{};
  std::span<const void* const> b_terms{};
  Triangle triangle = Triangle::none;
  /// If not 0, the sums are s64, though the microkernel's are s32, which hold this many steps.
  std::int64_t exact_depth = 0;
  bool conjugates_a = false;
  bool conjugates_b = false;

  /// Leaves conjugation to the microkernel, where it costs nothing, so that packing only moves elements.
  void defer_conjugation() {
    conjugates_a = std::exchange(a.matrix.conjugate, false);
    conjugates_b = std::exchange(b.matrix.conjugate, false);
  }
};

/// `scratch` is thread_scratch(). A regular input needs a region whose first step is a multiple of 16 units. An
/// element's bits do not depend on the region's rows and columns, or on layouts.
void multiply_blocked(const Blocking& blocking, const ElementwiseKernels& elementwise, const BlockedOperands& operands,
                      const Region& region, std::byte* scratch);

/// The same in a single run of k blocks, however long k is.
void multiply_unchunked(const Blocking& blocking, const ElementwiseKernels& elementwise,
                        const BlockedOperands& operands, const Region& region, std::byte* scratch);

}  // namespace gemmsmith::detail::cpu
