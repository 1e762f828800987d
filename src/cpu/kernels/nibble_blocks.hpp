// A single row times 4-bit weights, whose time goes into widening them.
//
// A block is a whole vector of nibbles. It yields its steps out of order, and the row is copied to match.
#pragma once

#include "cpu/kernels/weights.hpp"

namespace gemmsmith::detail::cpu {

/// Each 128 bits of nibbles hold 32 steps. Vector 4h + i takes nibble i of each piece of 16 bits in their half h.
template <class Set>
// NOLINTNEXTLINE(readability-non-const-parameter): it is written, at an index that depends on Set.
[[gnu::always_inline]] inline void reorder_block(float* __restrict to, const float* __restrict steps) {
#pragma GCC unroll 128
  for (int step = 0; step < 2 * Set::bytes; ++step)
    to[(step / 16 % 2 * 4 + step % 4) * (Set::bytes / 4) + step / 32 * 4 + step / 4 % 4] = steps[step];
}

template <class Set, int Type>
class NibbleBlocks {
 public:
  /// As a DotKernel, but for the whole blocks only. Returns how many steps that was, which is none if the groups split
  /// the blocks in any way but the halves of 256 bits.
  static std::int64_t multiply(const WeightChannels& weights, const DotRows& rows, float* accumulators) {
    const bool has_two_groups = Set::bytes == 32 && weights.group == block_steps / 2;
    if (weights.group % block_steps != 0 && !has_two_groups) return 0;
    const std::int64_t depth = weights.depth / block_steps * block_steps;
    const auto* const row = reinterpret_cast<const float*>(rows.data);
    auto* const copy = reinterpret_cast<float*>(rows.data + rows.stride);
    for (std::int64_t block = 0; block < depth && rows.are_new; block += block_steps)
      reorder_block<Set>(copy + block, row + block);
    if (weights.channels < channels) return 0;
    const std::int64_t groups = depth / weights.group;
    for (std::int64_t channel = 0; channel < weights.channels; channel += channels) {
      // The last tile moves back to end with the channels.
      const std::int64_t first = least(channel, weights.channels - channels);
      prefetch_share(weights.next_scales, channel, groups);
      prefetch_share(weights.next_zero_points, channel, groups);
      Floats totals[channels]{};
      (has_two_groups ? add_tile_by_halves : add_tile)(weights, first, copy, depth, totals);
      for (std::int64_t own = channel; own < first + channels; ++own)
        accumulators[own] += sum_of_lanes(totals[own - first]);
    }
    return depth;
  }

 private:
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Nibbles = NibbleFloats<Set, Type>;
  static constexpr int channels = 4;
  static constexpr int lanes = Set::bytes / 4;
  static constexpr int block_steps = 2 * Set::bytes;

  /// What is taken from each nibble of a word. Looking it up is 8% faster than working it out for each group.
  using Offsets = Floats[4];
  struct OffsetTable {
    Offsets by_zero_point[256];  ///< By its low byte.
  };
  static constexpr OffsetTable table = [] {
    OffsetTable all{};
    for (int index = 0; index < 256; ++index) {
      const auto zero_point = static_cast<float>(static_cast<std::int8_t>(index));
      for (int nibble = 0; nibble < 4; ++nibble)
        all.by_zero_point[index][nibble] = broadcast<Floats>(Nibbles::zero(nibble) + zero_point);
    }
    return all;
  }();

  /// Four tiles usually have their entries in one cache line, so each fetches a quarter of the groups.
  static void prefetch_share(const NextEntries& next, std::int64_t channel, std::int64_t groups) {
    for (std::int64_t group = channel / channels % 4; group < groups; group += 4) prefetch_next(next, channel, group);
  }

