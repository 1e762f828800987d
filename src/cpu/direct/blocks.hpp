// Cuts a product of outer products into blocks that stay in a cache.
#pragma once

#include <algorithm>

#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {

struct BlockLimits {
  std::int64_t columns;
  std::int64_t depth;
  InputFetch fetch;
  bool finishes_columns;  ///< All of k comes before the next columns. Otherwise all columns come before more of k.
};

/// Calls `visit(block, operands, column)` for equal blocks of whole tiles. Those after the first of k add to D.
template <class Visit>
void for_each_block(const DirectProblem& problem, const DirectOperands& operands, const BlockLimits& limits,
                    Visit visit) {
  const std::int64_t tile = problem.kernels->usual_vectors * lanes_of(*problem.kernels);
  const std::int64_t columns =
      problem.n <= limits.columns
          ? problem.n
          : EvenCut((problem.n + tile - 1) / tile, std::max<std::int64_t>(limits.columns / tile, 1)).size * tile;
  const std::int64_t row_bytes = problem.n * problem.kernels->element_bytes;
  // Many shallow blocks meet the same rows of D, so a band of those stays in L2. Tiles of any usual height divide it.
  const bool has_bands = fetched_streams(limits.fetch) != 0 && limits.depth < problem.k;
  const std::int64_t band = has_bands ? std::max<std::int64_t>(l2_share / row_bytes / 24, 8) * 24 : problem.m;
  DirectProblem block = copy_of(problem);
  block.count = 1;
  block.fetch = limits.fetch;
  // A block cannot tell by itself that D comes from afar.
  block.prefetch = row_bytes >= 4096 && problem.m * row_bytes > 1 << 20 ? 256 : 0;
  const auto visit_block = [&](const DirectOperands& matrix, std::int64_t row, std::int64_t column, std::int64_t step) {
    block.m = std::min(band, problem.m - row);
    block.n = std::min(columns, problem.n - column);
    block.k = std::min(limits.depth, problem.k - step);
    block.c = problem.c;
    block.beta_imaginary = problem.beta_imaginary;
    DirectOperands own = matrix.at(problem, row, column, step);
    if (step != 0) add_to_d(block, own);
    visit(block, own, column);
  };
  std::int64_t column = 0;
  std::int64_t step = 0;
  const auto next_step = [&] { return (step = step + limits.depth < problem.k ? step + limits.depth : 0) != 0; };
  const auto next_column = [&] { return (column = column + columns < problem.n ? column + columns : 0) != 0; };
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix) {
    for (std::int64_t row = 0; row < problem.m; row += band) {
      do visit_block(operands.of_matrix(problem, matrix), row, column, step);
      while (limits.finishes_columns ? next_step() || next_column() : next_column() || next_step());
    }
  }
}

}  // namespace gemmsmith::detail::cpu
