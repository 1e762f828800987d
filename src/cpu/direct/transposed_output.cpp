// Computes D' = B' * A' in tiles that transpose their sums, where only that way has vectors along a large input.
#include <algorithm>
#include <array>

#include "cpu/direct/choice.hpp"
#include "cpu/direct/copy_block.hpp"
#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Both heights of the tiles that go down divide it.
constexpr std::int64_t transposing_band = TransposingTiles::max_rows * TransposingTiles::narrow_rows / 2;

/// One matrix of a few rows of whole tiles. A band of B stays in L1 for all of them.
void transpose_along_rows(const DirectProblem& problem, const DirectOperands& operands) {
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t width = 2 * lanes_of(kernels);
  const EvenCut rows(problem.m, TransposingTiles::max_rows);
  const std::int64_t tile_bytes = (problem.k + problem.m) * width * kernels.element_bytes;
  const std::int64_t band = rows.parts == 1 ? problem.n : std::max<std::int64_t>(l1_share / tile_bytes, 1) * width;
  DirectProblem tile = copy_of(problem);
  tile.a.next = 0;
  tile.b.next = width * problem.b.column;
  tile.c.next = width * problem.c.column;
  tile.d.next = width * problem.d.column;
  for (std::int64_t column = 0; column < problem.n; column += band) {
    tile.count = std::min(band, problem.n - column) / width;
    for (std::int64_t part = 0, row = 0; part < rows.parts; ++part) {
      const std::int64_t height = part < rows.full_parts ? rows.size : rows.size - 1;
      call(kernels.transposing->along[height], tile, operands.at(problem, row, column));
      row += height;
    }
  }
}

/// One matrix of a few columns of whole tiles. A band of A stays in L2 for all of them, and a copy of B in L1.
[[gnu::noinline]] void transpose_down_columns(const DirectProblem& problem, DirectOperands operands) {
  alignas(64) std::array<std::byte, l1_share> copy;
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t bytes = kernels.element_bytes;
  const std::int64_t lanes = lanes_of(kernels);
  DirectProblem tile = copy_of(problem);
  tile.b = {row_bytes_of_copy(kernels, problem.n), bytes, 0};
  const std::int64_t half = lanes / 2;
  const std::int64_t before_last_half = tile.b.row / bytes - half;
  copy_block(kernels, copy.data(), tile.b.row, operands.b, problem.b, problem.k, before_last_half);
  copy_block(kernels, copy.data() + before_last_half * bytes, tile.b.row, operands.at(problem, 0, problem.n - half).b,
             problem.b, problem.k, half);
  operands.b = copy.data();
  const std::int64_t band = problem.n <= 2 * lanes
                                ? problem.m
                                : (l2_share / 3 / (transposing_band * problem.k * bytes) + 1) * transposing_band;
  for (std::int64_t row = 0; row < problem.m; row += band) {
    for (std::int64_t column = 0; column < problem.n; column += 2 * lanes) {
      tile.n = std::min(problem.n - column, 2 * lanes);
      const bool is_narrow = tile.n <= lanes;
      const std::int64_t height = is_narrow ? TransposingTiles::narrow_rows : TransposingTiles::max_rows;
      tile.count = std::min(band, problem.m - row) / height;
      tile.a.next = height * problem.a.row;
      tile.c.next = tile.d.next = height * bytes;
      tile.prefetch = std::max<std::int64_t>(tile.a.next, 1024);
      call(is_narrow ? kernels.transposing->narrow_down : kernels.transposing->down, tile,
           operands.at(tile, row, column));
    }
  }
}

/// `whole` is the first rows and columns of the problem. The rest has too few for a tile, and goes the usual way.
template <class Transpose>
void multiply_whole_tiles(const DirectProblem& problem, const DirectOperands& operands, std::int64_t rows_left,
                          std::int64_t columns_left, Transpose transpose) {
  DirectProblem whole = copy_of(problem, true);
  whole.m -= columns_left;
  whole.n -= rows_left;
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix)
    transpose(whole, operands.of_matrix(problem, matrix).swapped());
  if (rows_left + columns_left == 0) return;
  DirectProblem rest = copy_of(problem);
  (rows_left != 0 ? rest.m : rest.n) = rows_left + columns_left;
  call(choose_unstaged(rest), rest, operands.at(problem, problem.m - rest.m, problem.n - rest.n));
}

}  // namespace

void multiply_few_columns_transposed(const DirectProblem& problem, const DirectOperands& operands) {
  multiply_whole_tiles(problem, operands, problem.m % (2 * lanes_of(*problem.kernels)), 0, transpose_along_rows);
}

void multiply_few_rows_transposed(const DirectProblem& problem, const DirectOperands& operands) {
  multiply_whole_tiles(problem, operands, 0, problem.n % transposing_band, transpose_down_columns);
}

}  // namespace gemmsmith::detail::cpu
