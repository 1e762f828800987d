// Turns packed weights, with their scales and zero points, into fragments for the tensor cores. weight_tiles.hpp has
// the layout.
//
// variant: scales_per_k_tile, zero_points_per_k_tile, has_long_groups, and those of weight_codec.cuh
#pragma once

#include "cuda/common/device/scale_loader.cuh"
#include "cuda/common/device/scale_shift.cuh"
#include "cuda/common/device/weight_codec.cuh"
#include "cuda/common/device/weight_tiles.hpp"

namespace gemmsmith::detail::cuda {

/// Whether scaling a lane's sums of so many columns after each group takes fewer instructions than scaling its weights.
constexpr bool scales_sums(int scale_type, int columns) {
  constexpr int pairs = 4 * fragments_per_k_tile;
  const int sums = columns / 2 * variant::scales_per_k_tile;
  return scale_type >= 0 && columns != 0 && sums < (WeightCodec::holds(scale_type) ? pairs : 3 * pairs);
}

template <bool AreWide>
struct ScalesAs : WideScale {};
template <>
struct ScalesAs<false> : WeightCodec::Scale {};

/// For `Blocks` blocks of 16 lines, of each of which a lane holds two lines, eight apart. The first `GateBlocks` are
/// the gate's. A loop that could scale its sums after each group says how many `Columns` they have.
template <int Blocks, int GateBlocks = 0, int Columns = 0>
class WeightDecoder {
  static constexpr int lines = 2 * Blocks;
  static constexpr int scale_type = ScaleLoader<role_a_scale, WideScale, lines>::type;

 public:
  static constexpr int fragments_per_page = WeightCodec::has_four_bits ? 4 : 2;
  static constexpr int fragments_per_group = fragments_per_k_tile / variant::scales_per_k_tile;
  /// The loop must then multiply the sums of each group by scale_of_group().
  static constexpr bool leaves_scales = scales_sums(scale_type, Columns);

  template <class LineOf>
  WeightDecoder(const Auxiliaries& auxiliaries, long long k, LineOf line_of, unsigned first_k_tile)
      : scales_(auxiliaries, k, line_of, first_k_tile), zero_points_(auxiliaries, k, line_of, first_k_tile) {}

  void prefetch(unsigned last_k_tile) const {
    scales_.prefetch(last_k_tile);
    zero_points_.prefetch(last_k_tile);
  }

  /// Every lane must call it.
  void start(unsigned first_k_tile, unsigned last_k_tile) {
    scales_.start();
    zero_points_.start();
    if constexpr (shifts_scales) {
      float largest[lines];
      scales_.find_largest(largest, first_k_tile, last_k_tile);
#pragma unroll
      for (int line = 0; line < lines; ++line) shifts_[line] = ScaleShift::under<variant::a_type>(largest[line]);
    }
  }

  /// After start(), call it for each k-tile in turn, before decoding any of it.
  void advance() {
    scales_.advance(k_tiles_done_);
    zero_points_.advance(k_tiles_done_);
    ++k_tiles_done_;
    scales_.fetch_ahead();
    zero_points_.fetch_ahead();
#pragma unroll
    for (int line = 0; line < lines; ++line) {
#pragma unroll
      for (int part = 0; part < variant::zero_points_per_k_tile; ++part)
        offsets_[line][part] = zero_points_.at(line, part);
#pragma unroll
      for (int part = 0; part < variant::scales_per_k_tile; ++part) held_scales_[line][part] = scale_at(line, part);
    }
  }

  /// `page` is this lane's part of the page that holds fragment number `fragment` of the k-tile.
  void decode(unsigned (&registers)[4], const uint4& page, int block, int fragment) const {
    const unsigned words[4] = {page.x, page.y, page.z, page.w};
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      registers[index] =
          WeightCodec::has_four_bits
              ? decode_pair(words[fragment % 4], index, 2 * block + index % 2, fragment)
              : decode_pair(words[fragment % 2 * 2 + index / 2], index % 2, 2 * block + index % 2, fragment);
    }
  }

  /// One pair of a word, with the tables of one of the lane's lines.
  template <bool AreAdjacent = false>
  [[nodiscard]] unsigned decode_pair(unsigned word, int pair, int line, int fragment) const {
    return WeightCodec::decode<applied_type, AreAdjacent>(
        word, pair, offsets_[line][fragment * variant::zero_points_per_k_tile / fragments_per_k_tile],
        held_scales_[line][fragment / fragments_per_group]);
  }

  [[nodiscard]] float scale_of_group(int line, int fragment) const {
    return float_of_bits(held_scales_[line][fragment / fragments_per_group]);
  }

  /// What a line's finished sums must be multiplied by. A constant 1 for most types.
  [[nodiscard]] float factor_of_sums(int line) const {
    return shifts_scales ? shifts_[line].inverse() : WeightCodec::factor_left_over(applied_type);
  }

 private:
  static constexpr int applied_type = leaves_scales ? -1 : scale_type;
  static constexpr bool shifts_scales = WeightCodec::needs_shift(applied_type);

  [[nodiscard]] unsigned scale_at(int line, int part) const {
    if constexpr (shifts_scales) {
      return WeightCodec::Scale::of_value<scale_type>(scales_.at(line, part) * shifts_[line].factor);
    } else if constexpr (leaves_scales) {
      return bits_of_float(scales_.at(line, part));
    } else {
      return scales_.at(line, part);
    }
  }

  ScaleLoader<role_a_scale, ScalesAs<leaves_scales || shifts_scales>, lines, variant::scales_per_k_tile, 2 * GateBlocks>
      scales_;
  ScaleLoader<role_a_zero_point, WeightCodec::Offset, lines, variant::zero_points_per_k_tile, 2 * GateBlocks>
      zero_points_;
  ScaleShift shifts_[lines];
  unsigned k_tiles_done_ = 0;
  unsigned offsets_[lines][variant::zero_points_per_k_tile];
  unsigned held_scales_[lines][variant::scales_per_k_tile];
};

}  // namespace gemmsmith::detail::cuda
