// Cuts a product into tiles of outer products.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "cpu/direct/copy_block.hpp"
#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// What fits in L1 beside the other operands, and in L2.
constexpr std::int64_t l1_share = std::int64_t{16} << 10;
constexpr std::int64_t l2_share = std::int64_t{192} << 10;

/// Equal tiles side by side, or one below another.
struct TileRun {
  std::int64_t first;
  std::int64_t extent;
  std::int64_t count;
  const OuterProductTiles* tiles = nullptr;  ///< For a run of columns.
};

/// A vector that crosses a cache line costs as much as two. So in long rows, a narrow first tile takes the columns
/// before the first aligned one of B or of D, whichever is the larger.
std::int64_t columns_to_align(const DirectProblem& problem, const DirectOperands& operands) {
  const DirectKernels& kernels = *problem.kernels;
  if (vectors_for(kernels, problem.n) < 24) return 0;
  const bool aligns_b = problem.k > 2 * problem.m || (problem.k > problem.m && problem.m <= 2);
  const std::int64_t stride = aligns_b ? problem.b.row : problem.m == 1 ? 0 : problem.d.row;
  const std::int64_t mask = lanes_of(kernels) * kernels.element_bytes - 1;
  const std::int64_t bytes = -reinterpret_cast<std::intptr_t>(aligns_b ? operands.b : operands.d) & mask;
  return (stride & mask) != 0 || bytes % kernels.element_bytes != 0 ? 0 : bytes / kernels.element_bytes;
}

/// Tiles of at most two widths and two heights, since a small tile waits on its own accumulators.
class Tiling {
 public:
  Tiling(const DirectProblem& problem, const DirectOperands& operands) {
    const DirectKernels& kernels = *problem.kernels;
    const std::int64_t lanes = lanes_of(kernels);
    if (problem.n < lanes) {
      add_columns(problem.n, 1, kernels.by_columns[problem.n]);
      return;
    }
    const std::int64_t peeled = columns_to_align(problem, operands);
    add_columns(peeled, peeled == 0 ? 0 : 1, kernels.by_columns[peeled]);
    const std::int64_t n = problem.n - peeled;
    int widest = kernels.usual_vectors;
    while (kernels.by_vectors[widest + 1] != nullptr && kernels.by_vectors[widest + 1]->max_rows >= problem.m) ++widest;
    // One pass over B in narrower tiles is faster than two.
    if (problem.m > kernels.by_vectors[widest]->max_rows && problem.m <= kernels.by_vectors[widest - 1]->max_rows &&
        widest > 2)
      --widest;
    const std::int64_t vectors = vectors_for(kernels, n);
    const EvenCut cut(vectors, widest);
    const std::int64_t overlap = vectors * lanes - n;
    // The wider ones come last, because a tile whose last vector moves back needs another before it.
    add_columns((cut.size - 1) * lanes, cut.parts - cut.full_parts, kernels.by_vectors[cut.size - 1]);
    add_columns(cut.size * lanes, cut.full_parts - (overlap == 0 ? 0 : 1), kernels.by_vectors[cut.size]);
    add_columns(cut.size * lanes - overlap, overlap == 0 ? 0 : 1, kernels.by_vectors[cut.size]);
  }

  [[nodiscard]] std::span<const TileRun> columns() const { return {columns_.data(), column_runs_}; }
  [[nodiscard]] std::int64_t tiles_across() const { return tiles_across_; }
  [[nodiscard]] std::int64_t max_rows() const { return columns().back().tiles->max_rows; }

  /// The second run may be empty.
  [[nodiscard]] std::array<TileRun, 2> rows(std::int64_t first, std::int64_t count) const {
    const EvenCut cut(count, max_rows());
    return {{{first, cut.size, cut.full_parts},
             {first + cut.size * cut.full_parts, cut.size - 1, cut.parts - cut.full_parts}}};
  }

 private:
  void add_columns(std::int64_t width, std::int64_t count, const OuterProductTiles* tiles) {
    if (count == 0) return;
    columns_[column_runs_++] = {next_column_, width, count, tiles};
    next_column_ += width * count;
    tiles_across_ += count;
  }

  std::array<TileRun, 4> columns_;
  std::size_t column_runs_ = 0;
  std::int64_t next_column_ = 0;
  std::int64_t tiles_across_ = 0;
};

/// Whether D is a few long rows, which the caches can follow all at once.
bool is_band(const DirectProblem& problem, const Tiling& tiling) {
  return problem.m <= 48 && tiling.tiles_across() >= 6;
}

