// What one launch of outer_product.cu receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda::outer {

inline constexpr int threads = 256;

/// A matrix of D is cut into bands of rows. A thread's item is one run of elements in each of some consecutive bands.
struct Bands {
  unsigned rows;  ///< In a band.
  unsigned runs;  ///< In a band.
  unsigned per_item;
  unsigned chunks;  ///< The groups of `per_item` bands in a matrix.
  /// Bands start at addresses that are multiples of this many elements, so the first may start before the matrix.
  unsigned boundary;
};

struct Parameters {
  StridedProduct product;
  Bands bands;
  unsigned items;
};

}  // namespace gemmsmith::detail::cuda::outer
