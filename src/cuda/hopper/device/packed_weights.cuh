// What the main loops for packed integer weights share.
#pragma once

#include "cuda/common/device/weight_decoder.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Decoder = WeightDecoder<1>;

inline Decoder decoder_for(const Assignment& assignment) {
  return {assignment.auxiliaries, assignment.tile.k_end,
          [&](int line) { return min(assignment.row + row_of(2 * line), assignment.tile.row_end - 1); },
          assignment.tile.first_k_tile};
}

inline void prefetch_tables(const Assignment& assignment) {
  decoder_for(assignment).prefetch(assignment.tile.last_k_tile);
}

/// A thread's weights of one k-tile. The loads have ended when the tensor cores have used them, so a stage that is
/// released after that needs no fence.
class Weights {
 public:
  Weights(const Pipeline& pipeline, const Assignment& assignment) {
    static_assert(row_blocks == 1);
    const unsigned own =
        assignment.row_in_tile / weight_tile_lines * pages * weight_page_bytes + threadIdx.x % 128 * 16;
#pragma unroll
    for (int page = 0; page < pages; ++page)
      pages_[page] = load_shared(pipeline.a_tile() + own + page * weight_page_bytes);
  }

  void decode(unsigned (&registers)[4], const Decoder& decoder, int fragment) const {
    decoder.decode(registers, pages_[fragment / Decoder::fragments_per_page], 0, fragment);
  }

 private:
  static constexpr int pages = Decoder::fragments_per_k_tile / Decoder::fragments_per_page;

  uint4 pages_[pages];
};

}  // namespace gemmsmith::detail::cuda::hopper
