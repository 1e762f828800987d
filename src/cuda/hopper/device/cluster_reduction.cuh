// Reduces the parts of k that the blocks of one cluster and their consumers summed, through shared memory. It serves
// one tile in a launch.
//
// The blocks along k own the tile's warps in turn, so that all of them receive, add and store at once. Each
// half of the parts is summed in order, and the halves commute, so the bits do not depend on the owner.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int parts_in_half = (reduced_parts + 1) / 2;

/// `buffer` has this lane's quads of the rest of its own half of the parts, and then those of the other half.
inline void add_sent_parts(Accumulators& accumulators, int used_quads, const unsigned char* buffer, int part_bytes) {
  constexpr int quads = accumulator_count / 4;
#pragma unroll
  for (int quad = 0; quad < quads; ++quad) {
    Accumulator other_half[4] = {nothing, nothing, nothing, nothing};
#pragma unroll
    for (int rank = 0; rank < reduced_parts - 1; ++rank) {
      const auto* const sent = reinterpret_cast<const Quad<Accumulator>*>(buffer + rank * part_bytes);
      const Quad<Accumulator> loaded = sent[used_or_first(quad, used_quads) * 32];
#pragma unroll
      for (int within = 0; within < 4; ++within) {
        if (rank < parts_in_half - 1) accumulators[4 * quad + within] += loaded.values[within];
        if (rank >= parts_in_half - 1) other_half[within] += loaded.values[within];
      }
    }
#pragma unroll
    for (int within = 0; within < 4; ++within) accumulators[4 * quad + within] += other_half[within];
    // Or the loads of all quads would start at once, and spill.
    if (reduced_parts * quads > 48 && quad % 8 == 7) __syncwarp();
  }
}

/// Returns true in the warps that now hold complete accumulators. Every consumer thread must call it.
inline bool reduce_in_cluster(Accumulators& accumulators, int used_quads, const Pipeline& pipeline, unsigned consumer) {
  constexpr int quads = accumulator_count / 4;
  constexpr int quad_stride = 16 * 32;
  constexpr int owned_warps = warps_per_tile / variant::cluster_k;
  const int part_bytes = used_quads * quad_stride;
  const unsigned thread = thread_anew();
  const unsigned warp = thread / 32 % warps_per_tile;
  const unsigned owner = warp % variant::cluster_k;
  const unsigned char* const buffer = block_memory + pipeline.reduction_buffer_offset() +
                                      warp / variant::cluster_k * (reduced_parts - 1) * part_bytes + 16 * (thread % 32);
  const unsigned part = part_of_k(k_slice_of(consumer));
  if (const unsigned owners_part = owner * variant::k_slices; part != owners_part) {
    const unsigned block = block_in_layer(owner, block_in_cluster());
    // The rest of the owner's half comes first.
    const unsigned rank = part / parts_in_half != owners_part / parts_in_half
                              ? parts_in_half - 1 + part % parts_in_half
                              : part % parts_in_half - (part > owners_part ? 1 : 0);
    const unsigned place = in_block(block, shared_address(buffer)) + rank * part_bytes;
    const Barrier arrived{in_block(block, pipeline.reduction_buffer().address)};
#pragma unroll
    for (int quad = 0; quad < quads; ++quad) {
      if (!is_used(quad, used_quads)) continue;
      const Quad<Accumulator> own{accumulators[4 * quad], accumulators[4 * quad + 1], accumulators[4 * quad + 2],
                                  accumulators[4 * quad + 3]};
      send(place + quad * quad_stride, reinterpret_cast<const uint4&>(own), arrived);
    }
    return false;
  }
  if (warp == owner && thread % 32 == 0)
    pipeline.reduction_buffer().arrive_expecting(owned_warps * (reduced_parts - 1) * part_bytes);
  pipeline.reduction_buffer().wait(0);
  add_sent_parts(accumulators, used_quads, buffer, part_bytes);
  return true;
}

}  // namespace gemmsmith::detail::cuda::hopper
