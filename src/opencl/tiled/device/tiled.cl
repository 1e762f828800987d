// A work-group computes a tile of D from panels of A and B in local memory, and each work-item keeps a part of the tile
// in registers. It takes any types, layouts and formula. Each element is summed in the order of k.
//
// variant: ITEMS_M x ITEMS_N work-items; DEPTH, the steps of k in a panel; WIDTH, the lanes of a vector; IS_PIPELINED,
//          which suits a GPU: two panels take turns, and the next is fetched while one is multiplied; HAS_LONG_SUMS
#include "opencl/common/device/inputs.cl"
#include "opencl/common/device/tiles.cl"

#define OWN_ROWS (TILE_M / ITEMS_M)
#define OWN_VECTORS (TILE_N / ITEMS_N / WIDTH)

#if WIDTH == 1
typedef Sum Vector;
#else
typedef JOIN(SUM, WIDTH) Vector;
#endif
union Lanes {
  Vector all;
  Sum each[WIDTH];
};

// A panel is steps of k, each with all the lines. The padding spreads a run along k over banks and cache sets.
#define PITCH(lines) ((lines) + (IS_PIPELINED ? 4 : 16))
#define PANEL_VECTORS(lines) (DEPTH * PITCH(lines) / WIDTH)
#define RUNS(lines) (DEPTH * (lines) / RUN)
#define OWN_RUNS(lines) ((RUNS(lines) + ITEMS - 1) / ITEMS)
#define FACTOR_LINES (is_a ? TILE_M : TILE_N)

// On a GPU, work-items own interleaved vectors, so that neighbours read neighbouring words. On a CPU they run one after
// another, and each keeps to as few cache lines as it can.
INLINE int row_of(int item_row, int own) {
  return IS_PIPELINED ? (own / WIDTH * ITEMS_M + item_row) * WIDTH + own % WIDTH : item_row * OWN_ROWS + own;
}
INLINE int vector_of(int item_column, int own) {
  return IS_PIPELINED ? own * ITEMS_N + item_column : item_column * OWN_VECTORS + own;
}

/// `steps` is how many the panel has. Its others, and the lines past the edge, become zeros.
INLINE struct Run fetch(bool is_a, const struct Factor* factor, int number, long first_step, int steps) {
  const struct RunPlace place = place_of_run(is_a, number, FACTOR_LINES, DEPTH);
  return fetch_run(is_a, factor, place.line, first_step + place.step, steps - place.step);
}

INLINE void stash(bool is_a, const struct Matrix* matrix, const struct Factor* factor, const struct Run* run,
                  int number, long first_step, int steps, __local Vector* panel) {
  if (RUNS(FACTOR_LINES) % ITEMS != 0 && number >= RUNS(FACTOR_LINES)) return;
  const struct RunPlace place = place_of_run(is_a, number, FACTOR_LINES, DEPTH);
  Sum values[RUN];
  decode_run(is_a, matrix, factor, run, place.line, first_step + place.step, steps - place.step, values);
  __local Sum* const start = (__local Sum*)panel + place.step * PITCH(FACTOR_LINES) + place.line;
  union Lanes lanes;
#pragma unroll
  for (int index = 0; index < RUN; ++index) {
    lanes.each[index % WIDTH] = values[index];
    if (IS_ALONG_K) start[index * PITCH(FACTOR_LINES)] = values[index];
    if (!IS_ALONG_K && index % WIDTH == WIDTH - 1) ((__local Vector*)start)[index / WIDTH] = lanes.all;
  }
}

