// Channels of weights, widened in registers into rows for a microkernel.
#pragma once

#include "cpu/kernels/algebras.hpp"
#include "cpu/kernels/elements.hpp"
#include "cpu/kernels/nibble_floats.hpp"

namespace gemmsmith::detail::cpu {

template <int Count, int Type>
[[gnu::always_inline]] static inline void read_entries_as(const Entries& entries, std::int64_t channel,
                                                          std::int64_t group, float* to) {
  const std::int64_t first = entries.first + group * entries.group_stride;
#pragma GCC unroll 8
  for (int index = 0; index < Count; ++index) {
    const std::int64_t across = (entries.first_channel + channel + index) >> entries.channel_shift;
    to[index] = element_at<float, Type>(entries.data, first + across * entries.channel_stride);
  }
}

/// One group's entries of `Count` channels.
template <int Count>
[[gnu::always_inline]] static inline void read_entries(const Entries& entries, std::int64_t channel, std::int64_t group,
                                                       float* to) {
  if (entries.data == nullptr) {
    for (int index = 0; index < Count; ++index) to[index] = entries.constant;
    return;
  }
  if (entries.type == type_f32) return read_entries_as<Count, type_f32>(entries, channel, group, to);
  if (entries.type == type_u8) return read_entries_as<Count, type_u8>(entries, channel, group, to);
  switch (entries.type) {
    case type_f16:
      return read_entries_as<Count, type_f16>(entries, channel, group, to);
    case type_bf16:
      return read_entries_as<Count, type_bf16>(entries, channel, group, to);
    case type_e4m3:
      return read_entries_as<Count, type_e4m3>(entries, channel, group, to);
    case type_e8m0:
      return read_entries_as<Count, type_e8m0>(entries, channel, group, to);
    case type_s4:
      return read_entries_as<Count, type_s4>(entries, channel, group, to);
    case type_u4:
      return read_entries_as<Count, type_u4>(entries, channel, group, to);
    case type_s8:
      return read_entries_as<Count, type_s8>(entries, channel, group, to);
    default:
      return read_entries_as<Count, type_s32>(entries, channel, group, to);
  }
}

[[gnu::always_inline]] static inline float entry_at(const Entries& entries, std::int64_t channel, std::int64_t group) {
  float entry = 0;
  read_entries<1>(entries, channel, group, &entry);
  return entry;
}

/// A group's entries, in a table of f32 that is contiguous across channels.
[[gnu::always_inline]] static inline const float* floats_of(const Entries& entries, std::int64_t group) {
  return static_cast<const float*>(entries.data) + (entries.first + group * entries.group_stride);
}

/// A table is usually contiguous across channels, so each group's entry is in another cache line, and on another page.
[[gnu::always_inline]] static inline void prefetch_entries(const Entries& entries, std::int64_t channel,
                                                           std::int64_t group) {
  const std::int64_t bits = bits_of_type(entries.type);
  const std::int64_t index = entries.first + channel * entries.channel_stride + group * entries.group_stride;
  const auto place = reinterpret_cast<std::uintptr_t>(entries.data);
  // NOLINTBEGIN(performance-no-int-to-ptr): these may lie outside the table, where no pointer may go.
  __builtin_prefetch(reinterpret_cast<const void*>(place + ((index + 3 * entries.group_stride) * bits >> 3)));
  __builtin_prefetch(reinterpret_cast<const void*>(place + (index * bits >> 3) + 64), 0, 2);
  // NOLINTEND(performance-no-int-to-ptr)
}

[[gnu::always_inline]] static inline void prefetch_next(const NextEntries& next, std::int64_t channel,
                                                        std::int64_t group) {
  // NOLINTBEGIN(performance-no-int-to-ptr): this may lie outside the table, where no pointer may go.
  __builtin_prefetch(
      reinterpret_cast<const void*>(next.start + channel * next.channel_bytes + group * next.group_bytes), 0, 2);
  // NOLINTEND(performance-no-int-to-ptr)
}

/// Each byte gets two lanes, with one of its nibbles at the bottom of each. The bits above are not cleared.
template <class Set>
[[gnu::always_inline]] inline typename Set::Words nibbles_in_lanes(const std::byte* codes) {
  using Pairs = Vector<std::uint64_t, Set::bytes>;
  const auto pairs = __builtin_bit_cast(Pairs, Set::template extend<std::uint64_t, std::uint8_t>(codes));
  return __builtin_bit_cast(typename Set::Words, pairs | pairs << 28U);
}

/// For vectors of at most eight lanes. Each gets its nibble at the bottom, and the bits above are not cleared.
template <class Set>
[[gnu::always_inline]] inline typename Set::Words nibbles_at_bottom(const std::byte* codes) {
  using Words = typename Set::Words;
  using Packed = std::conditional_t<Set::bytes == 16, std::uint16_t, std::uint32_t>;
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return broadcast<Words>(std::uint32_t{load<Packed>(codes)}) >> Words{(Lane * 4)...};
  }(std::make_integer_sequence<int, Set::bytes / 4>{});
}

