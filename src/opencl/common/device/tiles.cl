// Cuts a product into jobs, each one part of k of one tile, and takes their sums.
//
// variant: TILE_M, TILE_N, GROUPING
#pragma once

#include "opencl/common/device/formula.cl"

struct Job {
  long matrix;
  long part;
  long row;  ///< The first of the tile.
  long column;
  long first_step;
  long last_step;   ///< One past the last.
  long first_line;  ///< If groups cut m or n: the rows or columns of the job's group.
  long last_line;
};

/// With groups along m or n it is a bound, as the host's tile_slots() is.
INLINE long job_count(const struct Product* product) {
  const long rows = (product->m + TILE_M - 1) / TILE_M;
  const long columns = (product->n + TILE_N - 1) / TILE_N;
  const long matrices = product->extents.matrices;
  if (GROUPING == grouping_m) return (rows + matrices) * columns;
  return GROUPING == grouping_n ? rows * (columns + matrices) : matrices * product->parts * rows * columns;
}

/// Tiles keep their places over the whole of D, and one that several groups share is computed for each. A job whose
/// matrix is -1 is one too many.
INLINE struct Job grouped_job_at(const struct Product* product, const __global int* ends, long index) {
  const long extent = GROUPING == grouping_m ? product->m : GROUPING == grouping_n ? product->n : product->k;
  struct Job job = {-1, 0, 0, 0, 0, product->k, 0, 0};
  for (long group = 0; group < product->extents.matrices; ++group) {
    job.first_line = job.last_line;
    job.last_line = clamp((long)ends[group], job.first_line, extent);
    if (GROUPING != grouping_k && job.last_line == job.first_line) continue;
    const long top = GROUPING == grouping_m ? job.first_line / TILE_M : 0;
    const long left = GROUPING == grouping_n ? job.first_line / TILE_N : 0;
    const long rows = ((GROUPING == grouping_m ? job.last_line : product->m) + TILE_M - 1) / TILE_M - top;
    const long columns = ((GROUPING == grouping_n ? job.last_line : product->n) + TILE_N - 1) / TILE_N - left;
    if (index < rows * columns) {
      job.matrix = group;
      job.row = (top + index % rows) * TILE_M;
      job.column = (left + index / rows) * TILE_N;
      break;
    }
    index -= rows * columns;
  }
  if (GROUPING == grouping_k) {
    job.first_step = job.first_line;
    job.last_step = job.last_line;
  }
  return job;
}

/// Tiles are walked in bands of rows, so that the work-groups that run together share their operands in a cache.
INLINE struct Job job_at(const struct Product* product, long index) {
  const long rows = (product->m + TILE_M - 1) / TILE_M;
  const long columns = (product->n + TILE_N - 1) / TILE_N;
  const long slice = quotient(index, rows * columns);
  const long tile = index - slice * rows * columns;
  const long first_row = quotient(tile, product->band * columns) * product->band;
  const long height = min(product->band, rows - first_row);
  const long within = tile - first_row * columns;
  struct Job job;
  job.matrix = quotient(slice, product->parts);
  job.part = slice - job.matrix * product->parts;
  job.column = quotient(within, height);
  job.row = (first_row + within - job.column * height) * TILE_M;
  job.column *= TILE_N;
  job.first_step = job.part * product->part_depth;
  job.last_step = min(job.first_step + product->part_depth, product->k);
  return job;
}

/// `row` and `column` count from the corner of the tile, and may lie outside D.
INLINE void deliver(struct Matrix* matrix, const struct Job* job, int row, int column, Sum sum) {
  const struct Product* const product = &matrix->product;
  if (job->row + row >= product->m || job->column + column >= product->n) return;
  const long line = GROUPING == grouping_m ? job->row + row : job->column + column;
  if ((GROUPING == grouping_m || GROUPING == grouping_n) && (line < job->first_line || line >= job->last_line)) return;
  if (product->parts == 1) {
    write_element(matrix, job->row + row, job->column + column, sum);
  } else {
    const long slice = job->matrix * product->parts + job->part;
    matrix->parts[(slice * product->m + job->row + row) * product->n + job->column + column] = sum;
  }
}
