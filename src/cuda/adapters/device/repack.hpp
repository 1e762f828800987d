// What one launch of the repacking kernel receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda::repack {

inline constexpr int threads = 256;

/// A split copy has, for each run of this many columns, the run's largest pieces, then its middle ones, then its least.
inline constexpr int piece_length = 64;

struct Tile {
  int rows;
  int columns;
};

constexpr Tile tile_for(bool transposes, int source_bytes) {
  if (transposes) return {source_bytes <= 4 ? 64 : 32, source_bytes <= 8 ? 64 : 32};
  return {source_bytes <= 4 ? 32 : 8, 128};
}

/// The copy of one input.
struct Job {
  Strided source;
  BatchExtents batch;
  void* copy;  ///< Row-major matrices, one after another.
  long long rows;
  long long columns;
  long long padded_columns;  ///< Up to here, each row of the copy is filled with zeros.
  long long pitch;           ///< Between rows of the copy, in its elements.
  unsigned tiles_across;
  unsigned tiles_down;
  unsigned tiles;
};

struct Parameters {
  Job a;
  Job b;
  unsigned char* skip_flag;  ///< Unless null, it is raised if the pieces lose a bit of any element.
};

}  // namespace gemmsmith::detail::cuda::repack
