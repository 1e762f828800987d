// Turns packed weights, with their scales and zero points, into fragments for the tensor cores. weight_tiles.hpp has
// the layout.
//
// variant: scales_per_k_tile, zero_points_per_k_tile, has_long_groups, and those of weight_codec.cuh
#pragma once

#include "cuda/common/device/scale_loader.cuh"
#include "cuda/common/device/weight_codec.cuh"
#include "cuda/common/device/weight_tiles.hpp"

namespace gemmsmith::detail::cuda {

/// For `Blocks` blocks of 16 lines, of each of which a lane holds two lines, eight apart.
/// A loop that `CanScaleSums` after each k-tile is left the scales that would take the weights through f32.
template <int Blocks, bool CanScaleSums = false>
class WeightDecoder {
  using Scales = ScaleLoader<role_a_scale, WeightCodec::Scale, 2 * Blocks, variant::scales_per_k_tile>;
  using ZeroPoints = ScaleLoader<role_a_zero_point, WeightCodec::Offset, 2 * Blocks, variant::zero_points_per_k_tile>;
  static constexpr bool has_four_bits = WeightCodec::has_four_bits;

 public:
  static constexpr int fragments_per_page = has_four_bits ? 4 : 2;
  static constexpr bool leaves_scales =
      CanScaleSums && Scales::type >= 0 && !WeightCodec::holds(Scales::type) && variant::scales_per_k_tile == 1;

  template <class LineOf>
  WeightDecoder(const Auxiliaries& auxiliaries, long long k, LineOf line_of, unsigned first_k_tile)
      : scales_(auxiliaries, k, line_of, first_k_tile), zero_points_(auxiliaries, k, line_of, first_k_tile) {}

  void prefetch(unsigned last_k_tile) const {
    scales_.prefetch(last_k_tile);
    zero_points_.prefetch(last_k_tile);
  }

  void start() {
    scales_.start();
    zero_points_.start();
  }

  /// After start(), call it for each k-tile in turn, before decoding any of it.
  void advance() {
    scales_.advance(k_tiles_done_);
    zero_points_.advance(k_tiles_done_);
    ++k_tiles_done_;
    scales_.fetch_ahead();
    zero_points_.fetch_ahead();
#pragma unroll
    for (int line = 0; line < 2 * Blocks; ++line) {
#pragma unroll
      for (int part = 0; part < variant::zero_points_per_k_tile; ++part)
        offsets_[line][part] = zero_points_.at(line, part);
#pragma unroll
      for (int part = 0; part < variant::scales_per_k_tile; ++part) held_scales_[line][part] = scales_.at(line, part);
    }
  }

  /// `page` is this lane's part of the page that holds fragment number `fragment` of the k-tile.
  void decode(unsigned (&registers)[4], const uint4& page, int block, int fragment) const {
    const unsigned words[4] = {page.x, page.y, page.z, page.w};
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      registers[index] =
          has_four_bits ? decode_pair(words[fragment % 4], index, 2 * block + index % 2, fragment)
                        : decode_pair(words[fragment % 2 * 2 + index / 2], index % 2, 2 * block + index % 2, fragment);
    }
  }

  /// One pair of a word, with the tables of one of the lane's lines.
  template <bool AreAdjacent = false>
  [[nodiscard]] unsigned decode_pair(unsigned word, int pair, int line, int fragment) const {
    constexpr int scale_type = leaves_scales ? -1 : Scales::type;
    return WeightCodec::decode<scale_type, AreAdjacent>(
        word, pair, offsets_[line][fragment * variant::zero_points_per_k_tile / fragments_per_k_tile],
        held_scales_[line][fragment * variant::scales_per_k_tile / fragments_per_k_tile]);
  }

  [[nodiscard]] float scale_of_sums(int line) const { return float_of_bits(held_scales_[line][0]); }

 private:
  Scales scales_;
  ZeroPoints zero_points_;
  unsigned k_tiles_done_ = 0;
  unsigned offsets_[2 * Blocks][variant::zero_points_per_k_tile];
  unsigned held_scales_[2 * Blocks][variant::scales_per_k_tile];
};

}  // namespace gemmsmith::detail::cuda
