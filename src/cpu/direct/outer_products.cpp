// Cuts a product into tiles of outer products.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "cpu/direct/blocks.hpp"
#include "cpu/direct/copy_block.hpp"
#include "cpu/direct/drivers.hpp"

namespace gemmsmith::detail::cpu {
namespace {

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

/// In vectors.
int widest_tiles(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  // Tiles of three vectors would leave half a cache line in each crowded row, which is gone before the next tile.
  if (is_d_crowded(problem) && problem.k <= 32 && !kernels.is_complex && kernels.usual_vectors == 3) return 4;
  int widest = kernels.usual_vectors;
  while (kernels.by_vectors[widest + 1] != nullptr && kernels.by_vectors[widest + 1]->max_rows >= problem.m) ++widest;
  // One pass over B in narrower tiles is faster than two.
  const bool saves_a_pass = problem.m > kernels.by_vectors[widest]->max_rows &&
                            problem.m <= kernels.by_vectors[widest - 1]->max_rows && widest > 2;
  return saves_a_pass ? widest - 1 : widest;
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
    const std::int64_t vectors = vectors_for(kernels, n);
    const EvenCut cut(vectors, widest_tiles(problem));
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

/// The bytes of a cache that D denies to itself. Rows that are a large power of two apart fall in few of its sets.
std::int64_t footprint_of_d(const DirectProblem& problem) {
  const std::int64_t period = std::min<std::int64_t>(problem.d.row & -problem.d.row, 4096);
  return problem.m * std::max(problem.n * problem.kernels->element_bytes, period);
}

/// As a DirectProblem's `prefetch`. Crowded rows would displace those in use, which pays only if they come from afar.
std::int64_t rows_ahead(const DirectProblem& problem, std::int64_t rows) {
  const bool is_near = problem.m * problem.n * problem.kernels->element_bytes <= 2 * l2_share;
  return is_d_crowded(problem) && is_near ? 0 : rows * problem.d.row;
}

/// Whether D is a few long rows, which the caches can follow all at once.
bool is_band(const DirectProblem& problem, const Tiling& tiling) {
  return problem.m <= 48 && tiling.tiles_across() >= 6;
}

/// A call for each height of the tiles. It changes the count and the steps of `tile`.
[[gnu::always_inline]] inline void multiply_column(DirectProblem& tile, const DirectOperands& top,
                                                   const OuterProductTiles& tiles, const EvenCut& rows) {
  const auto multiply_run = [&](std::int64_t first, std::int64_t height, std::int64_t count) {
    tile.count = count;
    tile.a.next = height * tile.a.row;
    tile.c.next = height * tile.c.row;
    tile.d.next = height * tile.d.row;
    call(tiles.by_rows[height], tile, top.at(tile, first, 0));
  };
  tile.b.next = 0;
  multiply_run(0, rows.size, rows.full_parts);
  if (rows.full_parts != rows.parts)
    multiply_run(rows.size * rows.full_parts, rows.size - 1, rows.parts - rows.full_parts);
}

/// Each call of a microkernel goes along a row of tiles. `corner` is where the run starts.
[[gnu::always_inline]] inline void multiply_run_along(DirectProblem& tile, const DirectOperands& corner,
                                                      const TileRun& columns, const EvenCut& rows) {
  tile.count = columns.count;
  tile.a.next = 0;
  tile.b.next = columns.extent * tile.b.column;
  tile.c.next = tile.d.next = columns.extent * tile.kernels->element_bytes;
  for (std::int64_t part = 0, row = 0; part < rows.parts; ++part) {
    const std::int64_t height = part < rows.full_parts ? rows.size : rows.size - 1;
    call(columns.tiles->by_rows[height], tile, corner.at(tile, row, 0));
    row += height;
  }
}

/// Each call goes down a column of tiles.
void multiply_run_down(DirectProblem& tile, const DirectOperands& corner, const TileRun& columns, const EvenCut& rows) {
  for (std::int64_t index = 0; index < columns.count; ++index)
    multiply_column(tile, corner.at(tile, 0, index * columns.extent), *columns.tiles, rows);
}

/// Takes `band` rows at a time. Each run of columns has tiles of its own height, so that the narrow ones are tall.
void multiply_in_bands(DirectProblem& tile, const DirectOperands& operands, const Tiling& tiling, std::int64_t band,
                       bool prefers_rows) {
  const std::int64_t m = tile.m;
  tile.fetch = input_fetch(tile);
  for (std::int64_t first = 0, height = 0; first < m; first += height) {
    height = m - first < band + tiling.max_rows() ? m - first : band;
    for (const TileRun& columns : tiling.columns()) {
      const EvenCut rows(height, columns.tiles->max_rows);
      tile.n = columns.extent;
      const DirectOperands corner = operands.at(tile, first, columns.first);
      if (prefers_rows && (columns.count > 2 || rows.parts == 1)) {
        multiply_run_along(tile, corner, columns, rows);
      } else {
        multiply_run_down(tile, corner, columns, rows);
      }
    }
  }
}

/// D is met in the order of memory, but for the few tiles at the ends of its rows.
void multiply_along_rows(const DirectProblem& problem, const DirectOperands& operands, const Tiling& tiling) {
  DirectProblem tile = copy_of(problem);
  const std::int64_t row_bytes = problem.n * problem.kernels->element_bytes;
  tile.prefetch = problem.prefetch;
  // The tiles ahead in a long row, or those below in a short one.
  if (footprint_of_d(problem) > l2_share) {
    tile.prefetch = row_bytes >= 4096                            ? 512
                    : row_bytes >= 1024 && is_d_crowded(problem) ? 192
                                                                 : rows_ahead(problem, tiling.max_rows());
  }
  multiply_in_bands(tile, operands, tiling, 12 * tiling.max_rows(), true);
}

/// B stays in L1. Many rows come in bands, which stay in a cache for the next column.
void multiply_down_columns(const DirectProblem& problem, const DirectOperands& operands, const Tiling& tiling) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const std::int64_t row_bytes = (problem.k + problem.n) * bytes;
  std::int64_t band = problem.m;
  DirectProblem tile = copy_of(problem);
  if (is_band(problem, tiling)) {
    tile.prefetch = 192;
  } else if (tiling.tiles_across() > 1 && problem.m * problem.k * bytes + footprint_of_d(problem) > l2_share) {
    // Tiles of both widths divide a multiple of three times the rows of the wider.
    const std::int64_t step = 3 * tiling.max_rows();
    band = std::max<std::int64_t>(l1_share / row_bytes / step, 2) * step;
    if (footprint_of_d(problem) > l2_share) tile.prefetch = rows_ahead(problem, band);
  }
  multiply_in_bands(tile, operands, tiling, band, false);
}

/// A row of tiles reads all of B again, and a column all of A.
bool goes_along_rows(const DirectProblem& problem, const Tiling& tiling) {
  if (is_band(problem, tiling)) {
    // Down the columns, the rows of a D from afar would add too many streams to a few that are fetched.
    const bool is_bound_by_streams = problem.prefetch != 0 && problem.k <= 2 * problem.m;
    if (fetched_streams(problem.fetch) != 0) return problem.m <= tiling.max_rows() || is_bound_by_streams;
    if (problem.m > 8 && problem.k >= 24) return false;
  }
  const bool is_bound_by_d = problem.k <= 32 && footprint_of_d(problem) > l2_share / 2;
  return tiling.tiles_across() * tiling.max_rows() > problem.m || (tiling.tiles_across() >= 6 && is_bound_by_d);
}

/// A single column of `tiles`, at most `height` rows high, which needs no Tiling.
[[gnu::always_inline]] inline void multiply_one_column(const DirectProblem& problem, const DirectOperands& operands,
                                                       const OuterProductTiles& tiles, std::int64_t height) {
  DirectProblem tile = copy_of(problem);
  tile.fetch = input_fetch(problem);
  multiply_column(tile, operands, tiles, {problem.m, std::min<std::int64_t>(height, tiles.max_rows)});
}

/// Whether the low-rank kernels take alpha and beta. Another alpha, applied to A, could overflow where the product does
/// not.
bool has_low_rank_scalars(const DirectProblem& problem, const DirectOperands& operands) {
  return std::abs(operands.alpha) == 1 && problem.alpha_imaginary == 0 && problem.beta_imaginary == 0;
}

std::int64_t matrix_bytes(const DirectProblem& problem) {
  return (problem.m * problem.k + (problem.k + problem.m) * problem.n) * problem.kernels->element_bytes;
}

/// Each call takes the same tile of a group of matrices, which stays in L1 for the other tiles.
void multiply_across_batch(const DirectProblem& problem, const DirectOperands& operands, const Tiling& tiling) {
  const std::int64_t group = l1_share / matrix_bytes(problem);
  const auto row_runs = tiling.rows(0, problem.m);
  DirectProblem tile = copy_of(problem);
  // Memory would be idle during all but the first call for a group, so each fetches its share of the next.
  const std::int64_t calls = (row_runs[0].count + row_runs[1].count) * tiling.tiles_across();
  const bool is_dense = std::max({problem.a.next, problem.b.next, problem.d.next}) <= matrix_bytes(problem);
  const bool fetches = is_dense && calls > 2 && problem.count * matrix_bytes(problem) > 4 << 20;
  for (std::int64_t first = 0; first < problem.count; first += group) {
    tile.count = std::min(group, problem.count - first);
    const DirectOperands matrices = operands.of_matrix(problem, first);
    auto fetch_share = [&, share = std::int64_t{0}]() mutable {
      if (!fetches || first + 2 * group > problem.count) return;
      const auto fetch = [&](const std::byte* start, std::int64_t next) {
        const std::int64_t bytes = group * next;
        for (std::int64_t at = share * bytes / calls; at < (share + 1) * bytes / calls; at += 64)
          __builtin_prefetch(start + bytes + at, 0, 2);
      };
      fetch(matrices.a, problem.a.next);
      fetch(matrices.b, problem.b.next);
      fetch(matrices.d, problem.d.next);
      ++share;
    };
    for (const TileRun& rows : row_runs) {
      for (const TileRun& columns : tiling.columns()) {
        tile.n = columns.extent;
        for (std::int64_t row = 0; row < rows.count; ++row) {
          for (std::int64_t column = 0; column < columns.count; ++column) {
            fetch_share();
            call(columns.tiles->by_rows[rows.extent], tile,
                 matrices.at(problem, rows.first + row * rows.extent, columns.first + column * columns.extent));
          }
        }
      }
    }
  }
}

/// For is_small_matrix(), with a B that the tiles can read. It changes `tile`, which is the whole problem at first.
[[gnu::always_inline]] inline void multiply_small_in_tiles(DirectProblem& tile, const DirectOperands& operands) {
  const DirectKernels& kernels = *tile.kernels;
  const std::int64_t m = tile.m;
  const std::int64_t n = tile.n;
  const std::int64_t vectors = vectors_for(kernels, n);
  if (is_one_tile_wide(tile)) {
    const OuterProductTiles& tiles = *spanning_tiles(tile);
    if (m <= tiles.max_rows) {
      call(tiles.by_rows[m], tile, operands);
    } else {
      multiply_column(tile, operands, tiles, {m, tiles.max_rows});
    }
    return;
  }
  const EvenCut columns(vectors, widest_tiles(tile));
  const std::int64_t lanes = lanes_of(kernels);
  const auto multiply_run = [&](std::int64_t first, std::int64_t width, std::int64_t count,
                                const OuterProductTiles& tiles) {
    const EvenCut rows(m, tiles.max_rows);
    tile.n = width;
    const DirectOperands corner = operands.at(tile, 0, first);
    if (count == 1) {
      multiply_column(tile, corner, tiles, rows);
    } else if (count * (rows.full_parts == rows.parts ? 1 : 2) > rows.parts) {
      multiply_run_along(tile, corner, {first, width, count, &tiles}, rows);
    } else {
      multiply_run_down(tile, corner, {first, width, count, &tiles}, rows);
    }
  };
  const std::int64_t narrow = columns.parts - columns.full_parts;
  const std::int64_t first = narrow * (columns.size - 1) * lanes;
  const std::int64_t width = columns.size * lanes;
  const std::int64_t whole = columns.full_parts - (vectors * lanes == n ? 0 : 1);
  if (narrow != 0) multiply_run(0, width - lanes, narrow, *kernels.by_vectors[columns.size - 1]);
  if (whole != 0) multiply_run(first, width, whole, *kernels.by_vectors[columns.size]);
  if (whole != columns.full_parts)
    multiply_run(first + whole * width, n - first - whole * width, 1, *kernels.by_vectors[columns.size]);
}

/// Of the blocks of k, for a B that is not streamed.
std::int64_t max_depth_in_place(const DirectProblem& problem) {
  const DirectKernels& kernels = *problem.kernels;
  // A thin Gram matrix reads both operands many times over, so a block of each stays in L1.
  if (problem.k > max_chain && single_tile(problem) == nullptr && problem.a.column != kernels.element_bytes)
    return std::clamp<std::int64_t>(3 * l1_share / 2 / ((problem.m + problem.n) * kernels.element_bytes), 32,
                                    max_chain);
  if (needs_short_chains(problem)) return short_chain;
  const std::int64_t accumulators = problem.m * vectors_for(kernels, problem.n) * (kernels.is_complex ? 2 : 1);
  return accumulators <= DirectKernels::max_waiting_accumulators ? 2 * max_chain : max_chain;
}

}  // namespace

bool streams_b(const DirectProblem& problem) {
  const std::int64_t row_bytes = problem.n * problem.kernels->element_bytes;
  // Under a single real row, tiles do so little with B that they wait for any cache. They cross it against its grain.
  const bool waits_for_b = problem.m == 1 && !problem.kernels->is_complex && row_bytes > 1024;
  return problem.m <= 8 && row_bytes >= 1024 &&
         (waits_for_b ? problem.k > DirectKernels::max_low_rank : row_bytes * problem.k > max_cached_bytes);
}

void multiply_tiles(const DirectProblem& problem, const DirectOperands& operands) {
  if (const OuterProductTiles* const tiles = spanning_tiles(problem); tiles != nullptr && problem.count == 1) {
    if (waits_for_d(problem)) {
      // The deeper a tile, the more rows it needs to keep its multiply-adds from waiting for each other.
      multiply_one_column(problem, operands, *tiles, std::max<std::int64_t>((problem.k - 1) / 2, 1));
      return;
    }
    if (is_one_tile_wide(problem)) {
      multiply_one_column(problem, operands, *tiles, problem.m);
      return;
    }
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
  // Sixteen registers hold only one such row of A, and its sweep is slower than the tiles that add to D.
  const bool is_deep_update = problem.kernels->is_complex && problem.kernels->usual_vectors == 3 && problem.k > 4 &&
                              problem.m > 8 && operands.c == operands.d && operands.beta == 1;
  const bool sweeps_rows = waits_for_d(problem)
                               ? problem.k <= DirectKernels::max_low_rank && spanning_tiles(problem) == nullptr
                               : is_low_rank(problem) && !is_deep_update;
  if (!sweeps_rows || !has_low_rank_scalars(problem, operands)) {
    multiply_tiles(problem, operands);
    return;
  }
  for (std::int64_t matrix = 0; matrix < problem.count; ++matrix)
    call(problem.kernels->low_rank[problem.k], problem, operands.of_matrix(problem, matrix));
}

void multiply_small(const DirectProblem& problem, const DirectOperands& operands) {
  // Each row of the copy is padded to whole vectors.
  alignas(64) std::array<std::byte, max_small_b_bytes + small_extent_limit * 64> copy;
  const DirectKernels& kernels = *problem.kernels;
  const std::int64_t bytes = kernels.element_bytes;
  DirectProblem tile = copy_of(problem);
  DirectOperands own = operands;
  if (problem.b.column != bytes && problem.n != 1) {
    tile.b = {row_bytes_of_copy(kernels, problem.n), bytes, 0};
    copy_block(kernels, copy.data(), tile.b.row, operands.b, problem.b, problem.k, problem.n);
    own.b = copy.data();
  }
  if (is_low_rank(problem) && has_low_rank_scalars(problem, operands)) {
    call(kernels.low_rank[problem.k], tile, own);
    return;
  }
  multiply_small_in_tiles(tile, own);
}

void multiply_joining_b(const DirectProblem& problem, const DirectOperands& operands) {
  DirectProblem joined = copy_of(problem);
  joined.kernels = problem.kernels->joining;
  if (problem.count != 1 || problem.n >= small_extent_limit) {
    multiply_tiles(joined, operands);
    return;
  }
  // The widest tiles take one call, and the columns that are left another.
  const bool is_one_row = problem.m == 1;
  const std::int64_t whole = is_one_row ? problem.n / 6 : problem.n / 4;
  const std::int64_t width = is_one_row ? 6 : 4;
  if (whole != 0) {
    joined.n = width;
    multiply_run_along(joined, operands, {0, width, whole, joined.kernels->by_vectors[width / 2]},
                       {problem.m, problem.m});
  }
  joined.n = problem.n - whole * width;
  joined.count = 1;
  if (joined.n != 0) call(single_tile(joined), joined, operands.at(joined, 0, whole * width));
}

void multiply_in_place(const DirectProblem& problem, const DirectOperands& operands) {
  const std::int64_t bytes = problem.kernels->element_bytes;
  const InputFetch fetch = input_fetch(problem);
  std::int64_t streams = fetched_streams(fetch);
  // A few rows at a time from L2 pay only with the low-rank kernels.
  if (streams == 0 && streams_b(problem) &&
      (has_low_rank_scalars(problem, operands) || problem.k * problem.n * bytes > max_cached_bytes))
    streams = crowds_l1(problem.b.row, streamed_rows(problem)) ? 8 : streamed_rows(problem);
  const std::int64_t depth = EvenCut(problem.k, streams != 0 ? streams : max_depth_in_place(problem)).size;
  // What a later block or tile uses again must stay in L2.
  const std::int64_t kept_rows =
      streams != 0 && problem.m < problem.n ? problem.m + std::min<std::int64_t>(depth, 12) : depth;
  for_each_block(problem, operands, {l2_share / (kept_rows * bytes), depth, fetch, true},
                 [](const DirectProblem& block, const DirectOperands& own, std::int64_t /*column*/) {
                   multiply_block(block, own);
                 });
}

}  // namespace gemmsmith::detail::cpu