INLINE void multiply_step(Vector sums[OWN_ROWS][OWN_VECTORS], const __local Vector* a_panel,
                          const __local Vector* b_panel, int step, int item_row, int item_column) {
  const __local Sum* const a_step = (const __local Sum*)a_panel + step * PITCH(TILE_M);
  Vector right[OWN_VECTORS];
#pragma unroll
  for (int own = 0; own < OWN_VECTORS; ++own) {
    right[own] = b_panel[step * (PITCH(TILE_N) / WIDTH) + vector_of(item_column, own)];
  }
  union Lanes lanes;
#pragma unroll
  for (int row = 0; row < OWN_ROWS; ++row) {
    if (IS_PIPELINED && row % WIDTH == 0) lanes.all = *(const __local Vector*)(a_step + row_of(item_row, row));
    const Vector left = (Vector)(IS_PIPELINED ? lanes.each[row % WIDTH] : a_step[row_of(item_row, row)]);
#pragma unroll
    for (int own = 0; own < OWN_VECTORS; ++own) sums[row][own] = multiply_add(left, right[own], sums[row][own]);
  }
}

/// Moves the sums into the totals. Only a long k has more than one chain of multiply-adds.
INLINE void end_chain(Vector sums[OWN_ROWS][OWN_VECTORS], union Lanes* totals) {
#pragma unroll
  for (int own = 0; own < OWN_ROWS * OWN_VECTORS; ++own) {
    const Vector sum = sums[own / OWN_VECTORS][own % OWN_VECTORS];
    totals[own].all = HAS_LONG_SUMS ? totals[own].all + sum : sum;
    sums[own / OWN_VECTORS][own % OWN_VECTORS] = 0;
  }
}

