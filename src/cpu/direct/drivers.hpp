// The loops around the direct microkernels. They take no memory but up to 64 KiB of the stack.
#pragma once

#include <algorithm>

#include "cpu/direct/direct_problem.hpp"
#include "cpu/triangle.hpp"

namespace gemmsmith::detail::cpu {

/// The longest chain of multiply-adds that a tile sums before it adds to D, as in the packed kernel.
inline constexpr std::int64_t max_chain = 256;

/// Main memory serves few streams best, but more rows of A need deeper tiles.
inline std::int64_t streamed_rows(const DirectProblem& problem) {
  return problem.m == 1 ? DirectKernels::max_low_rank : 12;
}

/// Whether B is so large, and so seldom used again, that it is best read streamed_rows() whole rows at a time.
bool streams_b(const DirectProblem& problem);

/// Whether an input is large, with a few steps of k in each page. Tiles cross those in an order that the hardware does
/// not foresee, so they fetch their next block of k themselves.
inline bool fetches_next_block(const DirectProblem& problem) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const auto is_such = [&](std::int64_t extent, std::int64_t stride) {
    return stride == bytes && extent * bytes > 256 && extent * bytes <= 2048 && problem.k * extent * bytes > 3 << 20;
  };
  return is_such(problem.n, problem.b.column) || is_such(problem.m, problem.a.row);
}

/// Whether `count` rows this far apart outnumber the ways of the few sets of L1 that they fall in.
inline bool crowds_l1(std::int64_t stride, std::int64_t count) {
  constexpr std::int64_t way_bytes = 4096;
  constexpr std::int64_t ways = 8;
  const std::int64_t period = std::min(stride & -stride, way_bytes);
  return period >= 256 && count * period > ways * way_bytes;
}

/// The microkernels that span all of n, or null.
inline const OuterProductTiles* spanning_tiles(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  if (problem.n < lanes_of(kernels)) return kernels.by_columns[problem.n];
  const std::int64_t vectors = vectors_for(kernels, problem.n);
  return vectors > DirectKernels::max_vectors ? nullptr : kernels.by_vectors[vectors];
}

/// Whether tiles that span all of n are as efficient as any.
inline bool is_one_tile_wide(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t vectors = vectors_for(kernels, problem.n);
  return vectors <= kernels.usual_vectors ||
         (vectors == 4 && kernels.by_vectors[4] != nullptr && kernels.by_vectors[4]->max_rows >= 3);
}

inline bool is_low_rank(const DirectProblem& problem) {
  return problem.k <= DirectKernels::max_low_rank &&
         vectors_for(*problem.kernels, problem.n) >= std::max<std::int64_t>(5, problem.k + 2);
}

/// The microkernel for a problem that is one tile of outer products, or null.
inline DirectFunction single_tile(const DirectProblem& problem) {
  const OuterProductTiles* const tiles = spanning_tiles(problem);
  return tiles != nullptr && problem.m <= tiles->max_rows ? tiles->by_rows[problem.m] : nullptr;
}

/// Outer products in one chain. B, C and D have contiguous rows.
void multiply_tiles(const DirectProblem& problem, const DirectOperands& operands);

/// The same, but a low-rank update may be summed in another order.
void multiply_block(const DirectProblem& problem, const DirectOperands& operands);

inline constexpr std::int64_t small_extent_limit = 64;
inline constexpr std::int64_t max_small_b_bytes = std::int64_t{8} << 10;

/// Whether one product stays in L1 as it lies, so that no order of its tiles is better than another.
inline bool is_small_matrix(const DirectProblem& problem) {
  return (problem.m | problem.n | problem.k) < small_extent_limit && problem.count == 1 &&
         problem.k * problem.n * problem.kernels->element_bytes <= max_small_b_bytes &&
         (problem.k <= 8 || !(crowds_l1(problem.b.row, problem.k) || crowds_l1(problem.a.column, problem.k)));
}

/// Outer products of one small matrix, in the fewest steps. C and D have contiguous rows.
void multiply_small(const DirectProblem& problem, const DirectOperands& operands);

/// The same in blocks of k.
void multiply_in_place(const DirectProblem& problem, const DirectOperands& operands);

inline constexpr std::int64_t max_copied_a_bytes = std::int64_t{16} << 10;

/// Whether A is small and its columns crowd L1. Every tile reads a few bytes of each, so it is copied along with B.
inline bool is_a_worth_copying(const DirectProblem& problem) {
  return problem.m >= 16 && problem.count == 1 && crowds_l1(problem.a.column, problem.k) &&
         problem.m * problem.k * problem.kernels->element_bytes <= max_copied_a_bytes;
}

/// Outer products with blocks of B copied to the stack, so B may have any strides.
void multiply_copying_b(const DirectProblem& problem, const DirectOperands& operands);

/// Dot products along a k of at least one vector. B is contiguous along k, and A is copied to the stack unless it is
/// too.
void multiply_dots(const DirectProblem& problem, const DirectOperands& operands);

/// A single dot product, with any strides. It is fastest if a contiguous operand is B.
void multiply_strided_dot(const DirectProblem& problem, const DirectOperands& operands);

inline constexpr std::int64_t max_short_column = 8;

/// One row of f64 times a B with contiguous columns of 2 to max_short_column elements. C and D are contiguous.
void multiply_short_columns(const DirectProblem& problem, const DirectOperands& operands);

/// The largest triangle that multiply_triangle() takes with any k and any strides.
inline constexpr std::int64_t max_staged_triangle = 16;
/// Of one of its k blocks of B, which stays in L1.
inline constexpr std::int64_t triangle_block_bytes = std::int64_t{32} << 10;
/// With a longer k than this, the triangle's square must fit the stage.
inline constexpr std::int64_t max_triangle_chunk = 32768;
inline constexpr std::int64_t stage_bytes = std::int64_t{16} << 10;

void multiply_triangle(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle);

/// D = alpha * stage + beta * C, where the stage has `rows` tight rows of `columns`. A triangle starts at its corner.
void add_stage(const DirectProblem& problem, const DirectOperands& operands, const std::byte* stage, std::int64_t rows,
               std::int64_t columns, Triangle triangle);

/// Computes blocks of A * B on the stack and adds them to D afterwards, so C and D may have any strides. A long k is
/// summed in chunks, which keeps the error of a sum of 2^20 terms near that of a few hundred.
void multiply_staged(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle = Triangle::none);

}  // namespace gemmsmith::detail::cpu
