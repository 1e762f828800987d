// Cuts a product into jobs, each one part of k of one tile, and takes their sums.
//
// variant: TILE_M, TILE_N
#pragma once

#include "opencl/common/device/formula.cl"

struct Job {
  long matrix;
  long part;
  long row;  ///< The first of the tile.
  long column;
  long first_step;
  long last_step;  ///< One past the last.
};

INLINE long job_count(const struct Product* product) {
  return product->extents.matrices * product->parts * ((product->m + TILE_M - 1) / TILE_M) *
         ((product->n + TILE_N - 1) / TILE_N);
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
  if (product->parts == 1) {
    write_element(matrix, job->row + row, job->column + column, sum);
  } else {
    const long slice = job->matrix * product->parts + job->part;
    matrix->parts[(slice * product->m + job->row + row) * product->n + job->column + column] = sum;
  }
}
