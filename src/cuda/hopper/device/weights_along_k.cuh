// Narrow weights whose lines run along k, as in a forward pass. weights.cuh says how these classes are used.
#pragma once

#include "cuda/common/device/mma.cuh"
#include "cuda/common/device/weight_decoder.cuh"
#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

using Decoder = WeightDecoder<1, 0, variant::uses_mma != 0 ? variant::tile_n : 0>;

/// What the two forms share.
class WeightsAlongK {
 public:
  WeightsAlongK(const Assignment& assignment, int block)
      : decoder_(
            assignment.auxiliaries.of_gate(block == 0), assignment.tile.k_end,
            [&](int line) { return min(assignment.row + row_of(2 * line), assignment.tile.row_end - 1); },
            assignment.tile.first_k_tile) {}

  void prefetch(unsigned last_k_tile) const { decoder_.prefetch(last_k_tile); }
  void start(const WorkTile& tile) { decoder_.start(tile.first_k_tile, tile.last_k_tile); }
  /// For each k-tile in turn. It needs no stage.
  void advance() { decoder_.advance(); }
  [[nodiscard]] float scale_of_group(int line, int fragment) const { return decoder_.scale_of_group(line, fragment); }
  [[nodiscard]] float factor_of_sums(int line) const { return decoder_.factor_of_sums(line); }

 protected:
  Decoder decoder_;
};

class PackedWeights : public WeightsAlongK {
 public:
  using WeightsAlongK::WeightsAlongK;

  void load(unsigned start) {
#pragma unroll
    for (int page = 0; page < pages; ++page) pages_[page] = load_shared(start + own_ + page * weight_page_bytes);
  }

  void decode(unsigned (&registers)[4], int fragment) const {
    decoder_.decode(registers, pages_[fragment / Decoder::fragments_per_page], 0, fragment);
  }

  /// For mma.sync: two fragments of the eight columns of B that start here.
  static void load_activations(unsigned (&registers)[4], unsigned start, int pair) {
    constexpr int b_tile_bytes = shape.b().bytes();
    constexpr int pair_bytes = 64;
    const unsigned own = swizzled<k_tile_bytes>(threadIdx.x % 8 * k_tile_bytes + threadIdx.x / 8 % 4 * 16);
    load_matrices(registers, start + pair / 2 * b_tile_bytes + (own ^ (pair % 2U * pair_bytes)));
  }

 private:
  static constexpr int pages = fragments_per_k_tile / Decoder::fragments_per_page;

  unsigned own_ = variant::uses_mma != 0 ? held(threadIdx.x % 128 * 16) : threadIdx.x % 128 * 16;
  uint4 pages_[pages] = {};
};

/// Rows of bytes, as TMA brings them. Only mma.sync takes them, since both inputs must then have k in another order:
/// each of four neighbouring lanes takes a run of 32.
class PlainWeights : public WeightsAlongK {
 public:
  using WeightsAlongK::WeightsAlongK;

  void load(unsigned start) {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const unsigned row = threadIdx.x / 32 % 4 * warp_rows + row_of(2 * index);
      runs_[index] = load_shared(start + swizzled<k_tile_bytes>(row * k_tile_bytes + lane() % 4 * 32 + index / 2 * 16));
    }
  }

  void decode(unsigned (&registers)[4], int fragment) const {
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const uint4& run = runs_[fragment / 4 * 2 + index % 2];
      const unsigned words[4] = {run.x, run.y, run.z, run.w};
      registers[index] = decoder_.decode_pair<true>(words[fragment % 4], index / 2, index % 2, fragment);
    }
  }

  static void load_activations(unsigned (&registers)[4], unsigned start, int pair) {
    constexpr int b_tile_bytes = shape.b().bytes();
    const uint4 run = load_shared(start + lane() % 4 / 2 * b_tile_bytes +
                                  swizzled<k_tile_bytes>(lane() / 4 * k_tile_bytes + lane() % 2 * 64 + pair * 16));
    registers[0] = run.x;
    registers[1] = run.y;
    registers[2] = run.z;
    registers[3] = run.w;
  }

 private:
  uint4 runs_[4] = {};
};

}  // namespace gemmsmith::detail::cuda::hopper
