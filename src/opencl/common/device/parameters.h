/* What the host passes to kernels, in the C subset that both accept. Every field is 64 bits wide, so that both lay the
 * structs out alike. Real numbers travel as the bits of the kernel's own type, since a device may have no f64. */
#pragma once

/* Strides count elements. */
struct Strided {
  long offset; /* In bytes, from the start of the buffer to the first element. */
  long row_stride;
  long column_stride;
  long batch_strides[4];
  long conjugate;
};

struct Extents {
  long matrices;
  long batch[4];
};

struct Product {
  long m;
  long n;
  long k;
  struct Extents extents;
  struct Strided a;
  struct Strided b;
  struct Strided c;
  struct Strided d;
  unsigned long alpha[2];
  unsigned long beta[2];
  long reads_c;
  unsigned long seed;
  long band; /* How many rows of tiles are walked together, column by column. */
  /* With several parts of k, each writes its sums to the workspace, as tight row-major matrices. */
  long parts;
  long part_depth;
  long workspace_offset;
  long chain_depth; /* Within a part, a sum may start afresh after so many steps. */
  /* How many lines an index gathers from. */
  long stored_rows;
  long stored_columns;
};

/* The values of Grouping. */
enum GroupingCode { grouping_none, grouping_m, grouping_n, grouping_k };

/* An auxiliary operand of the formula, or after the auxiliary operands the parameters of a step. A plan keeps these in
 * a buffer. */
struct FormulaEntry {
  struct Strided strided;
  long group_rows;
  long group_columns;
  unsigned long alpha;
  unsigned long beta;
};

/* The flags of an auxiliary operand. Its code, which is compiled in, is their sum and its type. */
enum AuxiliaryFlag {
  auxiliary_on_host = 32,
  auxiliary_varies_by_row = 64,
  auxiliary_varies_by_column = 128,
  auxiliary_has_row_groups = 256,
  auxiliary_has_column_groups = 512,
  auxiliary_is_batched = 1024,
  auxiliary_is_inside_sum = 2048,
  auxiliary_is_steady = 4096, /* One entry serves any eight steps of k that start at a multiple of eight. */
  auxiliary_is_old_d = 8192
};

/* Quantising takes all three passes, in this order. A plain copy takes the last. */
enum ConversionPass { pass_clear_ranges, pass_find_ranges, pass_write };

struct ConversionParameters {
  long pass;
  long rows;
  long columns;
  long stored_rows; /* With the spare elements of a packed destination. */
  long stored_columns;
  struct Extents extents;
  struct Strided from;
  struct Strided to;
  unsigned long from_packing;
  unsigned long to_packing;
  long group_rows; /* A table with one entry along a dimension has a group as long as that dimension. */
  long group_columns;
  struct Strided scales;
  struct Strided zero_points;
  struct Strided ranges; /* Pairs of words, as the host's Range. */
  long range_count;
  long ends_offset; /* In bytes. */
  long grouping;    /* If m or n, what lies past the largest end is left alone. */
  long groups;
};

struct RoutingParameters {
  long tokens;
  long top_k;
  long experts;
  struct Strided choices;
  /* In bytes. */
  long group_ends_offset;
  long row_tokens_offset;
  long choice_rows_offset;
  long row_choices_offset;
};

struct CombiningParameters {
  long rows;
  long columns;
  long terms; /* Of each row. */
  long source_rows;
  struct Strided from;
  struct Strided indices;
  struct Strided weights;
  struct Strided to;
};