/// Each call of a microkernel goes along a row of tiles, so D is met in the order of memory.
void multiply_along_rows(const DirectProblem& problem, const DirectOperands& operands, const Tiling& tiling) {
  DirectProblem tile = copy_of(problem);
  tile.a.next = 0;
  const std::int64_t row_bytes = problem.n * problem.kernels->element_bytes;
  // The tiles ahead in a long row, or those below in a short one.
  if (problem.m * row_bytes > l2_share) tile.prefetch = row_bytes >= 4096 ? 512 : tiling.max_rows() * problem.d.row;
  for (const TileRun& rows : tiling.rows(0, problem.m)) {
    for (std::int64_t index = 0; index < rows.count; ++index) {
      for (const TileRun& columns : tiling.columns()) {
        tile.n = columns.extent;
        tile.count = columns.count;
        tile.b.next = tile.c.next = tile.d.next = columns.extent * problem.kernels->element_bytes;
        call(columns.tiles->by_rows[rows.extent], tile,
             operands.at(problem, rows.first + index * rows.extent, columns.first));
      }
    }
  }
}

/// Each call goes down a column of tiles, so B stays in L1. Many rows come in blocks, which stay in a cache for the
/// next.
void multiply_down_columns(const DirectProblem& problem, const DirectOperands& operands, const Tiling& tiling) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t row_bytes = (problem.k + problem.n) * bytes;
  std::int64_t block = problem.m;
  DirectProblem tile = copy_of(problem);
  tile.b.next = 0;
  if (is_band(problem, tiling)) {
    tile.prefetch = 192;
  } else if (tiling.tiles_across() > 1 && problem.m * row_bytes > l2_share) {
    block = std::max<std::int64_t>(l1_share / row_bytes / tiling.max_rows(), 4) * tiling.max_rows();
    if (problem.m * problem.n * bytes > l2_share) tile.prefetch = block * problem.d.row;
  }
  for (std::int64_t first = 0; first < problem.m; first += block) {
    const auto row_runs = tiling.rows(first, std::min(block, problem.m - first));
    for (const TileRun& columns : tiling.columns()) {
      tile.n = columns.extent;
      for (std::int64_t index = 0; index < columns.count; ++index) {
        for (const TileRun& rows : row_runs) {
          if (rows.count == 0) continue;
          tile.count = rows.count;
          tile.a.next = rows.extent * problem.a.row;
          tile.c.next = rows.extent * problem.c.row;
          tile.d.next = rows.extent * problem.d.row;
          call(columns.tiles->by_rows[rows.extent], tile,
               operands.at(problem, rows.first, columns.first + index * columns.extent));
        }
      }
    }
  }
}

/// A row of tiles reads all of B again, and a column all of A.
bool goes_along_rows(const DirectProblem& problem, const Tiling& tiling) {
  if (is_band(problem, tiling) && problem.m > 8 && problem.k >= 24) return false;
  const bool is_bound_by_d = problem.k <= 32 && problem.m * problem.n * problem.kernels->element_bytes > l2_share / 2;
  return tiling.tiles_across() * tiling.max_rows() > problem.m || (tiling.tiles_across() >= 6 && is_bound_by_d);
}

/// Whether the problem is one matrix and a single column of the usual tiles, which needs no Tiling.
bool is_one_column(const DirectProblem& problem) { return problem.count == 1 && is_one_tile_wide(problem); }

/// It changes the problem.
[[gnu::always_inline]] inline void multiply_one_column(DirectProblem& problem, const DirectOperands& operands) {
  const OuterProductTiles* const tiles = spanning_tiles(problem);
  const EvenCut cut(problem.m, tiles->max_rows);
  const auto multiply_run = [&](std::int64_t first, std::int64_t rows, std::int64_t count) {
    problem.count = count;
    problem.a.next = rows * problem.a.row;
    problem.c.next = rows * problem.c.row;
    problem.d.next = rows * problem.d.row;
    call(tiles->by_rows[rows], problem, operands.at(problem, first, 0));
  };
  problem.b.next = 0;
  multiply_run(0, cut.size, cut.full_parts);
  if (cut.full_parts != cut.parts) multiply_run(cut.size * cut.full_parts, cut.size - 1, cut.parts - cut.full_parts);
}

std::int64_t matrix_bytes(const DirectProblem& problem) {
  return (problem.m * problem.k + (problem.k + problem.m) * problem.n) * problem.kernels->element_bytes;
}