  /// Apart from its caller, whose variables would take its registers.
  [[gnu::flatten, gnu::noinline]] static void add_tile(const WeightChannels& weights, std::int64_t first,
                                                       const float* a, std::int64_t depth, Floats (&totals)[channels]) {
    const std::int64_t group = weights.first_step / weights.group;
    const float* scales = floats_of(weights.scales, group) + first;
    const float* zero_points = floats_of(weights.zero_points, group) + first;
    const std::int64_t stride = weights.stride;
    const std::byte* codes = weights.data + first * stride + weights.first_step / 2;
    // The next tile is fetched a channel after another, which is an eighth faster than all its channels side by side.
    const std::int64_t channel_bytes = depth / 2;
    const std::byte* next_channel = codes + channels * stride;
    std::int64_t fetched = 0;
    for (std::int64_t steps = (group + 1) * weights.group - weights.first_step; depth != 0; steps = weights.group) {
      const Floats* offsets[channels];
      Floats accumulators[channels]{};
#pragma GCC unroll 4
      for (int channel = 0; channel < channels; ++channel)
        offsets[channel] = table.by_zero_point[static_cast<std::uint8_t>(static_cast<int>(zero_points[channel]))];
      steps = least(steps, depth);
      depth -= steps;
      do {
        for (int done = 0; done < channels * Set::bytes; done += 64, fetched += 64)
          __builtin_prefetch(next_channel + fetched, 0, 2);
        if (fetched >= channel_bytes) [[unlikely]] {
          next_channel += stride;
          fetched = 0;
        }
        add_block(a, codes, stride, offsets, accumulators);
        a += block_steps;
        codes += Set::bytes;
        steps -= block_steps;
      } while (steps != 0);
      asm volatile("" : : : "memory");  // The totals wait in memory.
#pragma GCC unroll 4
      for (int channel = 0; channel < channels; ++channel)
        totals[channel] = Set::multiply_add(broadcast<Floats>(scales[channel]), accumulators[channel], totals[channel]);
      scales += weights.scales.group_stride;
      zero_points += weights.zero_points.group_stride;
    }
  }

  /// For groups of half a block, each of which then has half of the lanes.
  [[gnu::flatten, gnu::noinline]] static void add_tile_by_halves(const WeightChannels& weights, std::int64_t first,
                                                                 const float* a, std::int64_t depth,
                                                                 Floats (&totals)[channels]) {
    const auto in_halves = [](const Entries& entries, std::int64_t group, std::int64_t channel) {
      const auto low = broadcast<Floats>(floats_of(entries, group)[channel]);
      const auto high = broadcast<Floats>(floats_of(entries, group + 1)[channel]);
      return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return __builtin_shufflevector(low, high, (Lane < lanes / 2 ? Lane : lanes + Lane)...);
      }(std::make_integer_sequence<int, lanes>{});
    };
    const std::int64_t stride = weights.stride;
    const std::byte* codes = weights.data + first * stride + weights.first_step / 2;
    for (std::int64_t group = weights.first_step / weights.group; depth != 0; depth -= block_steps, group += 2) {
      Offsets own[channels];
      const Floats* offsets[channels];
#pragma GCC unroll 4
      for (int channel = 0; channel < channels; ++channel) {
        __builtin_prefetch(codes + (channels + channel) * stride, 0, 2);
        const Floats zero_points = in_halves(weights.zero_points, group, first + channel);
#pragma GCC unroll 4
        for (int nibble = 0; nibble < 4; ++nibble) own[channel][nibble] = zero_points + Nibbles::zero(nibble);
        offsets[channel] = own[channel];
      }
      Floats accumulators[channels]{};
      add_block(a, codes, stride, offsets, accumulators);
#pragma GCC unroll 4
      for (int channel = 0; channel < channels; ++channel) {
        totals[channel] = Set::multiply_add(in_halves(weights.scales, group, first + channel), accumulators[channel],
                                            totals[channel]);
      }
      a += block_steps;
      codes += Set::bytes;
    }
  }

  static void add_block(const float* a, const std::byte* codes, std::int64_t stride,
                        const Floats* const (&offsets)[channels], Floats (&accumulators)[channels]) {
    for_each_index<2>([&]<int Half> {
      asm volatile("" : : : "memory");  // The offsets are read where they are used.
      Words words[channels];
#pragma GCC unroll 4
      for (int channel = 0; channel < channels; ++channel)
        words[channel] = Nibbles::template words_of<Half>(load<typename Nibbles::Pieces>(codes + channel * stride));
      // The channels take turns, so that no multiply-add waits for the one before it.
      for_each_index<4 * channels>([&]<int Index> {
        constexpr int nibble = Index / channels;
        constexpr int channel = Index % channels;
        const Floats weights =
            __builtin_bit_cast(Floats, words[channel] & Nibbles::mask(nibble)) - offsets[channel][nibble];
        accumulators[channel] =
            Set::multiply_add(load<Floats>(a + (4 * Half + nibble) * lanes), weights, accumulators[channel]);
      });
    });
  }
};

}  // namespace gemmsmith::detail::cpu