INLINE void deliver_vector(struct Matrix* matrix, const struct Job* job, int row, int column, const union Lanes* sums) {
#if WIDTH > 1 && STORES_SUMS
  const struct Product* const product = &matrix->product;
  if (job->row + row < product->m && job->column + column + WIDTH <= product->n && product->parts == 1 &&
      product->d.column_stride == 1 && !product->reads_c) {
    const long offset = matrix->d_first + (job->row + row) * product->d.row_stride + job->column + column;
    JOIN(vstore, WIDTH)(real_of_bits(product->alpha[0]) * sums->all, 0, (__global Sum*)matrix->d + offset);
    return;
  }
#endif
#pragma unroll 1
  for (int lane = 0; lane < WIDTH; ++lane) deliver(matrix, job, row, column + lane, sums->each[lane]);
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void tiled(PRODUCT_PARAMETERS) {
  __local Vector a_panels[1 + IS_PIPELINED][PANEL_VECTORS(TILE_M)] __attribute__((aligned(64)));
  __local Vector b_panels[1 + IS_PIPELINED][PANEL_VECTORS(TILE_N)] __attribute__((aligned(64)));
  const uint item = get_local_id(0);
  // Where they can, 32 neighbours form a block of 4 x 8, which reads the fewest distinct words.
  const uint across = IS_PIPELINED && ITEMS_N % 8 == 0 && ITEMS_M % 4 == 0 ? 8 : ITEMS_N;
  const int item_row = item / across % ITEMS_M;
  const int item_column = item / across / ITEMS_M * across + item % across;

  for (long index = get_group_id(0); index < job_count(&product); index += get_num_groups(0)) {
#if GROUP_ENDS_AUXILIARY >= 0
    const __global uchar* const ends = JOIN(auxiliary_, GROUP_ENDS_AUXILIARY) + JOIN(datum_, GROUP_ENDS_AUXILIARY);
    const struct Job job = grouped_job_at(&product, (const __global int*)ends, index);
    if (job.matrix < 0) break;
#else
    const struct Job job = job_at(&product, index);
#endif
    struct Matrix matrix = MATRIX_NUMBER(job.matrix);
    if (GROUPING == grouping_k && job.first_step == job.last_step) matrix.product.k = 0;  // Its scales are not read.
    struct Factor a_factor = factor_at(true, a, &product, job.matrix, job.row, TILE_M);
    struct Factor b_factor = factor_at(false, b, &product, job.matrix, job.column, TILE_N);
    gather_lines(true, &a_factor, &matrix, job.first_step);
    gather_lines(false, &b_factor, &matrix, job.first_step);
    // They are apart from the sums, so that those stay in registers while the epilogue is compiled only once.
    union Lanes finished[OWN_ROWS * OWN_VECTORS];
    Vector sums[OWN_ROWS][OWN_VECTORS];
#pragma unroll
    for (int own = 0; own < OWN_ROWS * OWN_VECTORS; ++own) sums[own / OWN_VECTORS][own % OWN_VECTORS] = 0;
#pragma unroll
    for (int own = 0; own < (HAS_LONG_SUMS ? OWN_ROWS * OWN_VECTORS : 0); ++own) finished[own].all = 0;

#if IS_PIPELINED
    int turn = 0;
    for (long first = job.first_step; first < job.last_step + DEPTH; first += DEPTH, turn ^= 1) {
      const int steps = (int)min(job.last_step - first, (long)DEPTH);
      struct Run a_runs[OWN_RUNS(TILE_M)];
      struct Run b_runs[OWN_RUNS(TILE_N)];
#pragma unroll
      for (int own = 0; own < OWN_RUNS(TILE_M); ++own)
        a_runs[own] = fetch(true, &a_factor, own * ITEMS + item, first, steps);
#pragma unroll
      for (int own = 0; own < OWN_RUNS(TILE_N); ++own)
        b_runs[own] = fetch(false, &b_factor, own * ITEMS + item, first, steps);
      if (first != job.first_step) {
#pragma unroll
        for (int step = 0; step < DEPTH; ++step) {
          multiply_step(sums, a_panels[turn ^ 1], b_panels[turn ^ 1], step, item_row, item_column);
        }
        if (HAS_LONG_SUMS && (first - job.first_step) % product.chain_depth == 0) end_chain(sums, finished);
      }
#pragma unroll
      for (int own = 0; own < OWN_RUNS(TILE_M); ++own) {
        stash(true, &matrix, &a_factor, &a_runs[own], own * ITEMS + item, first, steps, a_panels[turn]);
      }
#pragma unroll
      for (int own = 0; own < OWN_RUNS(TILE_N); ++own) {
        stash(false, &matrix, &b_factor, &b_runs[own], own * ITEMS + item, first, steps, b_panels[turn]);
      }
      barrier(CLK_LOCAL_MEM_FENCE);  // One panel is now whole, and the other free.
    }
#else
    for (long first = job.first_step; first < job.last_step; first += DEPTH) {
      const int steps = (int)min(job.last_step - first, (long)DEPTH);
      for (int number = item; number < RUNS(TILE_M); number += ITEMS) {
        const struct Run run = fetch(true, &a_factor, number, first, steps);
        stash(true, &matrix, &a_factor, &run, number, first, steps, a_panels[0]);
      }
      for (int number = item; number < RUNS(TILE_N); number += ITEMS) {
        const struct Run run = fetch(false, &b_factor, number, first, steps);
        stash(false, &matrix, &b_factor, &run, number, first, steps, b_panels[0]);
      }
      barrier(CLK_LOCAL_MEM_FENCE);
      const bool is_inside = row_of(item_row, 0) < a_factor.lines && vector_of(item_column, 0) * WIDTH < b_factor.lines;
      for (int step = 0; step < (is_inside ? steps : 0); ++step) {
        multiply_step(sums, a_panels[0], b_panels[0], step, item_row, item_column);
      }
      if (HAS_LONG_SUMS && (first + DEPTH - job.first_step) % product.chain_depth == 0) end_chain(sums, finished);
      barrier(CLK_LOCAL_MEM_FENCE);  // The panels are still being read.
    }
#endif

    end_chain(sums, finished);
#pragma unroll 1
    for (int own = 0; own < OWN_ROWS * OWN_VECTORS; ++own) {
      deliver_vector(&matrix, &job, row_of(item_row, own / OWN_VECTORS),
                     vector_of(item_column, own % OWN_VECTORS) * WIDTH, &finished[own]);
    }
    finish_matrix(&matrix);
  }
}