/// Each call takes the same tile of a group of matrices, which stays in L1 for the other tiles.
void multiply_across_batch(const DirectProblem& problem, const DirectOperands& operands, const Tiling& tiling) {
  const std::int64_t group = l1_share / matrix_bytes(problem);
  const auto row_runs = tiling.rows(0, problem.m);
  DirectProblem tile = copy_of(problem);
  for (std::int64_t first = 0; first < problem.count; first += group) {
    tile.count = std::min(group, problem.count - first);
    const DirectOperands matrices = operands.of_matrix(problem, first);
    for (const TileRun& rows : row_runs) {
      for (const TileRun& columns : tiling.columns()) {
        tile.n = columns.extent;
        for (std::int64_t row = 0; row < rows.count; ++row) {
          for (std::int64_t column = 0; column < columns.count; ++column) {
            call(columns.tiles->by_rows[rows.extent], tile,
                 matrices.at(problem, rows.first + row * rows.extent, columns.first + column * columns.extent));
          }
        }
      }
    }
  }
}

/// Calls `multiply(block, operands)` for each block of at most `columns` by `depth` of B, for each matrix.
template <class Multiply>
void for_each_block_of_b(const DirectProblem& problem, const DirectOperands& operands, std::int64_t columns,
                         std::int64_t depth, Multiply multiply) {
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix) {
    for (std::int64_t column = 0; column < problem.n; column += columns) {
      DirectProblem block = copy_of(problem);
      block.count = 1;
      block.n = std::min(columns, problem.n - column);
      for (std::int64_t step = 0; step < problem.k; step += depth) {
        block.k = std::min(depth, problem.k - step);
        DirectOperands own = operands.of_matrix(problem, matrix).at(problem, 0, column, step);
        if (step != 0) add_to_d(block, own);
        multiply(block, own);
      }
    }
  }
}

/// Equal blocks of at most `limit` columns, in whole tiles.
std::int64_t block_columns(const DirectProblem& problem, std::int64_t limit) {
  if (problem.n <= limit) return problem.n;
  const std::int64_t tile = problem.kernels->usual_vectors * lanes_of(*problem.kernels);
  return EvenCut((problem.n + tile - 1) / tile, std::max<std::int64_t>(limit / tile, 1)).size * tile;
}

[[gnu::always_inline]] inline void multiply_copied(const DirectProblem& problem, const DirectOperands& operands,
                                                   std::byte* copy, std::int64_t row_bytes) {
  const std::int64_t next = problem.b.next == 0 ? 0 : problem.k * row_bytes;
  for (std::int64_t matrix = 0; matrix < (next == 0 ? 1 : problem.count); ++matrix) {
    copy_block(*problem.kernels, copy + matrix * next, row_bytes, operands.b + matrix * problem.b.next, problem.b,
               problem.k, problem.n);
  }
  DirectProblem copied = copy_of(problem);
  copied.b = {row_bytes, problem.kernels->element_bytes, next};
  const DirectOperands own{operands.a, copy, operands.c, operands.d, operands.alpha, operands.beta};
  if (const DirectFunction tile = single_tile(problem)) {
    call(tile, copied, own);
  } else if (is_one_column(copied)) {
    multiply_one_column(copied, own);
  } else {
    multiply_block(copied, own);
  }
}

[[gnu::noinline]] void multiply_with_b_copied(const DirectProblem& problem, const DirectOperands& operands) {
  constexpr std::int64_t capacity = 3 * l1_share / 2;
  alignas(64) std::array<std::byte, capacity> copy;
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t vector_bytes = lanes_of(kernels) * kernels.element_bytes;
  const std::int64_t row_bytes = vectors_for(kernels, problem.n) * vector_bytes;
  if (problem.k <= max_chain && problem.k * row_bytes <= capacity) {
    if (problem.count == 1 || problem.b.next == 0) {
      multiply_copied(problem, operands, copy.data(), row_bytes);
      return;
    }
    const std::int64_t group = std::max<std::int64_t>(capacity / 4 / (problem.k * row_bytes), 1);
    DirectProblem matrices = copy_of(problem);
    for (std::int64_t first = 0; first < problem.count; first += group) {
      matrices.count = std::min(group, problem.count - first);
      multiply_copied(matrices, operands.of_matrix(problem, first), copy.data(), row_bytes);
    }
    return;
  }
  const std::int64_t tile_bytes = std::min(row_bytes, kernels.usual_vectors * vector_bytes);
  // Contiguous rows are copied faster in longer pieces, which for a short k repays the further passes over D.
  const std::int64_t max_depth = problem.b.column == kernels.element_bytes && problem.k <= max_chain ? 64 : max_chain;
  const std::int64_t depth = EvenCut(problem.k, std::min(max_depth, capacity / tile_bytes)).size;
  const std::int64_t columns = block_columns(problem, capacity / depth / vector_bytes * lanes_of(kernels));
  for_each_block_of_b(problem, operands, columns, depth, [&](const DirectProblem& block, const DirectOperands& own) {
    multiply_copied(block, own, copy.data(), vectors_for(kernels, block.n) * vector_bytes);
  });
}

