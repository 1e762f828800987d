// Dot products of a few rows of A with channels of weights, which are widened in registers.
#pragma once

#include "cpu/kernels/nibble_tables.hpp"
#include "cpu/kernels/weights.hpp"

namespace gemmsmith::detail::cpu {

/// Dot products of `Rows` rows of A with `Channels` channels that are `spacing` apart. Those past the last channel
/// repeat it.
template <class Set, class Algebra, int Type, bool IsScaled, int Rows, int Channels>
class WeightDotTile {
 public:
  using Element = typename Algebra::Element;
  /// The rows must then be reordered to match. A single row of integers is not, because NibbleBlocks is faster for it.
  static constexpr bool is_interleaved = GroupDecoder<Set, Type>::looks_up && (Rows > 1 || Type == type_e2m1);

  WeightDotTile(const WeightChannels& weights, std::int64_t first, std::int64_t spacing, int pass, int passes)
      : weights_(weights),
        ahead_(weights.first_step * bits / 8 +
               (passes == 1 ? lead : weights.stride + weights.depth * bits / 8 * pass / passes)),
        ahead_step_((63 + passes) / passes) {
#pragma GCC unroll 8
    for (int channel = 0; channel < Channels; ++channel) {
      numbers_[channel] = least(first + channel * spacing, weights.channels - 1);
      channels_[channel] = weights.data + numbers_[channel] * weights.stride;
    }
  }

  void sum(const std::byte* a, std::int64_t a_stride) {
    const std::int64_t end = weights_.first_step + weights_.depth;
    std::int64_t step = weights_.first_step;
    for (std::int64_t group = IsScaled ? step / weights_.group : 0; step < end; ++group) {
      const std::int64_t stop = IsScaled ? least((group + 1) * weights_.group, end) : end;
#pragma GCC unroll 8
      for (int channel = 0; channel < Channels && IsScaled; ++channel) {
        decoders_[channel] = {floats_of(weights_.scales, group)[numbers_[channel]],
                              is_integer_code<Type> ? floats_of(weights_.zero_points, group)[numbers_[channel]] : 0};
      }
      std::int64_t offset = step * bits >> 3;
      for (; step + cache_line_steps <= stop; step += cache_line_steps) {
        prefetch();
#pragma GCC unroll 4
        for (std::int64_t done = 0; done < cache_line_steps;
             done += steps, a += sizeof(Lanes), offset += steps * bits / 8) {
          add_vectors(a, a_stride, offset);
        }
      }
      for (; step + steps <= stop; step += steps, a += sizeof(Lanes), offset += steps * bits / 8)
        add_vectors(a, a_stride, offset);
      for (; step < stop; ++step, a += sizeof(AElement)) add_elements(a, a_stride, step);
    }
  }

  [[nodiscard]] Element total(int row, int channel) const {
    return rest_[row][channel] + sum_of_lanes(accumulators_[row][channel]);
  }

 private:
  using Lanes = typename Algebra::Lanes;
  static constexpr bool is_integer = Algebra::accumulator_type == type_s32;
  using AElement = std::conditional_t<is_integer, std::int16_t, Element>;
  static constexpr std::int64_t steps = sizeof(Lanes) / sizeof(AElement);
  static constexpr std::int64_t bits = is_nibble<Type> ? 4 : 8 * sizeof(Code<Type>);
  static constexpr std::int64_t cache_line_steps = 512 / bits;  ///< In a cache line.
  /// A Zen 4 reads memory a fifth faster that way.
  static constexpr bool fetches_to_l2 = Set::bytes == 64;
  /// The bytes by which a single pass fetches ahead. Three streams need more, to keep as many channels on their way.
  static constexpr std::int64_t lead = fetches_to_l2 ? 1024 : Channels == 3 ? 1536 : 512;

  [[nodiscard]] Lanes widened(const std::byte* place, int channel) const {
    if constexpr (is_integer) {
      return Set::template extend<std::int16_t, Byte<Type>>(place);
    } else if constexpr (Type == type_f64) {
      return load<Lanes>(place);
    } else if constexpr (is_interleaved) {
      return decoders_[channel].interleaved_at(place);
    } else if constexpr (IsScaled) {
      return decoders_[channel].vector_at(place, 0);
    } else {
      return widen_to_floats<Set, Type>(place, 0);
    }
  }

  /// The hardware's prefetcher starts afresh on each page. Several passes share out the channels of the next tile, so
  /// that memory is busy during all of them.
  void prefetch() {
#pragma GCC unroll 8
    for (const std::byte* const channel : channels_) __builtin_prefetch(channel + ahead_, 0, fetches_to_l2 ? 2 : 3);
    ahead_ += ahead_step_;
  }

