// Joins the parts of k that the blocks of one cluster and their consumers summed, through the first block's shared
// memory. It serves one tile in a launch.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Returns true in the threads that now hold the complete sums. Every consumer thread must call it.
inline bool join_in_cluster(Sums& sums, const Ring& ring, const unsigned char* shared, unsigned consumer) {
  constexpr int quads = slices * sums_per_slice / 4;
  constexpr int tile_threads = 32 * warps_per_tile;
  constexpr int quad_stride = 16 * tile_threads;
  constexpr int inbox_offset = shape.inbox_offset();
  const unsigned char* const inbox = shared + inbox_offset + 16 * (threadIdx.x % tile_threads);
  const unsigned own = block_in_cluster() * variant::block_k + part_in_block(consumer);
  if (own != 0) {
    const unsigned place = in_block(0, shared_address(inbox)) + (own - 1) * quads * quad_stride;
    const Barrier arrived{in_block(0, ring.inbox().address)};
    const auto bits = [&](int index) { return reinterpret_cast<const unsigned&>(sums[index]); };
#pragma unroll
    for (int quad = 0; quad < quads; ++quad) {
      send(place + quad * quad_stride, {bits(4 * quad), bits(4 * quad + 1), bits(4 * quad + 2), bits(4 * quad + 3)},
           arrived);
    }
    return false;
  }
  constexpr int inbox_bytes = shape.inbox_bytes();
  if (threadIdx.x == 0) ring.inbox().arrive_expecting(inbox_bytes);
  ring.inbox().wait(0);
#pragma unroll
  for (int index = 0; index < (joined_parts - 1) * quads; ++index) {
    const Quad<Sum> part = *reinterpret_cast<const Quad<Sum>*>(inbox + index * quad_stride);
#pragma unroll
    for (int within = 0; within < 4; ++within) sums[index % quads * 4 + within] += part.values[within];
  }
  return true;
}

}  // namespace gemmsmith::detail::cuda::hopper
