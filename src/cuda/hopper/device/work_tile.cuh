// What a scheduler hands out. Loaders, main loops and the epilogue take their bounds from it, and never from the
// product.
#pragma once

#include "cuda/hopper/device/pipeline.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// A block's part of a worker's tile. It may lie wholly outside D; the block then still loads for its neighbours.
struct WorkTile {
  unsigned number;  ///< In the schedule.
  unsigned matrix;
  int row;
  int column;
  // Where the matrix or the group ends, which may be beyond the tile. Columns end with a tile whose width varies.
  // Along k, an empty group is from 0 to 0.
  int row_end;
  int column_end;
  int k_end;
  unsigned first_k_tile;
  unsigned last_k_tile;  ///< One past the last.
  int k_begin = 0;

  [[nodiscard]] unsigned k_tiles() const { return last_k_tile - first_k_tile; }

  /// Where k-tile 0 starts. TMA can start anywhere, but for a contiguous dimension, and scales keep to their blocks.
  [[nodiscard]] int k_origin() const {
    return cuts_k && variant::a_is_k_major == 0 && variant::b_is_k_major == 0 ? k_begin : 0;
  }

  /// Of its matrix from the start of a tensor map.
  [[nodiscard]] unsigned long long distance(const Parameters& parameters, const MappedBatch& mapped) const {
    if (!parameters.is_batched) return 0;
    return static_cast<unsigned long long>(mapped.first + offset_in_batch(parameters.batch, mapped.strides, matrix));
  }
};

}  // namespace gemmsmith::detail::cuda::hopper
