// What one launch of real_parts.cu receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

inline constexpr int real_parts_threads = 256;

/// A is copied as it is, and B as its transpose, so the rows here are lines along k.
struct RealPartsJob {
  Strided source;
  Strided copy;
  BatchExtents batch;
  unsigned rows;
  unsigned columns;
  unsigned elements;  ///< Of the whole batch.
  bool follows_rows;  ///< Neighbouring threads take neighbours in a row.
  bool is_b;
};

}  // namespace gemmsmith::detail::cuda