/// What a code of four bits stands for.
template <int Type>
static constexpr float nibble_value(int code) {
  constexpr float magnitudes[]{0, 0.5, 1, 1.5, 2, 3, 4, 6};
  if (Type == type_e2m1) return code < 8 ? magnitudes[code] : -magnitudes[code - 8];
  return static_cast<float>(Type == type_s4 && code >= 8 ? code - 16 : code);
}

/// One vector of f32 from elements [step, step + lanes) of a channel.
template <class Set, int Type>
[[gnu::always_inline]] inline typename Set::Floats widen_to_floats(const std::byte* channel, std::int64_t step) {
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Integers = Vector<std::int32_t, Set::bytes>;
  if constexpr (Type == type_f32) {
    return load<Floats>(channel + 4 * step);
  } else if constexpr (Type == type_f16) {
    return Set::load_halves(channel + 2 * step);
  } else if constexpr (Type == type_e4m3) {
    return Set::load_e4m3(channel + step);
  } else if constexpr (Type == type_bf16) {
    return __builtin_bit_cast(Floats, Set::template extend<std::int32_t, std::uint16_t>(channel + 2 * step) << 16U);
  } else if constexpr (Type == type_e2m1) {
    // Read as a normal number, each code is right but for the two below 1, which lie twice as far from 1.
    const Words codes = nibbles_at_bottom<Set>(channel + (step >> 1));
    const auto normal = __builtin_bit_cast(Floats, ((codes & 7U) << 22U) + bits_of_float(0.5F));
    const Floats magnitudes = normal < 1 ? 2 * normal - 1 : normal;
    return __builtin_bit_cast(Floats, __builtin_bit_cast(Words, magnitudes) | (codes & 8U) << 28U);
  } else if constexpr (is_nibble<Type>) {
    static_assert(Set::bytes <= 32, "GroupDecoder looks up wider vectors");
    // Every lane gets the word that holds its nibble, moves the nibble to the top, and brings it down again.
    const Words topmost = [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      using Packed = std::conditional_t<Set::bytes == 16, std::uint16_t, std::uint32_t>;
      const auto words = broadcast<Words>(std::uint32_t{load<Packed>(channel + (step >> 1))});
      return Type == type_s4 ? words << Words{(28 - Lane * 4)...} : words >> Words{(Lane * 4)...};
    }(std::make_integer_sequence<int, Set::bytes / 4>{});
    return __builtin_convertvector(
        Type == type_s4 ? __builtin_bit_cast(Integers, topmost) >> 28 : __builtin_bit_cast(Integers, topmost & 0xFU),
        Floats);
  } else {
    return __builtin_convertvector(
        __builtin_bit_cast(Integers, Set::template extend<std::int32_t, Byte<Type>>(channel + step)), Floats);
  }
}

/// The scale and the zero point of one group of one channel.
template <class Set, int Type>
class GroupDecoder {
 public:
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  /// One vector then holds the value of every code.
  static constexpr bool looks_up = is_nibble<Type> && Set::bytes == 64;

