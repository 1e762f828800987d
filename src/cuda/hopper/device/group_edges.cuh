// Groups along k end inside k-tiles, and TMA brings the neighbours' values too. Consumers clear those in both inputs,
// since an infinity or a NaN times zero is no zero.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Keeps the steps [first, last) of the k-tile. Each thread of the tile's consumers takes some runs of 16 bytes.
template <bool IsA>
void clear_outside(unsigned start, int first, int last) {
  constexpr OperandTile operand = IsA ? shape.a() : shape.b();
  constexpr int bytes = IsA ? a_bytes : shape.stage_bytes() - a_bytes;
  constexpr int element = sizeof(Stored<variant::b_type>);
  constexpr int tile_threads = 32 * warps_per_tile;
  const unsigned own = threadIdx.x % tile_threads * 16;
  if constexpr (operand.is_k_major) {
    // The swizzle repeats within the distance between a thread's runs, so they all hold the same steps.
    const auto offset = static_cast<int>(swizzled<k_tile_bytes>(own) % k_tile_bytes);
    const auto kept = [&](int word) {
      const auto below = [&](int step) {
        return __funnelshift_lc(~0U, 0, static_cast<unsigned>(max(step * element - offset - 4 * word, 0)) * 8);
      };
      return below(last) & ~below(first);
    };
    if ((kept(0) & kept(3)) == ~0U) return;
#pragma unroll 1
    for (unsigned place = own; place < bytes; place += 16 * tile_threads) {
      const uint4 words = load_shared(start + place);
      store_shared(start + place, uint4{words.x & kept(0), words.y & kept(1), words.z & kept(2), words.w & kept(3)});
    }
  } else {
#pragma unroll 2
    for (unsigned place = own; place < bytes; place += 16 * tile_threads) {
      const auto step = static_cast<int>(place / k_tile_bytes % wgmma_rows);
      if (step < first || step >= last) store_shared(start + place, uint4{});
    }
  }
}

/// Every thread of the tile's consumers must call it for each k-tile, once the stage is full.
inline void keep_to_group(const Pipeline& pipeline, const Assignment& assignment, unsigned k_tile) {
  if constexpr (cuts_k) {
    constexpr int depth = shape.k_tile_depth(sizeof(Stored<variant::b_type>));
    const WorkTile& tile = assignment.tile;
    const int start = tile.k_origin() + static_cast<int>(k_tile) * depth;
    if (tile.k_begin <= start && start + depth <= tile.k_end) [[likely]]
      return;
    const int first = max(tile.k_begin - start, 0);
    const int last = min(tile.k_end - start, depth);
    clear_outside<true>(pipeline.a_tile(), first, last);
    clear_outside<false>(pipeline.b_tile(), first, last);
    fence_for_tma();
    __syncwarp();
    meet<32 * warps_per_tile>(warps_per_tile == 4 ? of_consumer + threadIdx.x / 128 : of_both_consumers);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
