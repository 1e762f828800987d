// For Intel Xe GPUs: sub-groups multiply with cl_intel_subgroup_matrix_multiply_accumulate.
//
// One instruction takes 8 rows of A and LANES columns of B, each 32 bytes deep. Work-item i of the sub-group gives
// piece i of each row of A and all of column i of B, and holds column i of the 8 x LANES sums.
//
// variant: LANES, 8 or 16; TEAMS_M x TEAMS_N sub-groups; OPERAND_BITS; INSTRUCTION, whose operands have the types
//          A_PIECE and B_WORD; B_IS_DECOMPRESSED, which rounds B's values to A's type
#include "opencl/common/device/inputs.cl"
#include "opencl/common/device/tiles.cl"

typedef JOIN(A_PIECE, 8) RowPieces;
typedef JOIN(B_WORD, 8) Column;
typedef JOIN(SUM, 8) ColumnSums;

// A test defines these four, to put software in the instruction's place.
#ifndef MULTIPLY_FRAGMENTS
// Older compilers have the instruction, but do not declare it.
ColumnSums __attribute__((overloadable)) INSTRUCTION(RowPieces, Column, ColumnSums);
#define MULTIPLY_FRAGMENTS INSTRUCTION
#define SUB_GROUP_SIZE __attribute__((intel_reqd_sub_group_size(LANES)))
#define SUB_GROUP_STATE
#define OWN_ITEM (get_sub_group_id() * LANES + get_sub_group_local_id())
#endif

#define OWN_ROW_BLOCKS (TILE_M / TEAMS_M / 8)
#define OWN_COLUMN_BLOCKS (TILE_N / TEAMS_N / LANES)
#define FRAGMENT_BYTES 32
#define FRAGMENTS 2
#define DEPTH (FRAGMENTS * FRAGMENT_BYTES * 8 / OPERAND_BITS)
// A panel is lines, each with all the steps. The padding spreads the columns of a sub-group over the banks.
#define PITCH_BYTES (FRAGMENTS * FRAGMENT_BYTES + 16)

#if OPERAND_BITS == 8
typedef uchar Code;
#else
typedef ushort Code;
#endif

/// `steps` is how many the panel has. Its others, and the lines past the edge, become zeros.
INLINE void fill_panel(bool is_a, const struct Matrix* matrix, const struct Factor* factor, int item, long first_step,
                       int steps, __local uint* panel) {
  const int lines = is_a ? TILE_M : TILE_N;
  const int pitch = PITCH_BYTES / sizeof(Code);
  for (int number = item; number < lines * DEPTH / RUN; number += ITEMS) {
    const struct RunPlace place = place_of_run(is_a, number, lines, DEPTH);
    const struct Run run = fetch_run(is_a, factor, place.line, first_step + place.step, steps - place.step);
    Sum values[RUN];
    decode_run(is_a, matrix, factor, &run, place.line, first_step + place.step, steps - place.step, values);
    __local Code* const start = (__local Code*)panel + place.line * pitch + place.step;
#pragma unroll
    for (int index = 0; index < RUN; ++index) {
      start[IS_ALONG_K ? index : index * pitch] =
          (Code)(!is_a && B_IS_DECOMPRESSED ? encode_float(A_TYPE, values[index]) : part_of(&run, OPERAND_BITS, index));
    }
  }
}

/// `start` is this work-item's piece of the first row.
INLINE RowPieces load_pieces(const __local A_PIECE* start) {
  const int pitch = PITCH_BYTES / sizeof(A_PIECE);
  return (RowPieces)(start[0], start[pitch], start[2 * pitch], start[3 * pitch], start[4 * pitch], start[5 * pitch],
                     start[6 * pitch], start[7 * pitch]);
}

__kernel SUB_GROUP_SIZE __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void xe(PRODUCT_PARAMETERS) {
  __local uint a_panel[TILE_M * PITCH_BYTES / 4] __attribute__((aligned(16)));
  __local uint b_panel[TILE_N * PITCH_BYTES / 4] __attribute__((aligned(16)));
  SUB_GROUP_STATE
  const uint item = OWN_ITEM;
  const int lane = item % LANES;
  const int first_row = item / LANES / TEAMS_N * OWN_ROW_BLOCKS * 8;
  const int first_column = item / LANES % TEAMS_N * OWN_COLUMN_BLOCKS * LANES + lane;

  for (long index = get_group_id(0); index < job_count(&product); index += get_num_groups(0)) {
    const struct Job job = job_at(&product, index);
    struct Matrix matrix = MATRIX_NUMBER(job.matrix);
    const struct Factor a_factor = factor_at(true, a, &product, job.matrix, job.row, TILE_M);
    const struct Factor b_factor = factor_at(false, b, &product, job.matrix, job.column, TILE_N);
    ColumnSums sums[OWN_ROW_BLOCKS * OWN_COLUMN_BLOCKS];
#pragma unroll
    for (int own = 0; own < OWN_ROW_BLOCKS * OWN_COLUMN_BLOCKS; ++own) sums[own] = 0;

    for (long first = job.first_step; first < job.last_step; first += DEPTH) {
      const int steps = (int)min(job.last_step - first, (long)DEPTH);
      fill_panel(true, &matrix, &a_factor, item, first, steps, a_panel);
      fill_panel(false, &matrix, &b_factor, item, first, steps, b_panel);
      barrier(CLK_LOCAL_MEM_FENCE);
      for (int byte = 0; byte < FRAGMENTS * FRAGMENT_BYTES; byte += FRAGMENT_BYTES) {
#pragma unroll
        for (int own = 0; own < OWN_ROW_BLOCKS * OWN_COLUMN_BLOCKS; ++own) {
          const int row = first_row + own / OWN_COLUMN_BLOCKS * 8;
          const int column = first_column + own % OWN_COLUMN_BLOCKS * LANES;
          const RowPieces left = load_pieces((const __local A_PIECE*)(a_panel + (row * PITCH_BYTES + byte) / 4) + lane);
          const Column right = vload8(0, (const __local B_WORD*)b_panel + (column * PITCH_BYTES + byte) / 4);
          sums[own] = MULTIPLY_FRAGMENTS(left, right, sums[own]);
        }
      }
      barrier(CLK_LOCAL_MEM_FENCE);  // The panels are still being read.
    }

    // Through a copy, so that the sums stay in registers while the epilogue is compiled only once.
    Sum finished[OWN_ROW_BLOCKS * OWN_COLUMN_BLOCKS * 8];
#pragma unroll
    for (int own = 0; own < OWN_ROW_BLOCKS * OWN_COLUMN_BLOCKS; ++own) vstore8(sums[own], own, finished);
#pragma unroll 1
    for (int own = 0; own < OWN_ROW_BLOCKS * OWN_COLUMN_BLOCKS * 8; ++own) {
      deliver(&matrix, &job, first_row + own / 8 / OWN_COLUMN_BLOCKS * 8 + own % 8,
              first_column + own / 8 % OWN_COLUMN_BLOCKS * LANES, finished[own]);
    }
    finish_matrix(&matrix);
  }
}
