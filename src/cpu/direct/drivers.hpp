// The loops around the direct microkernels. They take no memory but up to 64 KiB of the stack.
#pragma once

#include <algorithm>

#include "cpu/direct/direct_problem.hpp"
#include "cpu/triangle.hpp"

namespace gemmsmith::detail::cpu {

/// The longest chain of multiply-adds that a tile sums before it adds to D, as in the packed kernel.
inline constexpr std::int64_t max_chain = 256;

/// What fits in L1 beside the other operands, and in L2.
inline constexpr std::int64_t l1_share = std::int64_t{16} << 10;
inline constexpr std::int64_t l2_share = std::int64_t{192} << 10;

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

/// Whether `count` rows this far apart take more than `ways` of the few sets of L1 that they fall in.
inline bool crowds_l1(std::int64_t stride, std::int64_t count, std::int64_t ways = 8) {
  constexpr std::int64_t way_bytes = 4096;
  const std::int64_t period = std::min(stride & -stride, way_bytes);
  return period >= 256 && count * period > ways * way_bytes;
}

/// Whether several tiles would each fetch B's rows from L2, if they take `steps` of them at a time. The rows of A and D
/// usually fall in the same sets, which leaves B half of their ways.
inline bool is_b_crowded(const DirectProblem& problem, std::int64_t steps) {
  if (!crowds_l1(problem.b.row, steps, 4)) return false;
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t vectors = std::min<std::int64_t>(vectors_for(kernels, problem.n), kernels.usual_vectors);
  // Rows that fall in eight sets or more still come quickly from L2, so only many tiles repay a copy of them.
  const std::int64_t rows = problem.b.row % 1024 != 0   ? 24
                            : !kernels.is_complex       ? 6
                            : problem.b.row % 4096 != 0 ? 4
                                                        : 2;
  return problem.m * vectors > rows * kernels.usual_vectors;
}

/// Whether A is contiguous across k, and larger than `cached` bytes. It is then a stream for each step of k, and the
/// hardware follows only a few.
inline bool is_a_many_streams(const DirectProblem& problem, std::int64_t cached = l2_share) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  return problem.a.row == bytes && problem.k > DirectKernels::max_low_rank && problem.m * bytes >= 1024 &&
         problem.k * problem.a.column > cached;
}

/// An A of more bytes than this comes from main memory.
inline constexpr std::int64_t max_cached_a_bytes = std::int64_t{4} << 20;

/// Whether a few real columns of B meet such an A, far from the core. One pass over it in place then takes less time
/// than packing it, or than a staged product of the transposes.
inline bool is_narrow_beside_far_a(const DirectProblem& problem) {
  // Twelve floats or fewer would waste too much of their second vector.
  const std::int64_t fewest = problem.kernels->element_bytes == sizeof(float) ? 13 : 9;
  return problem.n >= fewest && problem.n <= 32 && !problem.kernels->is_complex && problem.k > 48 &&
         is_a_many_streams(problem, max_cached_a_bytes / 2);
}

/// Steps of k this many at a time stay in the TLB, and leave room in L1 for long enough pieces of each.
inline constexpr std::int64_t short_chain = 64;

/// Whether a few columns of tiles are faster in such blocks of k. Each tile of a large A that is contiguous across k
/// leaves part of a cache line for the next one, and a B that L1 cannot keep is read again for each band of rows.
inline bool needs_short_chains(const DirectProblem& problem) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t row_bytes = problem.n * bytes;
  if (2 * problem.k <= 3 * short_chain || problem.m <= 8 || row_bytes > 1024) return false;
  if (row_bytes <= 64) return is_narrow_beside_far_a(problem);
  return (problem.a.row == bytes && problem.m * problem.k * bytes > l2_share / 2) ||
         (problem.b.column == bytes && row_bytes > 128 && problem.k * row_bytes > 2 * l1_share);
}

/// Whether several tiles side by side would each wait for the columns of A.
inline bool is_a_worth_copying(const DirectProblem& problem) {
  const std::int64_t vectors = vectors_for(*problem.kernels, problem.n);
  // A few tiles would not repay the copy of an A that only just overflows its sets.
  return crowds_l1(problem.a.column, std::min(problem.k, max_chain), vectors > 6 ? 6 : 12) && problem.m > 3 &&
         vectors > (problem.kernels->is_complex ? 2 : 4);
}

/// Whether D's many rows fall in one or two sets of L1, so that each comes from further away.
inline bool is_d_crowded(const DirectProblem& problem) { return problem.d.row % 2048 == 0 && problem.m > 24; }

/// Whether the time goes into waiting for such rows. The hardware fetches ahead for a loop that takes them singly, and
/// not for tall tiles.
inline bool waits_for_d(const DirectProblem& problem) { return is_d_crowded(problem) && problem.k <= 12; }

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

/// Equal blocks of at most `limit` columns, in whole tiles.
inline std::int64_t block_columns(const DirectProblem& problem, std::int64_t limit) {
  if (problem.n <= limit) return problem.n;
  const std::int64_t tile = problem.kernels->usual_vectors * lanes_of(*problem.kernels);
  return EvenCut((problem.n + tile - 1) / tile, std::max<std::int64_t>(limit / tile, 1)).size * tile;
}

/// The `prefetch` for a block of a problem's columns, which cannot tell by itself that D comes from afar.
inline std::int64_t prefetch_of_blocks(const DirectProblem& problem) {
  const std::int64_t row_bytes = problem.n * problem.kernels->element_bytes;
  return row_bytes >= 4096 && problem.m * row_bytes > 1 << 20 ? 256 : 0;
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
         problem.k * problem.n * problem.kernels->element_bytes <= max_small_b_bytes && !waits_for_d(problem) &&
         (problem.k <= 4 || !(is_b_crowded(problem, problem.k) || is_a_worth_copying(problem)));
}

/// Outer products of one small matrix, in the fewest steps. C and D have contiguous rows.
void multiply_small(const DirectProblem& problem, const DirectOperands& operands);

/// Outer products in one chain, by the kernels that join the columns of B. C and D have contiguous rows.
void multiply_joining_b(const DirectProblem& problem, const DirectOperands& operands);

/// Outer products in blocks of k. B, C and D have contiguous rows.
void multiply_in_place(const DirectProblem& problem, const DirectOperands& operands);

/// Outer products with blocks of B copied to the stack, so B may have any strides. A is too if that pays.
void multiply_copying_b(const DirectProblem& problem, const DirectOperands& operands);

/// Outer products with blocks of A copied to the stack. B, C and D have contiguous rows.
void multiply_copying_a(const DirectProblem& problem, const DirectOperands& operands);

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
