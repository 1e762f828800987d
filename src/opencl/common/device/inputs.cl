// Reads A and B in runs of neighbouring elements. Both are seen as lines, which are A's rows or B's columns, of steps
// of k. Fetching is apart from decoding, so that a kernel can work while its loads are under way.
//
// variant: IS_CPU; RUN, at most 8; A_ALONG_K and B_ALONG_K, the direction of the runs; A_PACKING, B_PACKING
#pragma once

#include "opencl/common/device/formula.cl"

// In every function here, `is_a` is a constant.
#define FACTOR_TYPE (is_a ? A_TYPE : B_TYPE)
#define IS_ALONG_K (is_a ? A_ALONG_K : B_ALONG_K)
#define RUN_PARTS (IS_COMPLEX ? 2 * RUN : RUN)

// A GPU must keep arrays in registers. A CPU's compiler is better left to choose, and is then several times faster.
#if IS_CPU
#define UNROLL_ON_GPU
#else
#define UNROLL_ON_GPU _Pragma("unroll")
#endif

/// The lines of one tile.
struct Factor {
  const __global uchar* data;
  struct Strided strided;
  long matrix_offset;
  long first_line;
  int lines;                      ///< How many of the tile's exist.
  bool is_aligned;                ///< Each run is contiguous, and starts at a multiple of its size or of 16 bytes.
  const struct Matrix* gatherer;  ///< Set by gather_lines().
};

#define IS_GATHERED ((is_a ? A_ROW_INDICES_AUXILIARY : B_COLUMN_INDICES_AUXILIARY) >= 0)

/// The bits of a run as they lie in memory, and zeros past the edges.
struct Run {
  uint words[2 * RUN_PARTS];
};

INLINE int run_bytes(bool is_a) { return RUN * bits_of_type(FACTOR_TYPE) / 8; }

/// `first_line` is a multiple of RUN if runs go along the lines, as every first step is if they go along k.
INLINE struct Factor factor_at(bool is_a, const __global uchar* buffer, const struct Product* product, long matrix,
                               long first_line, int tile_lines) {
  struct Factor factor;
  factor.strided = is_a ? product->a : product->b;
  factor.data = buffer + factor.strided.offset;
  factor.matrix_offset = batch_offset(product->extents, factor.strided, matrix);
  factor.first_line = first_line;
  factor.lines = (int)min((is_a ? product->m : product->n) - first_line, (long)tile_lines);
  const bool goes_along_rows = IS_ALONG_K == is_a;
  const long along = goes_along_rows ? factor.strided.column_stride : factor.strided.row_stride;
  const long across = goes_along_rows ? factor.strided.row_stride : factor.strided.column_stride;
  const int bytes = min(run_bytes(is_a), 16);
  factor.is_aligned = (is_a ? A_PACKING : B_PACKING) == 0 && along == 1 && (size_t)factor.data % bytes == 0 &&
                      ((factor.matrix_offset | across) * bits_of_type(FACTOR_TYPE) & (8 * bytes - 1)) == 0;
  return factor;
}

/// For a kernel that takes an index and groups along k, whose first step may be any.
INLINE void gather_lines(bool is_a, struct Factor* factor, const struct Matrix* matrix, long first_step) {
  factor->gatherer = matrix;
  if (IS_ALONG_K ? GROUPING == grouping_k && first_step % RUN != 0 : IS_GATHERED) factor->is_aligned = false;
}

/// Of a line of the tile that exists.
INLINE long line_in_factor(bool is_a, const struct Factor* factor, int line) {
  return IS_GATHERED ? stored_line(factor->gatherer, is_a, factor->first_line + line) : factor->first_line + line;
}

INLINE long element_offset(bool is_a, const struct Factor* factor, int line, long step) {
  const long own = line_in_factor(is_a, factor, line);
  return factor->matrix_offset +
         (is_a ? offset_of(factor->strided, A_PACKING, own, step) : offset_of(factor->strided, B_PACKING, step, own));
}

INLINE void set_part(struct Run* run, int bits, int index, ulong code) {
  run->words[index * bits / 32] |= (uint)code << (index * bits % 32);
  if (bits == 64) run->words[2 * index + 1] = (uint)(code >> 32);
}

INLINE ulong part_of(const struct Run* run, int bits, int index) {
  if (bits == 64) return as_ulong((uint2)(run->words[2 * index], run->words[2 * index + 1]));
  return (run->words[index * bits / 32] >> (index * bits % 32)) & (~0U >> (32 - bits));
}

/// How many elements of the run at this place exist. `steps` is how many there are from `step` on.
INLINE int run_length(bool is_a, const struct Factor* factor, int line, int steps) {
  const int lines = factor->lines - line;
  return IS_ALONG_K ? (lines > 0 ? steps : 0) : (steps > 0 ? lines : 0);
}

