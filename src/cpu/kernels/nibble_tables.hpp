// A few rows times 4-bit weights that are FP4, or that come in short groups, with AVX2.
//
// Every value of such a code is a bf16, whose two bytes are looked up for 32 codes at once. Scales are applied to the
// sums of 16 steps. The steps come in the order of reorder_block().
#pragma once

#include "cpu/kernels/nibble_blocks.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, int Type, int Rows>
class NibbleTables {
 public:
  /// Integers in longer groups are faster the other ways.
  static bool suits(std::int64_t group) {
    return (group & (group - 1)) == 0 && (Type == type_e2m1 || group <= (Rows == 1 ? 16 : 64));
  }

  /// As a DotKernel, but for the whole blocks only. Returns how many steps that was.
  static std::int64_t multiply(const WeightChannels& weights, const DotRows& rows, float* accumulators) {
    const std::int64_t depth = weights.depth / block_steps * block_steps;
    for (int row = 0; row < rows.passes * Rows && rows.are_new; ++row) {
      auto* const values = reinterpret_cast<float*>(rows.data + row * rows.stride);
      for (std::int64_t block = 0; block < depth; block += block_steps) {
        float copy[block_steps];
        __builtin_memcpy(copy, values + block, sizeof copy);
        reorder_block<Set>(values + block, copy);
      }
    }
    // Some channels take a stretch of k together, so that the rows come from L1.
    constexpr std::int64_t channels_together = Rows == 1 ? 256 : 16;
    constexpr std::int64_t stretch = Rows == 1 ? 16384 : 1024;
    for (std::int64_t channel = 0; channel < weights.channels; channel += channels_together) {
      for (std::int64_t done = 0; done < depth; done += stretch) {
        const Part part{channel, least(channel + channels_together, weights.channels), done,
                        least(done + stretch, depth), Rows == 1 ? 1024 : channels_together * weights.stride};
        (weights.group == 16 ? add_channels<true> : add_channels<false>)(weights, rows, part, accumulators);
      }
    }
    return depth;
  }

 private:
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Bytes = Vector<std::uint8_t, 32>;
  static constexpr int block_steps = 64;
  static constexpr bool has_zero_points = is_integer_code<Type>;

  /// Its steps count from the first of the weights.
  struct Part {
    std::int64_t first_channel;
    std::int64_t end_channel;
    std::int64_t first_step;
    std::int64_t end_step;
    std::int64_t lead;  ///< The bytes by which it fetches ahead.
  };

  /// One byte of each code's value, in both halves of a vector.
  template <unsigned Shift>
  static constexpr Bytes table = []<int... Code>(std::integer_sequence<int, Code...>) {
    return Bytes{
        static_cast<std::uint8_t>(__builtin_bit_cast(std::uint32_t, nibble_value<Type>(Code % 16)) >> Shift)...};
  }(std::make_integer_sequence<int, 32>{});

  struct Looked {
    Bytes low;
    Bytes high;

    explicit Looked(Words codes) : low(look_up(table<16>, codes)), high(look_up(table<24>, codes)) {}

    /// The bf16 of the first or the last eight codes in each 128 bits.
    template <int Half>
    [[nodiscard]] Words pairs() const {
      return [this]<int... Index>(std::integer_sequence<int, Index...>) {
        return __builtin_bit_cast(
            Words,
            __builtin_shufflevector(low, high, (Index % 2 * 32 + Index / 16 * 16 + Half * 8 + Index % 16 / 2)...));
      }(std::make_integer_sequence<int, 32>{});
    }

    static Bytes look_up(Bytes bytes, Words codes) {
      return __builtin_bit_cast(Bytes, Set::look_up_bytes(__builtin_bit_cast(Words, bytes), codes & 0x0F0F0F0FU));
    }
  };

  static Floats in_halves(const float* entry, std::int64_t distance) {
    return __builtin_shufflevector(broadcast<Floats>(entry[0]), broadcast<Floats>(entry[distance]), 0, 1, 2, 3, 12, 13,
                                   14, 15);
  }

  /// Both tables have the same strides.
  template <bool HasGroupsOf16>
  [[gnu::flatten, gnu::noinline]] static void add_channels(const WeightChannels& given, const DotRows& rows,
                                                           const Part part, float* accumulators) {
    const WeightChannels weights = given;  // No store can reach a copy.
    const int shift = __builtin_ctzll(static_cast<std::uint64_t>(weights.group));
    const std::int64_t stride = weights.scales.group_stride;
    const std::int64_t to_second_half = (32 >> (shift < 6 ? shift : 6)) * stride;
    for (std::int64_t channel = part.first_channel; channel < part.end_channel; ++channel) {
      const std::byte* const codes = weights.data + channel * weights.stride;
      for (int pass = 0; pass < rows.passes; ++pass) {
        const std::byte* a = rows.data + pass * Rows * rows.stride + part.first_step * std::int64_t{sizeof(float)};
        Floats totals[Rows][Rows == 1 ? 2 : 1]{};
        for (std::int64_t step = weights.first_step + part.first_step; step < weights.first_step + part.end_step;
             step += block_steps, a += block_steps * sizeof(float)) {
          __builtin_prefetch(codes + (step >> 1) + part.lead);
          const auto block = load<Words>(codes + (step >> 1));
          const Looked even(block);
          const Looked odd(block >> 4U);
          for_each_index<2>([&]<int Half> {
            const std::int64_t group = (step >> shift) + (HasGroupsOf16 ? Half : 0);
            const Words evens = even.template pairs<Half>();
            const Words odds = odd.template pairs<Half>();
            const Words bits[4]{evens << 16U, odds << 16U, evens & 0xFFFF0000U, odds & 0xFFFF0000U};
            Floats values[4];
            for_each_index<4>([&]<int Nibble> {
              values[Nibble] = __builtin_bit_cast(Floats, bits[Nibble]);
              if constexpr (has_zero_points)
                values[Nibble] -=
                    in_halves(floats_of(weights.zero_points, 0) + channel + group * stride, to_second_half);
            });
            const Floats scales = in_halves(floats_of(weights.scales, 0) + channel + group * stride, to_second_half);
            for_each_index<Rows>([&]<int Row> {
              const std::byte* const left = a + Row * rows.stride + 4 * Half * sizeof(Floats);
              Floats sum = load<Floats>(left) * values[0];
              for_each_index<3>([&]<int Index> {
                sum = Set::multiply_add(values[Index + 1], load<Floats>(left + (Index + 1) * sizeof(Floats)), sum);
              });
              Floats& total = totals[Row][Rows == 1 ? Half : 0];
              total = Set::multiply_add(scales, sum, total);
            });
          });
        }
        if constexpr (Rows == 1) totals[0][0] += totals[0][1];
        for_each_index<Rows>([&]<int Row> {
          accumulators[(pass * Rows + Row) * weights.channels + channel] += sum_of_lanes(totals[Row][0]);
        });
      }
    }
  }
};

}  // namespace gemmsmith::detail::cpu