  GroupDecoder() = default;
  [[gnu::always_inline]] GroupDecoder(float scale, float zero_point) : scale_(scale), zero_point_(zero_point) {
    if constexpr (looks_up) {
      values_ = scaled(first_codes());
    } else if constexpr (looks_up_magnitudes) {
      // Flipping the top bits by a code sets the sign, and undoes this.
      values_ = with_top_bits_flipped(scaled(first_codes()), Words{0, 1, 2, 3, 4, 5, 6, 7});
    }
  }

  [[nodiscard, gnu::always_inline]] Floats vector_at(const std::byte* channel, std::int64_t step) const {
    if constexpr (looks_up) {
      return Set::look_up(values_, nibbles_in_lanes<Set>(channel + (step >> 1)));
    } else if constexpr (looks_up_magnitudes) {
      const Words codes = nibbles_at_bottom<Set>(channel + (step >> 1));
      return with_top_bits_flipped(Set::look_up(values_, codes), codes);
    } else {
      return scaled(widen_to_floats<Set, Type>(channel, step));
    }
  }

  static constexpr int run_steps = 32;

  /// Widens `run_steps` steps. The way for AVX2 is a sixth faster than vector_at().
  [[gnu::always_inline]] void store_run(const std::byte* codes, float* to) const {
    if constexpr (is_nibble<Type> && is_integer_code<Type> && requires { Set::load_twice(codes); }) {
      using Nibbles = NibbleFloats<Set, Type>;
      const auto [masks, zeros] = []<int... Lane>(std::integer_sequence<int, Lane...>) {
        return std::pair{Words{Nibbles::mask(Lane % 4)...}, Floats{Nibbles::zero(Lane % 4)...}};
      }(std::make_integer_sequence<int, 8>{});
      const auto pieces = __builtin_bit_cast(typename Nibbles::Pieces, Set::load_twice(codes));
      for_each_index<4>([&]<int Index> {
        const Words words = Set::template spread_pair<Index % 2>(Nibbles::template words_of<Index / 2>(pieces));
        store(to + 8 * Index, (__builtin_bit_cast(Floats, words & masks) - (zeros + zero_point_)) * scale_);
      });
    } else {
#pragma GCC unroll 8
      for (int step = 0; step < run_steps; step += Set::bytes / 4) store(to + step, vector_at(codes, step));
    }
  }

  /// In the order that interleave() gives, which takes half the instructions.
  [[nodiscard, gnu::always_inline]] Floats interleaved_at(const std::byte* codes) const {
    const auto halves = __builtin_bit_cast(Words, broadcast<Vector<std::uint64_t, 64>>(load<std::uint64_t>(codes)));
    return Set::look_up(values_, halves >> Words{0, 0, 4, 4, 8, 8, 12, 12, 16, 16, 20, 20, 24, 24, 28, 28});
  }

