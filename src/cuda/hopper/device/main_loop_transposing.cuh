// The main loop for tf32 with an A whose k is not contiguous. WGMMA transposes only 16-bit types, so the threads read A
// into registers themselves, each half of a k-tile while the half before it is multiplied.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// A lane's four elements of one quarter of a k-tile. `row` is the first of the warp's sixteen in the tile.
inline void load_fragment(unsigned (&registers)[4], unsigned a_tile, unsigned row, int quarter) {
  constexpr unsigned group = shape.a().group_lines;
#pragma unroll
  for (int index = 0; index < 4; ++index) {
    const unsigned line = row % group + row_of(2 * index);
    const unsigned step = index / 2 * 4 + lane() % 4;
    registers[index] = load_shared_word(a_tile + (row / group * group + 8 * quarter) * k_tile_bytes +
                                        swizzled<k_tile_bytes>(step * k_tile_bytes + line * sizeof(float)));
  }
}

template <class Callback>
void multiply(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, Callback all_issued) {
  const unsigned k_tiles = assignment.tile.k_tiles();
  const auto row = static_cast<unsigned>(assignment.row - assignment.tile.row);
  clear(accumulators);
  unsigned fragments[4 * row_blocks][4];
  Barrier previous{};
#pragma unroll 1
  for (unsigned k_tile = 0; k_tile < k_tiles; ++k_tile, pipeline.advance()) {
    pipeline.wait_until_full();
    const Descriptor<true> b(pipeline.b_tile());
#pragma unroll
    for (int first = 0; first < 4 * row_blocks; first += 2 * row_blocks) {
      wait_for_groups<1>();  // This half's registers are free again.
      if (first != 0 && k_tile != 0) release(previous);
#pragma unroll
      for (int index = first; index < first + 2 * row_blocks; ++index)
        load_fragment(fragments[index], pipeline.a_tile(), row + index % row_blocks * wgmma_rows, index / row_blocks);
#pragma unroll
      for (int index = first; index < first + 2 * row_blocks; ++index) fence_operands(fragments[index]);
      begin_group();
#pragma unroll
      for (int index = first; index < first + 2 * row_blocks; ++index)
        WGMMA(accumulators, index % row_blocks * accumulators_per_wgmma, fragments[index], b.at(0, index / row_blocks),
              1);
      commit_group();
    }
    previous = pipeline.empty();
  }
  all_issued();
  wait_for_groups<0>();
  fence_operands(accumulators);
  if (k_tiles != 0) release(previous);
}

}  // namespace gemmsmith::detail::cuda::hopper
