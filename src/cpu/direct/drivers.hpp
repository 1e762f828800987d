// The loops around the direct microkernels. They take no memory but up to 64 KiB of the stack.
#pragma once

#include "cpu/direct/direct_problem.hpp"
#include "cpu/triangle.hpp"

namespace gemmsmith::detail::cpu {

/// The longest chain of multiply-adds that a tile sums before it adds to D, as in the packed kernel.
inline constexpr std::int64_t max_chain = 256;

/// Whether B is so large, and so seldom used again, that it is best read a few whole rows at a time.
bool streams_b(const DirectProblem& problem);

/// The microkernel for a problem that is one tile of outer products, or null.
inline DirectFunction single_tile(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t vectors = vectors_for(kernels, problem.n);
  if (vectors > DirectKernels::max_vectors) return nullptr;
  const auto* const tiles = problem.n < lanes_of(kernels) ? kernels.by_columns[problem.n] : kernels.by_vectors[vectors];
  return tiles != nullptr && problem.m <= tiles->max_rows ? tiles->by_rows[problem.m] : nullptr;
}

/// Outer products in one chain. B, C and D have contiguous rows.
void multiply_tiles(const DirectProblem& problem, const DirectOperands& operands);

/// The same in blocks of k.
void multiply_in_place(const DirectProblem& problem, const DirectOperands& operands);

/// Outer products with blocks of B copied to the stack, so B may have any strides.
void multiply_copying_b(const DirectProblem& problem, const DirectOperands& operands);

/// Dot products along a k of at least one vector. B is contiguous along k, and A is copied to the stack unless it is
/// too.
void multiply_dots(const DirectProblem& problem, const DirectOperands& operands);

/// A larger triangle is faster packed, where the tiles outside it are skipped.
inline constexpr std::int64_t max_direct_triangle = 16;

/// Computes blocks of A * B on the stack and adds them to D afterwards, so C and D may have any strides. A long k is
/// summed in chunks, which keeps the error of a sum of 2^20 terms near that of a few hundred.
void multiply_staged(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle = Triangle::none);

}  // namespace gemmsmith::detail::cpu
