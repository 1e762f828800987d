// What the drivers of direct products, which read their operands where they lie, need from an instruction set.
//
// Files built with instruction-set flags include this header, so it holds no inline function.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gemmsmith::detail::cpu {

struct DirectKernels;
struct Move;

struct ByteStrides {
  std::int64_t row;
  std::int64_t column;
  std::int64_t next;  ///< From one matrix to the next.
};

/// What a tile of outer products fetches for later ones, where the hardware would not foresee it.
enum class InputFetch : std::uint8_t {
  none,
  next_block,     ///< Its own part of A and of B, one k further on.
  next_rows,      ///< The rows of A below its own, which are contiguous along k.
  further_along,  ///< The same steps of k, for later rows of A and later columns of B.
  from_memory,    ///< The same, for an input that no cache holds.
};

/// In bytes, for InputFetch::further_along.
inline constexpr std::int64_t fetch_distance = 256;

/// D = alpha * A * B + beta * C for `count` matrices of one type. No extent is 0.
struct DirectProblem {
  const DirectKernels* kernels;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t count;
  ByteStrides a;
  ByteStrides b;
  ByteStrides c;
  ByteStrides d;
  double alpha_imaginary;
  double beta_imaginary;
  bool conjugates_a;
  bool conjugates_b;
  bool keeps_order;  ///< Tiles of real outer products then sum as the packed microkernel of the same set does.
  InputFetch fetch;
  /// If not 0, a microkernel fetches this many bytes ahead of each tile: the rows of D, or for dot tiles the columns of
  /// B, or for transposing tiles that go down the rows of A.
  std::int64_t prefetch;
};

/// `problem` is a DirectProblem, `alpha` and `beta` are the real parts, and `c` is null if beta is zero.
///
/// A microkernel is such a function for the problems that are one register tile. Its `count` matrices may be a batch,
/// or the tiles along a row or down a column of a larger product.
using DirectFunction = void (*)(const void* problem, const void* a, const void* b, const void* c, void* d, double alpha,
                                double beta);

/// The microkernels of one width that add an outer product for each step of k. B, C and D have contiguous rows.
struct OuterProductTiles {
  int max_rows;
  DirectFunction by_rows[17];
};

/// The microkernels of real outer products for a C and a D with contiguous columns. B has contiguous rows.
struct TransposingTiles {
  static constexpr int min_rows = 2;
  static constexpr int max_rows = 6;
  static constexpr int narrow_rows = 8;

  /// By rows, for tiles of two vectors side by side.
  DirectFunction along[max_rows + 1];
  /// For tiles one below another, of an A that is contiguous along k: max_rows by two vectors, and narrow_rows by one.
  /// The second half of their last vector moves back to end with n, and their B is laid out so.
  DirectFunction down;
  DirectFunction narrow_down;
};

/// Those of one type.
struct DirectKernels {
  static constexpr int max_vectors = 8;
  static constexpr int max_dot_side = 4;
  static constexpr int max_low_rank = 6;
  static constexpr int max_joining_rows = 3;
  /// A tile of outer products with no more accumulators than this waits for them, so it sums a long k in two chains.
  static constexpr int max_waiting_accumulators = 4;
  static constexpr std::int64_t min_two_chains = 24;

  std::int64_t element_bytes;
  int lane_bits;  ///< A vector holds 2 to this power elements.
  bool is_complex;
  int usual_vectors;  ///< Across the tiles of a product with many rows.
  /// By n, for rows shorter than a vector.
  const OuterProductTiles* by_columns[16];
  /// Null past the widest. The last vector of a tile moves back to end with the row, over the one before it.
  const OuterProductTiles* by_vectors[max_vectors + 2];
  /// By k. They take one matrix of any m, whose rows are as for those tiles, with alpha 1 or -1 and a real beta.
  DirectFunction low_rank[max_low_rank + 1];
  /// By rows and columns, for A and B that are contiguous along a k of at least a vector. C and D may have any strides.
  DirectFunction dot_tiles[max_dot_side + 1][max_dot_side + 1];
  int dot_rows;     ///< Of the tallest dot tile.
  int dot_columns;  ///< Of the widest dot tile with more than one row. Single rows have max_dot_side.
  const TransposingTiles* transposing;  ///< Null for a type or a set that has none.
  /// Element j of row i becomes element i of row j.
  void (*transpose)(const Move&);
  /// The rows' length is in bytes, and at least 16.
  void (*copy_rows)(const Move&);
  /// If not null, it has only tiles of outer products, which take a B with any strides. They are slower by about as
  /// much as a copy of B takes, so they serve the few rows that are one pass over it.
  const DirectKernels* joining;
};

struct DirectKernelSet {
  DirectKernels f32;
  DirectKernels f64;
  DirectKernels c64;
  DirectKernels c128;
};

extern const DirectKernelSet portable_direct_kernels;
extern const DirectKernelSet avx2_direct_kernels;
extern const DirectKernelSet avx512_direct_kernels;
extern const DirectKernelSet neon_direct_kernels;

}  // namespace gemmsmith::detail::cpu
