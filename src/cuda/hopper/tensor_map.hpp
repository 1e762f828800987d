// Describes operands to TMA.
#pragma once

#include <cstdint>

#include "cuda/hopper/device/parameters.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// An operand with aligned rows, and the size of the boxes in which it is copied.
struct MappedOperand {
  const void* data;
  Layout layout;
  std::int64_t rows;
  std::int64_t columns;
  Batch batch;

  int box_rows;
  int box_columns;  ///< Their bytes, 16, 32, 64 or 128, are also the span of the swizzle.
  bool rounds_to_tf32 = false;
  bool fetches_next_line = true;  ///< Whether L2 takes a cache line together with its neighbour.
  std::int64_t to_gates = 0;      ///< The bytes from it to a twin that the map must reach too.
  /// How many elements early the map starts. If that is the span of its rows, or of its columns, a distance of some
  /// makes it end after as many of the operand's.
  std::int64_t slide = 0;
};

void encode(const MappedOperand& operand, TensorMap& map, MappedBatch& batch);

}  // namespace gemmsmith::detail::cuda::hopper
