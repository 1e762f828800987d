// What one launch of the mirroring kernel receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"
#include "cuda/common/device/tile_scheduler.hpp"

namespace gemmsmith::detail::cuda::mirror {

inline constexpr int threads = 256;

constexpr int tile_for(int element_bytes) { return element_bytes <= 8 ? 64 : 32; }

struct Parameters {
  Strided d;  ///< Its rows lie along its shorter stride.
  BatchExtents batch;
  long long extent;
  Schedule schedule;  ///< Of square tiles of a triangle.
  int triangle;       ///< The one that is read: 1 for the lower, and -1 for the upper.
};

}  // namespace gemmsmith::detail::cuda::mirror
