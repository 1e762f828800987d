// Describes operands to the copy engine.
#pragma once

#include <cstdint>

#include "cuda/kernels/hopper/parameters.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// Whether a tensor map can describe a layout whose rows are contiguous: transpose it first if its columns are.
bool is_mappable(const Layout& layout);

/// A row-major operand, and the size of the boxes in which it is copied.
struct MappedOperand {
  const void* data;
  Layout layout;
  std::int64_t rows;
  std::int64_t columns;
  Batch batch;  ///< The first extent must be 1.
  int box_rows;
  int box_columns;  ///< Their bytes, 16, 32, 64 or 128, are also the span of the swizzle.
  bool rounds_to_tf32 = false;
};

void encode(const MappedOperand& operand, TensorMap& map, BatchCoordinates& coordinates);

}  // namespace gemmsmith::detail::cuda::hopper
