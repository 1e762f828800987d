// Packed weights as A: their way into a stage, and from there through the decoder to the tensor cores.
#pragma once

#include "cuda/common/device/async_copy.cuh"
#include "cuda/common/device/weight_decoder.cuh"
#include "cuda/multistage/device/mma_multiplier.cuh"

namespace gemmsmith::detail::cuda::multistage {

inline constexpr int weight_tile_bytes = weight_tile_lines * weight_tile_depth / (variant::weight_bits == 4 ? 2 : 1);

/// Has the interface of Loader. Tiles are padded, so only whole ones can lie past an edge.
class WeightLoader {
 public:
  WeightLoader(const Parameters& parameters, const KernelFormula& /*formula*/, const WorkTile& work) {
    const StridedProduct& product = parameters.product;
    const auto* const start = static_cast<const char*>(product.a.data) +
                              product.a.batch_offset(product.batch, work.matrix) * variant::weight_bits / 8;
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      const int line = tile * weight_tile_lines;
      const long long band = (work.row + min(line % tile_rows, work.rows - 1)) / weight_tile_lines;
      sources_[tile] = start + (line < tile_rows ? 0 : parameters.to_values) +
                       band * product.a.row_stride * variant::weight_bits / 8 +
                       static_cast<long long>(work.first_k_tile()) * weight_tile_bytes + 16 * threadIdx.x;
    }
  }

  template <bool IsWhole>
  void copy_next(unsigned stage) const {
#pragma unroll
    for (int done = 0; done < tiles * weight_tile_bytes; done += 16 * threads) {
      copy_16_bytes(stage + done + 16 * threadIdx.x, sources_[done / weight_tile_bytes] + done % weight_tile_bytes, 16);
    }
  }

  void advance() {
#pragma unroll
    for (const char*& source : sources_) source += weight_tile_bytes;
  }

 private:
  static constexpr int tiles = (variant::tile_m + weight_tile_lines - 1) / weight_tile_lines;

  const char* sources_[tiles];
};

/// Stands in for a multiplier's Fragments until they are decoded.
template <class Multiplier>
struct WeightFragments {
  using Decoder = WeightDecoder<Multiplier::rows, InStage<true>::has_halves ? Multiplier::rows / 2 : 0>;

  uint4 pages[Multiplier::rows];
  Multiplier::Fragments fragments;

  void load(const unsigned char* stage, int step) {
#pragma unroll
    for (int block = 0; block < Multiplier::rows; ++block) {
      const int line = warp_row() + InStage<true>::in_panel(16 * block);
      const int page =
          line / weight_tile_lines * weight_tile_bytes + step / 16 / Decoder::fragments_per_page * weight_page_bytes;
      pages[block] = *reinterpret_cast<const uint4*>(stage + page + (line % weight_tile_lines * 2 + lane()) * 16);
    }
    fragments.load_b(stage, step);
  }

  /// Call it for each block of each k-tile in turn.
  const Multiplier::Fragments& decoded(Decoder& decoder, int k_block) {
    if (k_block == 0) decoder.advance();
#pragma unroll
    for (int block = 0; block < Multiplier::rows; ++block)
      decoder.decode(fragments.a[block], pages[block], block, k_block);
    return fragments;
  }
};

}  // namespace gemmsmith::detail::cuda::multistage
