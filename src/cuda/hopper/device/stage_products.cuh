// The products of one k-tile whose inputs both lie in shared memory.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// Starts on the product of a tile of A and one of B, for the rows from `first_row` of the tile.
template <bool Adds = true>
void issue(Accumulators& accumulators, unsigned a_tile, unsigned b_tile, unsigned first_row) {
  const Descriptor<variant::a_is_k_major != 0> a(a_tile + first_row * k_tile_bytes);
  const Descriptor<variant::b_is_k_major != 0> b(b_tile);
#pragma unroll
  for (int block = 0; block < wgmma_blocks; ++block)
    WGMMA(accumulators, block * accumulators_per_wgmma, a.at(row_block_of(block), 0), b.at(0, 0), int{Adds});
#pragma unroll
  for (int quarter = 1; quarter < 4; ++quarter) {
#pragma unroll
    for (int block = 0; block < wgmma_blocks; ++block)
      WGMMA(accumulators, block * accumulators_per_wgmma, a.at(row_block_of(block), quarter), b.at(0, quarter), 1);
  }
}

/// Where one piece of A and the same piece of B lie.
struct StageInputs {
  unsigned a;
  unsigned b;
};

/// Sets `sums` to the product of a k-tile in pieces. Of the nine products of pieces, the three that f32 could not show
/// are left out. The tensor cores truncate, so the least come first, and the caller adds the k-tiles with proper
/// rounding.
inline void sum_pieces(Accumulators& sums, StageInputs largest, StageInputs middle, StageInputs least,
                       unsigned first_row) {
  fence_operands(sums);
  begin_group();
  issue<false>(sums, least.a, largest.b, first_row);
  // Then largest by least, middle by middle, middle by largest, largest by middle, and largest by largest.
  const auto piece_of_a = [&](int turn) { return turn == 1 || turn == 2 ? middle.a : largest.a; };
  const auto piece_of_b = [&](int turn) { return turn == 0 ? least.b : turn % 2 == 1 ? middle.b : largest.b; };
  // Unrolled, the descriptors would take registers that a cutting loop lacks.
  constexpr int unrolled = variant::main_loop == cutting ? 1 : 5;
#pragma unroll unrolled
  for (int turn = 0; turn < 5; ++turn) {
    if constexpr (unrolled == 1) begin_group();
    issue(sums, piece_of_a(turn), piece_of_b(turn), first_row);
  }
  commit_group();
  wait_for_groups<0>();
  fence_operands(sums);
}

}  // namespace gemmsmith::detail::cuda::hopper
