// How the mixed-input main loops turn a stage of narrow weights into fragments of A. There is a class for each form in
// which the weights lie, and an object for each block of 64 rows that a consumer multiplies.
//
// A thread's loads from a stage have ended when the tensor cores have used them, so a stage that is released after that
// needs no fence.
#pragma once

#include "cuda/hopper/device/weights_along_k.cuh"
#include "cuda/hopper/device/weights_along_m.cuh"

namespace gemmsmith::detail::cuda::hopper {

static_assert(row_blocks == 1);

/// Of a block's weights in a stage. With a gate, block 0 has the gates'.
inline unsigned weights_offset(const Assignment& assignment, int block) {
  constexpr int row_bytes =
      variant::weight_form == plain_transposed_weights ? 1 : weight_tile_depth * variant::weight_bits / 8;
  return (block * variant::tile_m + assignment.row_in_tile) * row_bytes;
}

/// All of a consumer's blocks.
template <class Form>
class WeightBlocks {
 public:
  using Weights = Form;

  explicit WeightBlocks(const Assignment& assignment) : first_(assignment, 0), last_(assignment, wgmma_blocks - 1) {}

  [[nodiscard]] Form& operator[](int block) { return block == 0 ? first_ : last_; }

  template <class Visitor>
  void for_each(Visitor visitor) {
    visitor(first_, 0);
    if constexpr (wgmma_blocks == 2) visitor(last_, 1);
  }

 private:
  Form first_;
  Form last_;
};

template <int Chosen>
auto weights_for(const Assignment& assignment) {
  if constexpr (Chosen == packed_weights) {
    return WeightBlocks<PackedWeights>(assignment);
  } else if constexpr (Chosen == plain_weights) {
    return WeightBlocks<PlainWeights>(assignment);
  } else {
    return WeightBlocks<TransposedWeights>(assignment);
  }
}

inline void prefetch_tables(const Assignment& assignment) {
  weights_for<variant::weight_form>(assignment).for_each([&](const auto& weights, int /*block*/) {
    weights.prefetch(assignment.tile.last_k_tile);
  });
}

}  // namespace gemmsmith::detail::cuda::hopper