[[gnu::noinline]] void multiply_with_both_copied(const DirectProblem& problem, const DirectOperands& operands) {
  alignas(64) std::array<std::byte, max_copied_a_bytes> copy;
  const std::int64_t bytes = problem.kernels->element_bytes;
  copy_block(*problem.kernels, copy.data(), problem.m * bytes, operands.a, {problem.a.column, problem.a.row, 0},
             problem.k, problem.m);
  DirectProblem copied = copy_of(problem);
  copied.a = {bytes, problem.m * bytes, 0};
  multiply_with_b_copied(copied, {copy.data(), operands.b, operands.c, operands.d, operands.alpha, operands.beta});
}

}  // namespace

bool streams_b(const DirectProblem& problem) {
  const std::int64_t row_bytes = problem.n * problem.kernels->element_bytes;
  return problem.m <= 8 && row_bytes >= 1024 && row_bytes * problem.k > 2 * l2_share;
}

void multiply_tiles(const DirectProblem& problem, const DirectOperands& operands) {
  if (is_one_column(problem)) {
    DirectProblem column = copy_of(problem);
    multiply_one_column(column, operands);
    return;
  }
  const Tiling tiling(problem, operands);
  if (problem.count > 1 && 4 * matrix_bytes(problem) <= l1_share) {
    multiply_across_batch(problem, operands, tiling);
    return;
  }
  const auto multiply = goes_along_rows(problem, tiling) ? multiply_along_rows : multiply_down_columns;
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix)
    multiply(problem, operands.of_matrix(problem, matrix), tiling);
}

void multiply_block(const DirectProblem& problem, const DirectOperands& operands) {
  // Another alpha, applied to A, could overflow where the product does not.
  if (!is_low_rank(problem) || std::abs(operands.alpha) != 1 || problem.alpha_imaginary != 0 ||
      problem.beta_imaginary != 0) {
    multiply_tiles(problem, operands);
    return;
  }
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix)
    call(problem.kernels->low_rank[problem.k], problem, operands.of_matrix(problem, matrix));
}

void multiply_in_place(const DirectProblem& problem, const DirectOperands& operands) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const bool is_streamed = streams_b(problem);
  const std::int64_t streams = crowds_l1(problem.b.row, streamed_rows(problem)) ? 8 : streamed_rows(problem);
  // A thin Gram matrix reads both operands many times over, so a block of each stays in L1.
  const bool has_several_tiles = single_tile(problem) == nullptr;
  const std::int64_t fitting =
      std::clamp<std::int64_t>(3 * l1_share / 2 / ((problem.m + problem.n) * bytes), 32, max_chain);
  const bool waits = problem.m * vectors_for(*problem.kernels, problem.n) * (problem.kernels->is_complex ? 2 : 1) <=
                     DirectKernels::max_waiting_accumulators;
  const bool is_gram = problem.k > max_chain && has_several_tiles && problem.a.column != bytes;
  const std::int64_t depth = EvenCut(problem.k, is_streamed ? streams
                                                : is_gram   ? fitting
                                                : waits     ? 2 * max_chain
                                                            : max_chain)
                                 .size;
  // What a later block or tile uses again must stay in L2.
  const std::int64_t kept_rows = is_streamed ? problem.m + depth : depth;
  for_each_block_of_b(problem, operands, block_columns(problem, l2_share / (kept_rows * bytes)), depth, multiply_block);
}

void multiply_copying_b(const DirectProblem& problem, const DirectOperands& operands) {
  (is_a_worth_copying(problem) ? multiply_with_both_copied : multiply_with_b_copied)(problem, operands);
}

}  // namespace gemmsmith::detail::cpu
