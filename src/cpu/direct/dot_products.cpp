// Cuts a product into tiles of dot products.
#include <algorithm>
#include <array>

#include "cpu/direct/copy_block.hpp"
#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// With several tiles down D, a block of k is this long in each row, so that a tile's columns of B stay in L1.
constexpr std::int64_t shared_row_bytes = 4096;
constexpr std::int64_t copy_capacity = std::int64_t{32} << 10;

/// One block of k of one matrix, whose A is contiguous along k.
void multiply_dot_tiles(const DirectProblem& problem, const DirectOperands& operands) {
  const DirectKernels& kernels = *problem.kernels;
  const EvenCut rows(problem.m, kernels.dot_rows);
  const EvenCut columns(problem.n, problem.m == 1 ? DirectKernels::max_dot_side : kernels.dot_columns);
  DirectProblem tile = copy_of(problem);
  tile.prefetch = problem.prefetch;
  if (rows.parts == 1) {
    for (std::int64_t width = columns.size, column = 0; column < problem.n; column += tile.count * width--) {
      tile.count = column == 0 ? columns.full_parts : columns.parts - columns.full_parts;
      tile.a.next = 0;
      tile.b.next = width * problem.b.column;
      tile.c.next = width * problem.c.column;
      tile.d.next = width * problem.d.column;
      call(kernels.dot_tiles[problem.m][width], tile, operands.at(problem, 0, column));
    }
    return;
  }
  for (std::int64_t index = 0, column = 0; index < columns.parts; ++index) {
    const std::int64_t width = index < columns.full_parts ? columns.size : columns.size - 1;
    for (std::int64_t height = rows.size, row = 0; row < problem.m; row += tile.count * height--) {
      tile.count = row == 0 ? rows.full_parts : rows.parts - rows.full_parts;
      tile.a.next = height * problem.a.row;
      tile.b.next = 0;
      tile.c.next = height * problem.c.row;
      tile.d.next = height * problem.d.row;
      call(kernels.dot_tiles[height][width], tile, operands.at(problem, row, column));
    }
    column += width;
  }
}

/// In vectors.
std::int64_t max_block_depth(const DirectProblem& problem, bool copies_a) {
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t vector_bytes = lanes_of(kernels) * kernels.element_bytes;
  // Each lane is a chain of its own, and a longer one would lose accuracy.
  const std::int64_t vectors = problem.m <= kernels.dot_rows ? 2 * max_chain : shared_row_bytes / vector_bytes;
  return copies_a ? std::min(vectors, copy_capacity / problem.m / vector_bytes - 2) : vectors;
}

/// The hardware fetches ahead along a column of B, but is late for the start of each. That counts once the columns are
/// short and B has many pages.
std::int64_t columns_ahead(const DirectProblem& problem) {
  constexpr std::int64_t page = 4096;
  const std::int64_t column_bytes = problem.k * problem.kernels->element_bytes;
  if (column_bytes > page || problem.n * std::min(problem.b.column, page) <= max_near_bytes) return 0;
  return column_bytes < 512 ? 8 : 4;
}

}  // namespace

void multiply_dots(const DirectProblem& problem, const DirectOperands& operands) {
  alignas(64) std::array<std::byte, copy_capacity> copy;
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t lanes = lanes_of(kernels);
  const bool copies_a = problem.a.column != kernels.element_bytes;
  // The last block also takes what is left of a vector, so that it is never shorter than one.
  const std::int64_t depth = EvenCut(problem.k >> kernels.lane_bits, max_block_depth(problem, copies_a)).size * lanes;
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix) {
    DirectProblem block = copy_of(problem);
    block.prefetch = columns_ahead(problem) * problem.b.column;
    for (std::int64_t step = 0; step < problem.k; step += block.k) {
      block.k = problem.k - step < depth + lanes ? problem.k - step : depth;
      DirectOperands own = operands.of_matrix(problem, matrix).at(problem, 0, 0, step);
      if (step != 0) add_to_d(block, own);
      if (copies_a) {
        block.a = {(depth + lanes) * kernels.element_bytes, kernels.element_bytes, 0};
        copy_block(kernels, copy.data(), block.a.row, own.a, problem.a, block.m, block.k);
        own.a = copy.data();
      }
      multiply_dot_tiles(block, own);
    }
  }
}

}  // namespace gemmsmith::detail::cpu
