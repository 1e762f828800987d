// The main loop for packed integer weights. Each half of a step is widened while the half before it is multiplied.
#pragma once

#include "cuda/kernels/hopper/wgmma.cuh"
#include "cuda/kernels/weight_decoder.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Decoder = WeightDecoder<1>;

inline Decoder decoder_for(const Assignment& assignment) {
  return {assignment.sides, assignment.parameters.k,
          [&](int line) { return min(assignment.row + row_of(2 * line), assignment.parameters.m - 1); },
          assignment.first_step};
}

inline void prefetch_tables(const Assignment& assignment) { decoder_for(assignment).prefetch(assignment.last_step); }

template <class Callback>
void multiply(Sums& sums, Ring& ring, const Assignment& assignment, Callback all_issued) {
  static_assert(slices == 1);
  constexpr int pages = Decoder::fragments_per_step / Decoder::fragments_per_page;
  constexpr int b_tile_bytes = shape.b().bytes();
  const auto& [parameters, sides, first_step, last_step, row_in_tile, row, column] = assignment;
  clear(sums);
  if (first_step == last_step) return all_issued();
  Decoder decoder = decoder_for(assignment);
  decoder.start();
  const unsigned own_bytes = row_in_tile / weight_tile_lines * pages * weight_page_bytes + threadIdx.x % 128 * 16;

  unsigned fragments[Decoder::fragments_per_step][4];
  Barrier previous{};
#pragma unroll 1
  for (unsigned step = first_step; step < last_step; ++step, ring.advance()) {
    decoder.advance();
    ring.wait_until_full();
    // These loads have ended when WGMMA has used them, so the stage needs no fence before its release.
    uint4 weights[pages];
#pragma unroll
    for (int page = 0; page < pages; ++page)
      weights[page] = load_shared(ring.a_tile() + own_bytes + page * weight_page_bytes);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      wait_for_groups<1>();  // This half's registers are free again.
      if (half == 1 && step != first_step) release(previous);
#pragma unroll
      for (int fragment = 4 * half; fragment < 4 * half + 4; ++fragment) {
        decoder.decode(fragments[fragment], weights[fragment / Decoder::fragments_per_page], 0, fragment);
        pin(fragments[fragment]);
      }
      const Descriptor<true> b(ring.b_tile() + half * b_tile_bytes);
      begin_group();
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) WGMMA(sums, 0, fragments[4 * half + quarter], b.at(0, quarter), 1);
      commit_group();
    }
    previous = ring.empty();
  }
  all_issued();
  wait_for_groups<0>();
  pin(sums);
  release(previous);
}

}  // namespace gemmsmith::detail::cuda::hopper
