// Reduces the parts of k that the blocks of one cluster and their consumers summed, through the first block's shared
// memory. It serves one tile in a launch.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Returns true in the threads that now hold the complete accumulators. Every consumer thread must call it.
inline bool reduce_in_cluster(Accumulators& accumulators, const Pipeline& pipeline, unsigned consumer) {
  constexpr int quads = accumulator_count / 4;
  constexpr int tile_threads = 32 * warps_per_tile;
  constexpr int quad_stride = 16 * tile_threads;
  constexpr int reduction_buffer_offset = shape.reduction_buffer_offset();
  const unsigned char* const reduction_buffer =
      block_memory + reduction_buffer_offset + 16 * (threadIdx.x % tile_threads);
  const unsigned own = block_in_cluster() * variant::k_slices + k_slice_of(consumer);
  if (own != 0) {
    const unsigned place = in_block(0, shared_address(reduction_buffer)) + (own - 1) * quads * quad_stride;
    const Barrier arrived{in_block(0, pipeline.reduction_buffer().address)};
    const auto bits = [&](int index) { return reinterpret_cast<const unsigned&>(accumulators[index]); };
#pragma unroll
    for (int quad = 0; quad < quads; ++quad) {
      send(place + quad * quad_stride, {bits(4 * quad), bits(4 * quad + 1), bits(4 * quad + 2), bits(4 * quad + 3)},
           arrived);
    }
    return false;
  }
  constexpr int reduction_buffer_bytes = shape.reduction_buffer_bytes();
  if (threadIdx.x == 0) pipeline.reduction_buffer().arrive_expecting(reduction_buffer_bytes);
  pipeline.reduction_buffer().wait(0);
#pragma unroll
  for (int index = 0; index < (reduced_parts - 1) * quads; ++index) {
    const Quad<Accumulator> part = *reinterpret_cast<const Quad<Accumulator>*>(reduction_buffer + index * quad_stride);
#pragma unroll
    for (int within = 0; within < 4; ++within) accumulators[index % quads * 4 + within] += part.values[within];
  }
  return true;
}

}  // namespace gemmsmith::detail::cuda::hopper
