// For a few rows of A, where the time goes into reading B. Each element of B is read once, straight into registers. The
// work-items of a group share out k as well as the columns, and add their sums up in local memory, always in one order.
//
// variant: ITEMS_K x ITEMS_N work-items. The runs of A go along k.
#include "opencl/common/device/inputs.cl"
#include "opencl/common/device/tiles.cl"

/// Each work-item takes RUN steps of these columns at a time. If B's runs go along its rows, there are RUN of them.
#define OWN_COLUMNS (TILE_N / ITEMS_N)
#define B_RUNS (B_ALONG_K ? OWN_COLUMNS : RUN)

// These two take RUN steps from `step` on if `is_whole`, which is a constant and needs aligned factors, and else one.
#define STEPS (is_whole ? RUN : 1)

INLINE void fetch_block(bool is_whole, struct Run* runs, const struct Factor* b_factor, int column, long step) {
#pragma unroll
  for (int own = 0; own < B_RUNS; ++own) {
    const int down = B_ALONG_K ? 0 : own;
    runs[own] = is_whole ? fetch_whole_run(false, b_factor, column + own - down, step + down)
                         : fetch_run(false, b_factor, column + own - down, step + down, 1 - down);
  }
}

INLINE void multiply_block(bool is_whole, Sum sums[TILE_M][OWN_COLUMNS], const struct Matrix* matrix,
                           const struct Factor* a_factor, const struct Factor* b_factor, const struct Run* b_runs,
                           int column, long step) {
  Sum right[B_RUNS][RUN];
#pragma unroll
  for (int own = 0; own < B_RUNS; ++own) {
    const int down = B_ALONG_K ? 0 : own;
    decode_run(false, matrix, b_factor, &b_runs[own], column + own - down, step + down, STEPS - down, right[own]);
  }
#pragma unroll
  for (int row = 0; row < TILE_M; ++row) {
    const int line = min(row, a_factor->lines - 1);  // Rows past the edge repeat the last, and are not delivered.
    const struct Run run =
        is_whole ? fetch_whole_run(true, a_factor, line, step) : fetch_run(true, a_factor, line, step, 1);
    Sum left[RUN];
    decode_run(true, matrix, a_factor, &run, line, step, STEPS, left);
#pragma unroll
    for (int index = 0; index < RUN * OWN_COLUMNS; ++index) {
      const int down = index / OWN_COLUMNS;
      const int own = index % OWN_COLUMNS;
      if (down >= STEPS) continue;
      sums[row][own] = multiply_add(left[down], right[B_ALONG_K ? own : down][B_ALONG_K ? down : own], sums[row][own]);
    }
  }
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void skinny(PRODUCT_PARAMETERS) {
  __local Sum shares[ITEMS_K][TILE_M * TILE_N + 1];  // The padding keeps the work-items along k off a single bank.
  // Neighbouring work-items follow B's runs.
  const uint item = get_local_id(0);
  const int item_step = B_ALONG_K ? item % ITEMS_K : item / ITEMS_N;
  const int column = (B_ALONG_K ? item / ITEMS_K : item % ITEMS_N) * OWN_COLUMNS;

  for (long index = get_group_id(0); index < job_count(&product); index += get_num_groups(0)) {
    const struct Job job = job_at(&product, index);
    struct Matrix matrix = MATRIX_NUMBER(job.matrix);
    const struct Factor a_factor = factor_at(true, a, &product, job.matrix, job.row, TILE_M);
    const struct Factor b_factor = factor_at(false, b, &product, job.matrix, job.column, TILE_N);
    Sum sums[TILE_M][OWN_COLUMNS];
#pragma unroll
    for (int own = 0; own < TILE_M * OWN_COLUMNS; ++own) sums[own / OWN_COLUMNS][own % OWN_COLUMNS] = 0;

    const int stride = ITEMS_K * RUN;
    long step = job.first_step + item_step * RUN;
    struct Run runs[B_RUNS];
    if (a_factor.is_aligned && b_factor.is_aligned && column + OWN_COLUMNS <= b_factor.lines &&
        step + RUN <= job.last_step) {
      // Each pass fetches the next block before it multiplies its own. The last fetches its own again.
      for (fetch_block(true, runs, &b_factor, column, step); step + RUN <= job.last_step; step += stride) {
        struct Run next[B_RUNS];
        fetch_block(true, next, &b_factor, column, step + stride + RUN <= job.last_step ? step + stride : step);
        multiply_block(true, sums, &matrix, &a_factor, &b_factor, runs, column, step);
#pragma unroll
        for (int own = 0; own < B_RUNS; ++own) runs[own] = next[own];
      }
    }
    // What is left takes the same steps in the same order, so alignment changes no bit of the result.
    for (; step < job.last_step; step += step % RUN == RUN - 1 ? stride - RUN + 1 : 1) {
      fetch_block(false, runs, &b_factor, column, step);
      multiply_block(false, sums, &matrix, &a_factor, &b_factor, runs, column, step);
    }

#pragma unroll
    for (int own = 0; own < TILE_M * OWN_COLUMNS; ++own) {
      shares[item_step][own / OWN_COLUMNS * TILE_N + column + own % OWN_COLUMNS] =
          sums[own / OWN_COLUMNS][own % OWN_COLUMNS];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint element = item; element < TILE_M * TILE_N; element += ITEMS) {
      Sum total = shares[0][element];
      for (int share = 1; share < ITEMS_K; ++share) total += shares[share][element];
      deliver(&matrix, &job, element / TILE_N, element % TILE_N, total);
    }
    finish_matrix(&matrix);
    barrier(CLK_LOCAL_MEM_FENCE);  // The shares are still being read.
  }
}