INLINE void load_aligned(struct Run* run, int bytes, const __global uchar* start) {
  if (bytes == 2) run->words[0] = *(const __global ushort*)start;
  if (bytes == 4) run->words[0] = *(const __global uint*)start;
  if (bytes == 8) set_part(run, 64, 0, *(const __global ulong*)start);
#pragma unroll
  for (int chunk = 0; chunk < RUN_PARTS / 2; ++chunk) {
    if (chunk >= bytes / 16) continue;
    const uint4 words = ((const __global uint4*)start)[chunk];
    run->words[4 * chunk] = words.x;
    run->words[4 * chunk + 1] = words.y;
    run->words[4 * chunk + 2] = words.z;
    run->words[4 * chunk + 3] = words.w;
  }
}

INLINE struct Run empty_run(void) {
  struct Run run;
#pragma unroll
  for (int word = 0; word < 2 * RUN_PARTS; ++word) run.words[word] = 0;
  return run;
}

/// For a run of an aligned factor, all of which exists.
INLINE struct Run fetch_whole_run(bool is_a, const struct Factor* factor, int line, long step) {
  const int bits = bits_of_type(FACTOR_TYPE);
  const long offset = element_offset(is_a, factor, line, step);
  struct Run run = empty_run();
  load_aligned(&run, run_bytes(is_a), factor->data + (bits == 4 ? offset >> 1 : offset * (bits / 8)));
  return run;
}

INLINE struct Run fetch_run(bool is_a, const struct Factor* factor, int line, long step, int steps) {
  const int type = part_type_of(FACTOR_TYPE);
  const int length = run_length(is_a, factor, line, steps);
  if (factor->is_aligned && length >= RUN) return fetch_whole_run(is_a, factor, line, step);
  struct Run run = empty_run();
  UNROLL_ON_GPU
  for (int part = 0; part < RUN_PARTS; ++part) {
    const int index = IS_COMPLEX ? part / 2 : part;
    if (index >= length) continue;
    const long offset =
        element_offset(is_a, factor, IS_ALONG_K ? line : line + index, IS_ALONG_K ? step + index : step);
    set_part(&run, bits_of_type(type), part,
             load_code(type, factor->data, IS_COMPLEX ? 2 * offset + part % 2 : offset));
  }
  return run;
}

/// The values of a run that was fetched with the same arguments. Zero points, and scales that vary along k, are
/// applied.
INLINE void decode_run(bool is_a, const struct Matrix* matrix, const struct Factor* factor, const struct Run* run,
                       int line, long step, int steps, Sum* values) {
  const int type = part_type_of(FACTOR_TYPE);
  const int bits = bits_of_type(type);
#if IS_COMPLEX
#pragma unroll
  for (int index = 0; index < RUN; ++index) {
    const Real imaginary = real_of(type, part_of(run, bits, 2 * index + 1));
    values[index] =
        (Sum)(real_of(type, part_of(run, bits, 2 * index)), factor->strided.conjugate ? -imaginary : imaginary);
  }
#else
  const int zero_point_auxiliary = is_a ? A_ZERO_POINT_AUXILIARY : B_ZERO_POINT_AUXILIARY;
  const int scale_auxiliary = is_a ? A_SCALE_AUXILIARY : B_SCALE_AUXILIARY;
  const int length = run_length(is_a, factor, line, steps);
  Sum zero_point = 0;
  Sum scale = 1;
  UNROLL_ON_GPU
  for (int index = 0; index < RUN; ++index) {
    values[index] = sum_of(type, part_of(run, bits, index));
    if ((!IS_INSIDE_SUM(zero_point_auxiliary) && !IS_INSIDE_SUM(scale_auxiliary)) || index >= length) continue;
    const long own = line_in_factor(is_a, factor, IS_ALONG_K ? line : line + index);
    const long row = is_a ? own : IS_ALONG_K ? step + index : step;
    const long column = !is_a ? own : IS_ALONG_K ? step + index : step;
    const bool may_keep = IS_ALONG_K && index != 0;
    if (IS_INSIDE_SUM(zero_point_auxiliary)) {
      if (!may_keep || !AUXILIARY_HAS(zero_point_auxiliary, auxiliary_is_steady))
        zero_point = AUXILIARY_AS(sum_of, zero_point_auxiliary, row, column);
      values[index] -= zero_point;
    }
    if (IS_INSIDE_SUM(scale_auxiliary)) {
      if (!may_keep || !AUXILIARY_HAS(scale_auxiliary, auxiliary_is_steady))
        scale = AUXILIARY_AS(sum_of, scale_auxiliary, row, column);
      values[index] *= scale;
    }
  }
#endif
}

/// Where a run lies in a panel.
struct RunPlace {
  int line;
  int step;
};

/// Neighbouring numbers are neighbours in memory.
INLINE struct RunPlace place_of_run(bool is_a, int number, int lines, int depth) {
  const uint across = (IS_ALONG_K ? depth : lines) / RUN;
  const int minor = (uint)number % across * RUN;
  const int major = (uint)number / across;
  const struct RunPlace place = {IS_ALONG_K ? major : minor, IS_ALONG_K ? minor : major};
  return place;
}
