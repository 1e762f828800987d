// What the main loops for packed integer weights share.
#pragma once

#include "cuda/common/device/weight_decoder.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Decoder = WeightDecoder<1>;

inline Decoder decoder_for(const Assignment& assignment) {
  return {assignment.auxiliaries, assignment.parameters.k,
          [&](int line) { return min(assignment.row + row_of(2 * line), assignment.parameters.m - 1); },
          assignment.first_step};
}

inline void prefetch_tables(const Assignment& assignment) { decoder_for(assignment).prefetch(assignment.last_step); }

/// A thread's weights of one step. The loads have ended when the tensor cores have used them, so a stage that is
/// released after that needs no fence.
class Weights {
 public:
  Weights(const Ring& ring, const Assignment& assignment) {
    static_assert(slices == 1);
    const unsigned own =
        assignment.row_in_tile / weight_tile_lines * pages * weight_page_bytes + threadIdx.x % 128 * 16;
#pragma unroll
    for (int page = 0; page < pages; ++page) pages_[page] = load_shared(ring.a_tile() + own + page * weight_page_bytes);
  }

  void decode(unsigned (&registers)[4], const Decoder& decoder, int fragment) const {
    decoder.decode(registers, pages_[fragment / Decoder::fragments_per_page], 0, fragment);
  }

 private:
  static constexpr int pages = Decoder::fragments_per_step / Decoder::fragments_per_page;

  uint4 pages_[pages];
};

}  // namespace gemmsmith::detail::cuda::hopper
