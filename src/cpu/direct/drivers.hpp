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

/// An input of more bytes than this is far enough away that tiles wait for it.
inline constexpr std::int64_t max_near_bytes = std::int64_t{4} << 20;

/// Main memory serves few streams best, but more rows of A need deeper tiles.
inline std::int64_t streamed_rows(const DirectProblem& problem) {
  return problem.m == 1 ? DirectKernels::max_low_rank : 12;
}

/// Whether B is so large, and so seldom used again, that it is best read streamed_rows() whole rows at a time.
bool streams_b(const DirectProblem& problem);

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

/// An input of no more bytes than this stays in L2.
inline constexpr std::int64_t max_cached_bytes = 2 * l2_share;

/// Whether an input with `extent` lines, `stride` apart, is contiguous across k and larger than `cached` bytes. It is
/// then a stream for each step of k, and the hardware follows only a few.
inline bool is_many_streams(const DirectProblem& problem, std::int64_t extent, std::int64_t stride,
                            std::int64_t cached = max_cached_bytes) {
  return stride == problem.kernels->element_bytes && problem.k > DirectKernels::max_low_rank &&
         extent * stride >= 1024 && problem.k * extent * stride > cached;
}

/// The most such streams that tiles fetch at a time. Those of both inputs stay in the first level of the TLB.
inline constexpr std::int64_t max_streams = 40;

/// Whether the lines of `count` streams that are `step` bytes apart would displace each other in L1. They do so too if
/// the step is within an element or two of whole pages.
inline bool are_streams_crowded(std::int64_t step, std::int64_t count) {
  return ((step + 16) & 4095) <= 32 || crowds_l1(step, std::min(count, max_streams));
}

/// Tiles fetch such streams of B for at most this many rows.
inline constexpr std::int64_t max_streaming_rows = 24;

InputFetch choose_input_fetch(const DirectProblem& problem);

/// What the tiles of a problem fetch ahead. A block of it cannot tell by itself, so it is given the answer.
inline InputFetch input_fetch(const DirectProblem& problem) {
  const bool is_cached =
      std::max(problem.m, problem.n) * problem.k * problem.kernels->element_bytes <= max_cached_bytes;
  return is_cached || problem.fetch != InputFetch::none ? problem.fetch : choose_input_fetch(problem);
}

/// The steps of k in a block whose tiles fetch such streams, or 0 if they fetch none. Main memory serves few best.
inline std::int64_t fetched_streams(InputFetch fetch) {
  return fetch == InputFetch::further_along ? max_streams : fetch == InputFetch::from_memory ? 16 : 0;
}

/// Steps of k this many at a time stay in the TLB, and leave room in L1 for long enough pieces of each.
inline constexpr std::int64_t short_chain = 64;

/// Whether a few columns of tiles are faster in such blocks of k. Each tile of a large A that is contiguous across k
/// leaves part of a cache line for the next one, and a B that L1 cannot keep is read again for each band of rows.
inline bool needs_short_chains(const DirectProblem& problem) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t row_bytes = problem.n * bytes;
  if (2 * problem.k <= 3 * short_chain || problem.m <= 8 || row_bytes <= 64 || row_bytes > 1024) return false;
  if (input_fetch(problem) == InputFetch::next_rows) return false;
  return (problem.a.row == bytes && problem.m * problem.k * bytes > l2_share / 2) ||
         (problem.b.column == bytes && row_bytes > 128 && problem.k * row_bytes > 2 * l1_share);
}

/// Whether tiles are fastest with all of k at once.
inline bool is_one_chain(const DirectProblem& problem) {
  const std::int64_t streams = fetched_streams(input_fetch(problem));
  return streams != 0 ? problem.k <= streams : problem.k <= max_chain && !needs_short_chains(problem);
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

/// Of a copy of B, whose rows are padded to whole vectors.
inline std::int64_t row_bytes_of_copy(const DirectKernels& kernels, std::int64_t columns) {
  return (vectors_for(kernels, columns) << kernels.lane_bits) * kernels.element_bytes;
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

/// For 2 or more real columns, by the kernels' TransposingTiles. A is contiguous across a k of at most max_chain, and
/// has at least two vectors of rows. C and D have contiguous rows.
void multiply_few_columns_transposed(const DirectProblem& problem, const DirectOperands& operands);

/// The same for real rows that fill at least half of their last vector. A padded copy of A fits l1_share, and B has at
/// least 24 columns, which are contiguous.
void multiply_few_rows_transposed(const DirectProblem& problem, const DirectOperands& operands);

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

/// The same in the fewest steps, for one row that fits the stage, and a B with contiguous rows of at least a vector.
void multiply_staged_row(const DirectProblem& problem, const DirectOperands& operands);

/// Computes blocks of A * B on the stack and adds them to D afterwards, so C and D may have any strides. A long k is
/// summed in chunks, which keeps the error of a sum of 2^20 terms near that of a few hundred.
void multiply_staged(const DirectProblem& problem, const DirectOperands& operands, Triangle triangle = Triangle::none);

}  // namespace gemmsmith::detail::cpu
