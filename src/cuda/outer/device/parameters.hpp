// What one launch of outer_product.cu receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda::outer {

inline constexpr int threads = 256;
/// A thread makes so many runs, a block's width apart.
inline constexpr int turns = 4;

/// The neighbours that one store writes.
constexpr int run_length(int element_bytes) { return element_bytes == 2 ? 2 : 1; }

/// An element of D, or the distance between two.
struct Position {
  unsigned matrix;
  unsigned row;
  unsigned column;
};

struct Parameters {
  StridedProduct product;
  unsigned elements;
  Position step;  ///< From one run of a thread to its next.
};

}  // namespace gemmsmith::detail::cuda::outer
