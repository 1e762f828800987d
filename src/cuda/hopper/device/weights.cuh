// How the mixed-input main loops turn a stage of narrow weights into fragments of A. There is a class for each form in
// which the weights lie, and an object for each block of 64 rows that a consumer multiplies.
//
// A thread's loads from a stage have ended when the tensor cores have used them, so a stage that is released after that
// needs no fence.
#pragma once

#include "cuda/common/device/pdl.cuh"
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

  /// Call it on the finished sums.
  void finish(Accumulators& accumulators) {
#pragma unroll
    for (int index = 0; index < accumulator_count; ++index)
      accumulators[index] *= (*this)[index / accumulators_per_wgmma].factor_of_sums(index / 2 % 2);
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
    return WeightBlocks<TransposedWeights<>>(assignment);
  }
}

/// Sends for the first scales and zero points, if they are constant without waiting for the kernel ahead.
inline auto start_weights(const Assignment& assignment, bool are_constant) {
  weights_for<variant::weight_form>(assignment).for_each([&](const auto& weights, int /*block*/) {
    weights.prefetch(assignment.tile.last_k_tile);
  });
  if (!are_constant) wait_for_prior_grids();
  // They are found again, since the kernel ahead may have written an array of pointers to them.
  auto blocks = weights_for<variant::weight_form>(assignment);
  blocks.for_each([&](auto& weights, int /*block*/) { weights.start(assignment.tile); });
  return blocks;
}

/// Where a table is fetched only for every fourth k-tile, narrow tiles have time for nothing but
/// decoding, so they have a copy of the loop for each of the four.
template <class Visitor>
void for_each_k_tile(const WorkTile& tile, Visitor visitor) {
  constexpr int unrolled = variant::scales_per_k_tile == 1 && applies<role_a_scale, true>() &&
                                   !is_transposed(variant::weight_form) && variant::tile_n <= 64 &&
                                   (!has_gate || variant::uses_mma != 0)
                               ? 4
                               : 1;
#pragma unroll 1
  for (unsigned k_tile = tile.first_k_tile; k_tile < tile.last_k_tile;) {
#pragma unroll
    for (int turn = 0; turn < unrolled; ++turn) {
      visitor(k_tile == tile.first_k_tile);
      if (++k_tile == tile.last_k_tile) return;
    }
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
