// The one choice of a direct kernel, which plans and cpu::batch_reduce() share.
//
// A function that was chosen for some count of matrices takes no more than that.
#pragma once

#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {

inline bool has_contiguous_output(const DirectProblem& problem) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  return problem.n == 1 || (problem.c.column == bytes && problem.d.column == bytes);
}

inline bool has_contiguous_b_rows(const DirectProblem& problem) {
  return problem.n == 1 || problem.b.column == problem.kernels->element_bytes;
}

/// Whether the direct kernels are faster than those that pack.
bool is_faster_direct(const DirectProblem& problem);

bool is_triangle_faster_direct(const DirectProblem& problem);

/// A rough time on one thread.
double direct_cycles(const DirectProblem& problem);

/// The steps of k that are summed before they are added to D. It is all of them unless k is very long.
std::int64_t chunk_depth(const DirectProblem& problem);

/// The fastest way for any problem, by a model of their times.
DirectFunction choose_by_cost(const DirectProblem& problem);

/// The same among those that do not go through multiply_staged(). C and D have contiguous rows.
DirectFunction choose_unstaged(const DirectProblem& problem);

/// Tiles of outer products, in one block of k. B, C and D have contiguous rows, and k is at most max_chain.
DirectFunction choose_in_one_chain(const DirectProblem& problem);

/// One call of a microkernel, if the problem is so small that no other way can be faster. Otherwise null.
inline DirectFunction choose_if_tiny(const DirectProblem& problem) {
  return problem.k <= 16 && has_contiguous_output(problem) && has_contiguous_b_rows(problem) ? single_tile(problem)
                                                                                             : nullptr;
}

inline DirectFunction choose_direct(const DirectProblem& problem) {
  const DirectFunction tile = choose_if_tiny(problem);
  return tile != nullptr ? tile : choose_by_cost(problem);
}

/// For one matrix that is a column of equal tiles: turns the problem into those tiles, and returns their microkernel.
/// Otherwise it returns null, and changes nothing.
inline DirectFunction turn_into_tiles(DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  if (problem.m > 64 || problem.k > 64 || problem.n < lanes_of(kernels) || !is_one_tile_wide(problem) ||
      !has_contiguous_output(problem) || !has_contiguous_b_rows(problem) || is_b_crowded(problem, problem.k) ||
      waits_for_d(problem)) {
    return nullptr;
  }
  const OuterProductTiles& tiles = *spanning_tiles(problem);
  const EvenCut cut(problem.m, tiles.max_rows);
  if (cut.full_parts != cut.parts) return nullptr;
  problem.m = cut.size;
  problem.count = cut.parts;
  problem.a.next = cut.size * problem.a.row;
  problem.c.next = cut.size * problem.c.row;
  problem.d.next = cut.size * problem.d.row;
  return tiles.by_rows[cut.size];
}

/// For one matrix, whose problem it may change into an equal one. Null if the packed kernel is faster.
inline DirectFunction choose_if_faster(DirectProblem& problem) {
  if (const DirectFunction tile = choose_if_tiny(problem)) return tile;
  if (const DirectFunction tiles = turn_into_tiles(problem)) return tiles;
  return (problem.m | problem.n | problem.k) < 16 || is_faster_direct(problem) ? choose_by_cost(problem) : nullptr;
}

}  // namespace gemmsmith::detail::cpu
