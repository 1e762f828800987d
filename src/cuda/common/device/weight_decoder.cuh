// Widens packed integer weights, which are A, to the type of B: (q - zero point) exactly, then times the scale with one
// rounding. weight_tiles.hpp has the layout.
//
// variant: a_type, b_type, scales_per_k_tile, zero_points_per_k_tile, has_long_groups
#pragma once

#include "cuda/common/device/scale_loader.cuh"
#include "cuda/common/device/weight_tiles.hpp"

namespace gemmsmith::detail::cuda {

/// For `Blocks` blocks of 16 lines, of each of which a lane holds two lines, eight apart.
template <int Blocks>
class WeightDecoder {
  static constexpr bool has_four_bits = variant::a_type == s4 || variant::a_type == u4;
  static constexpr bool is_signed = variant::a_type == s4 || variant::a_type == s8;
  static constexpr int wide = variant::b_type == f16 ? f16 : bf16;

 public:
  /// A fragment covers 16 of k.
  static constexpr int fragments_per_page = has_four_bits ? 4 : 2;
  static constexpr int fragments_per_k_tile = weight_tile_depth / 16;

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
      const int line = 2 * block + index % 2;
      const unsigned bits =
          has_four_bits ? words[fragment % 4] >> (4 * index) : words[fragment % 2 * 2 + index / 2] >> (8 * (index % 2));
      const unsigned centred =
          subtract(biased(bits), offsets_[line][fragment * variant::zero_points_per_k_tile / fragments_per_k_tile]);
      registers[index] =
          scaled(centred, held_scales_[line][fragment * variant::scales_per_k_tile / fragments_per_k_tile]);
    }
  }

 private:
  static constexpr unsigned both_halves = 0x10001;
  /// The number whose last place is 1: 1024 or 128. An integer that fits its fraction is added by a bitwise or.
  static constexpr unsigned anchor = wide == f16 ? 0x6400 : 0x4300;
  static constexpr bool fits_fraction = has_four_bits || wide == f16;
  static constexpr unsigned sign_bit = has_four_bits ? 8 : 128;

  static unsigned subtract(unsigned left, unsigned right) {
    unsigned result = 0;  // Before sm_90, bf16 has only the fused instruction.
    if constexpr (wide == f16) asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(left), "r"(right));
    if constexpr (wide == bf16)
      asm("fma.rn.bf16x2 %0, %2, %3, %1;" : "=r"(result) : "r"(left), "r"(right), "r"(0xBF80BF80U));
    return result;
  }

  static unsigned multiply(unsigned left, unsigned right) {
    unsigned result = 0;
    if constexpr (wide == f16) asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(result) : "r"(left), "r"(right));
    if constexpr (wide == bf16)
      asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(0x80008000U));
    return result;
  }

  /// (bits & mask) ^ flips in each half, as one instruction.
  static unsigned masked(unsigned bits, unsigned mask, unsigned flips) {
    unsigned result = 0;
    asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(bits), "r"(mask * both_halves), "r"(flips * both_halves));
    return result;
  }

  /// Two weights, each plus a constant that Offset includes.
  static unsigned biased(unsigned bits) {
    if constexpr (fits_fraction) return masked(bits, 2 * sign_bit - 1, anchor + (is_signed ? sign_bit : 0));
    // Eight bits are one too many for bf16, so the top one is subtracted from the other seven.
    return subtract(masked(bits, 127, anchor), masked(bits, 128, anchor + (is_signed ? 0 : 128)));
  }

  /// Two copies of what is subtracted from biased().
  struct Offset {
    static unsigned absent() { return of<s32>(0); }
    template <int Type>
    static unsigned of(Stored<Type> code) {
      const int zero_point = convert<s32, Type>(code);
      if constexpr (fits_fraction)
        return (anchor + (is_signed ? sign_bit : 0) + static_cast<unsigned>(zero_point)) * both_halves;
      const auto offset = static_cast<float>(zero_point - (is_signed ? 0 : 128));
      return narrow_pair<wide>(offset, offset);
    }
  };

  /// Two copies of a scale of the wide type, or else the bits of an f32.
  struct Scale {
    static unsigned absent() { return 0; }
    template <int Type>
    static unsigned of(Stored<Type> code) {
      if constexpr (Type == wide) return code * both_halves;
      return bits_of_float(widen<Type>(code));
    }
  };

  using Scales = ScaleLoader<role_a_scale, Scale, 2 * Blocks, variant::scales_per_k_tile>;
  using ZeroPoints = ScaleLoader<role_a_zero_point, Offset, 2 * Blocks, variant::zero_points_per_k_tile>;

  static unsigned scaled(unsigned pair, unsigned factor) {
    if constexpr (Scales::type < 0) return pair;
    if constexpr (Scales::type == wide) return multiply(pair, factor);
    return narrow_pair<wide>(widen<wide>(static_cast<unsigned short>(pair)) * float_of_bits(factor),
                             widen<wide>(static_cast<unsigned short>(pair >> 16U)) * float_of_bits(factor));
  }

  Scales scales_;
  ZeroPoints zero_points_;
  unsigned k_tiles_done_ = 0;
  unsigned offsets_[2 * Blocks][variant::zero_points_per_k_tile];
  unsigned held_scales_[2 * Blocks][variant::scales_per_k_tile];
};

}  // namespace gemmsmith::detail::cuda