  void add_vectors(const std::byte* a, std::int64_t a_stride, std::int64_t offset) {
    Lanes right[Channels];
#pragma GCC unroll 8
    for (int channel = 0; channel < Channels; ++channel) right[channel] = widened(channels_[channel] + offset, channel);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      const auto left = load<Lanes>(a + row * a_stride);
#pragma GCC unroll 8
      for (int channel = 0; channel < Channels; ++channel)
        accumulators_[row][channel] = Algebra::accumulate(left, right[channel], accumulators_[row][channel]);
    }
  }

  void add_elements(const std::byte* a, std::int64_t a_stride, std::int64_t step) {
#pragma GCC unroll 8
    for (int channel = 0; channel < Channels; ++channel) {
      auto right = element_at<Element, Type>(channels_[channel], step);
      if constexpr (IsScaled) right = decoders_[channel].number_at(channels_[channel], step);
      for (int row = 0; row < Rows; ++row)
        rest_[row][channel] += static_cast<Element>(load<AElement>(a + row * a_stride)) * right;
    }
  }

  const WeightChannels& weights_;
  std::int64_t ahead_;       ///< Of the next prefetch, from the start of each channel.
  std::int64_t ahead_step_;  ///< For each cache line that is read.
  std::int64_t numbers_[Channels]{};
  const std::byte* channels_[Channels]{};
  GroupDecoder<Set, Type> decoders_[Channels]{};
  Lanes accumulators_[Rows][Channels]{};
  Element rest_[Rows][Channels]{};  ///< Of the steps that fill no vector.
};

/// Takes as many steps of 4-bit weights as a faster kernel can, and returns their number.
template <class Set, int Type, int Rows>
std::int64_t multiply_whole_blocks(const WeightChannels& weights, const DotRows& rows, float* accumulators) {
  if constexpr (requires { &Set::look_up_bytes; }) {
    using Tables = NibbleTables<Set, Type, Rows>;
    if (Tables::suits(weights.group)) return Tables::multiply(weights, rows, accumulators);
  }
  if constexpr (Rows == 1 && is_integer_code<Type>)
    return NibbleBlocks<Set, Type>::multiply(weights, rows, accumulators);
  return 0;
}

template <class Set, class Algebra, int Type, bool IsScaled, int Rows>
[[gnu::flatten]] void multiply_dots(const WeightChannels& given, const DotRows& rows, void* accumulators) {
  // A single row of wide weights only waits for memory, which more streams bring faster.
  constexpr bool has_32_registers = Set::bytes == 64;
  constexpr int beside_one = has_32_registers && !is_integer_code<Type> && !IsScaled ? 8
                             : is_native_float_code<Type>                            ? 6
                                                                                     : 4;
  constexpr int beside_many = (has_32_registers ? 2 : 1) * (!is_integer_code<Type> && !IsScaled ? 3 : 2);
  constexpr int channels = Rows == 1 ? beside_one : Rows == 2 ? 4 : beside_many;
  using Tile = WeightDotTile<Set, Algebra, Type, IsScaled, Rows, channels>;
  WeightChannels weights = given;
  const std::byte* a = rows.data;
  if constexpr (is_nibble<Type>) {
    const std::int64_t done = multiply_whole_blocks<Set, Type, Rows>(weights, rows, static_cast<float*>(accumulators));
    if (done == weights.depth) return;
    weights.first_step += done;
    weights.depth -= done;
    a += done * std::int64_t{sizeof(float)};
  }
  if constexpr (Tile::is_interleaved) {
    for (int row = 0; row < rows.passes * Rows && rows.are_new; ++row)
      GroupDecoder<Set, Type>::interleave(rows.data + row * rows.stride, weights.depth);
  }
  // Each of a tile's streams goes on into the next channel, which for short channels is a fifth faster than starting
  // anew.
  const std::int64_t tiles = (weights.channels + channels - 1) / channels;
  for (std::int64_t first = 0; first < tiles; ++first) {
    for (int pass = 0; pass < rows.passes; ++pass) {
      Tile tile(weights, first, tiles, pass, rows.passes);
      tile.sum(a + pass * Rows * rows.stride, rows.stride);
      auto* const own = static_cast<typename Algebra::Element*>(accumulators) + pass * Rows * weights.channels;
#pragma GCC unroll 24
      for (int index = 0; index < Rows * channels; ++index) {
        const int row = index / channels;
        const std::int64_t channel = first + index % channels * tiles;
        if (channel < weights.channels) own[row * weights.channels + channel] += tile.total(row, index % channels);
      }
    }
  }
}

}  // namespace gemmsmith::detail::cpu