  /// Reorders each whole vector of a row in place.
  static void interleave(std::byte* row, std::int64_t depth) {
    for (; depth >= 16; depth -= 16, row += sizeof(Floats)) {
      const auto values = load<Floats>(row);
      store(row, __builtin_shufflevector(values, values, 0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
    }
  }

  [[nodiscard, gnu::always_inline]] float number_at(const std::byte* channel, std::int64_t step) const {
    return scaled(element_at<float, Type>(channel, step));
  }

 private:
  static constexpr bool looks_up_magnitudes = Type == type_e2m1 && Set::bytes == 32;

  /// The values of as many codes as a vector has lanes.
  [[gnu::always_inline]] static Floats first_codes() {
    return []<int... Code>(std::integer_sequence<int, Code...>) {
      return Floats{nibble_value<Type>(Code)...};
    }(std::make_integer_sequence<int, Set::bytes / 4>{});
  }

  [[gnu::always_inline]] static Floats with_top_bits_flipped(Floats values, Words codes) {
    return __builtin_bit_cast(Floats, __builtin_bit_cast(Words, values) ^ codes << 28U);
  }

  template <class Values>
  [[nodiscard, gnu::always_inline]] Values scaled(Values values) const {
    if constexpr (is_integer_code<Type>) values -= zero_point_;
    return values * scale_;
  }

  float scale_ = 0;
  float zero_point_ = 0;
  Floats values_{};
};

/// Widens whole groups of 16 steps that have e4m3 scales, for which decoding one scale takes as long as its group. So
/// it decodes a vector of scales at a time, and returns how many groups that came to.
template <class Set>
[[gnu::always_inline]] inline std::int64_t dequantize_short_groups(const WeightChannels& weights, std::int64_t channel,
                                                                   float* to) {
  constexpr int lanes = Set::bytes / 4;
  const Entries& table = weights.scales;
  if (weights.group != 16 || table.type != type_e4m3 || table.data == nullptr || weights.first_step % 16 != 0) return 0;
  const std::byte* entry = static_cast<const std::byte*>(table.data) + table.first +
                           weights.first_step / 16 * table.group_stride +
                           ((table.first_channel + channel) >> table.channel_shift) * table.channel_stride;
  const std::byte* codes = weights.data + channel * weights.stride + weights.first_step / 2;
  const std::int64_t groups = weights.depth / 16 / lanes * lanes;
  for (std::int64_t first = 0; first < groups; first += lanes) {
    std::uint64_t entries[(lanes + 7) / 8]{};
#pragma GCC unroll 16
    for (int group = 0; group < lanes; ++group)
      entries[group / 8] |= static_cast<std::uint64_t>(entry[(first + group) * table.group_stride]) << group % 8 * 8;
    const auto scales = Set::load_e4m3(reinterpret_cast<const std::byte*>(entries));
#pragma GCC unroll 16
    for (int group = 0; group < lanes; ++group, codes += 8, to += 16) {
      const GroupDecoder<Set, type_e2m1> decoder(scales[group], 0);
#pragma GCC unroll 4
      for (int step = 0; step < 16; step += lanes) store(to + step, decoder.vector_at(codes, step));
    }
  }
  return groups;
}

template <class Set, int Type>
[[gnu::flatten]] void dequantize_channels(const WeightChannels& given, std::byte* to, std::int64_t to_stride) {
  constexpr int lanes = Set::bytes / 4;
  constexpr int run = GroupDecoder<Set, Type>::run_steps;
  constexpr int bits = is_nibble<Type> ? 4 : 8;
  const WeightChannels weights = given;  // No store can reach a copy.
  const std::int64_t end = weights.first_step + weights.depth;
  const std::int64_t first_group = weights.first_step / weights.group;
  for (std::int64_t channel = 0; channel < weights.channels; ++channel) {
    const std::byte* const source = weights.data + channel * weights.stride;
    auto* output = reinterpret_cast<float*>(to + channel * to_stride);
    const std::int64_t done = Type == type_e2m1 ? dequantize_short_groups<Set>(weights, channel, output) : 0;
    output += 16 * done;
    for (std::int64_t step = weights.first_step + 16 * done, group = first_group + done; step < end; ++group) {
      if (channel == 0) prefetch_entries(weights.scales, channel, group);
      if (channel == 0 && is_integer_code<Type>) prefetch_entries(weights.zero_points, channel, group);
      const GroupDecoder<Set, Type> decoder(entry_at(weights.scales, channel, group),
                                            is_integer_code<Type> ? entry_at(weights.zero_points, channel, group) : 0);
      const std::int64_t stop = least((group + 1) * weights.group, end);
      const std::byte* codes = source + (step * bits >> 3);
      for (; step + run <= stop; step += run, output += run, codes += run * bits / 8) decoder.store_run(codes, output);
      if (step == stop) [[likely]]
        continue;
      for (; step + lanes <= stop; step += lanes, output += lanes) store(output, decoder.vector_at(source, step));
      for (; step < stop; ++step) *output++ = decoder.number_at(source, step);
    }
  }
}

}  // namespace gemmsmith::detail::cpu
