// Lines of weights, widened in registers: into dot products with a few rows of A, or into rows for a microkernel.
#pragma once

#include "cpu/kernels/algebras.hpp"
#include "cpu/kernels/elements.hpp"

namespace gemmsmith::detail::cpu {

[[gnu::always_inline]] static inline float entry_at(const Entries& entries, std::int64_t line, std::int64_t group) {
  if (entries.data == nullptr) return entries.constant;
  const std::int64_t index = entries.first + line * entries.line_stride + group * entries.group_stride;
  if (entries.type == type_f32) return element_at<float, type_f32>(entries.data, index);
  if (entries.type == type_u8) return element_at<float, type_u8>(entries.data, index);
  switch (entries.type) {
    case type_f16:
      return element_at<float, type_f16>(entries.data, index);
    case type_bf16:
      return element_at<float, type_bf16>(entries.data, index);
    case type_s4:
      return element_at<float, type_s4>(entries.data, index);
    case type_u4:
      return element_at<float, type_u4>(entries.data, index);
    case type_s8:
      return element_at<float, type_s8>(entries.data, index);
    default:
      return element_at<float, type_s32>(entries.data, index);
  }
}

/// A table is usually contiguous across lines, so each group's entry is in another cache line, and on another page.
[[gnu::always_inline]] static inline void prefetch_entries(const Entries& entries, std::int64_t line,
                                                           std::int64_t group) {
  const std::int64_t bits = bits_of_type(entries.type);
  const std::int64_t index = entries.first + line * entries.line_stride + group * entries.group_stride;
  const auto place = reinterpret_cast<std::uintptr_t>(entries.data);
  // NOLINTBEGIN(performance-no-int-to-ptr): these may lie outside the table, where no pointer may go.
  __builtin_prefetch(reinterpret_cast<const void*>(place + ((index + 3 * entries.group_stride) * bits >> 3)));
  __builtin_prefetch(reinterpret_cast<const void*>(place + (index * bits >> 3) + 64), 0, 2);
  // NOLINTEND(performance-no-int-to-ptr)
}

/// One vector of f32 from elements [step, step + lanes) of a line.
template <class Set, int Type>
[[gnu::always_inline]] inline typename Set::Floats widen_to_floats(const std::byte* line, std::int64_t step) {
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Integers = Vector<std::int32_t, Set::bytes>;
  if constexpr (Type == type_f32) {
    return load<Floats>(line + 4 * step);
  } else if constexpr (Type == type_f16) {
    return Set::load_halves(line + 2 * step);
  } else if constexpr (Type == type_bf16) {
    return __builtin_bit_cast(Floats, Set::template extend<std::int32_t, std::uint16_t>(line + 2 * step) << 16U);
  } else if constexpr (is_nibble<Type>) {
    // Every lane gets the word that holds its nibble, moves the nibble to the top, and brings it down again.
    const Words topmost = [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      using Packed = std::conditional_t<Set::bytes == 16, std::uint16_t, std::uint32_t>;
      auto words = broadcast<Words>(std::uint32_t{load<Packed>(line + (step >> 1))});
      if constexpr (Set::bytes == 64) {
        const auto second = broadcast<Words>(load<Packed>(line + (step >> 1) + 4));
        words = __builtin_shufflevector(words, second, (Lane < 8 ? Lane : Lane + 16)...);
      }
      return Type == type_s4 ? words << Words{(28 - Lane % 8 * 4)...} : words >> Words{(Lane % 8 * 4)...};
    }(std::make_integer_sequence<int, Set::bytes / 4>{});
    return __builtin_convertvector(
        Type == type_s4 ? __builtin_bit_cast(Integers, topmost) >> 28 : __builtin_bit_cast(Integers, topmost & 0xFU),
        Floats);
  } else {
    return __builtin_convertvector(
        __builtin_bit_cast(Integers, Set::template extend<std::int32_t, Byte<Type>>(line + step)), Floats);
  }
}

template <class Set, int Type>
void dequantize_lines(const WeightLines& given, std::byte* to, std::int64_t to_stride) {
  constexpr std::int64_t lanes = Set::bytes / 4;
  const WeightLines weights = given;  // No store can reach a copy.
  const std::int64_t end = weights.first_step + weights.depth;
  const std::int64_t first_group = weights.first_step / weights.group;
  for (std::int64_t line = 0; line < weights.lines; ++line) {
    const std::byte* const source = weights.data + line * weights.stride;
    auto* output = reinterpret_cast<float*>(to + line * to_stride);
    for (std::int64_t step = weights.first_step, group = first_group; step < end; ++group) {
      if (line == 0) prefetch_entries(weights.scales, line, group);
      if (line == 0) prefetch_entries(weights.zero_points, line, group);
      const float scale = entry_at(weights.scales, line, group);
      const float zero_point = entry_at(weights.zero_points, line, group);
      const std::int64_t stop = least((group + 1) * weights.group, end);
#pragma GCC unroll 4
      for (; step + lanes <= stop; step += lanes, output += lanes) {
        store(output, (widen_to_floats<Set, Type>(source, step) - zero_point) * scale);
      }
      for (; step < stop; ++step) *output++ = (element_at<float, Type>(source, step) - zero_point) * scale;
    }
  }
}

/// Dot products of `Rows` rows of A with `Lines` lines, of which those past `count` repeat the last.
template <class Set, class Algebra, int Type, int Rows, int Lines>
class DotTile {
 public:
  using Element = typename Algebra::Element;

  /// A single row's time goes into widening, so nibbles are then loaded a whole vector at a time. Such a block yields
  /// its steps out of order, and shuffle() puts a copy of A in that order, in the place of a second row.
  static constexpr bool takes_blocks = is_nibble<Type> && Rows == 1;
  static constexpr std::int64_t block_steps = 2 * Set::bytes;

  static void shuffle(std::byte* a, std::int64_t a_stride, std::int64_t depth) {
    const auto* from = reinterpret_cast<const float*>(a);
    auto* to = reinterpret_cast<float*>(a + a_stride);
    for (; depth >= block_steps; depth -= block_steps, from += block_steps, to += block_steps) {
      for (int step = 0; step < block_steps; ++step)
        to[step % 2 * block_steps / 2 + step % 8 / 2 * Algebra::lanes + step / 8] = from[step];
    }
  }

  DotTile(const WeightLines& weights, std::int64_t first, std::int64_t count) : weights_(weights) {
#pragma GCC unroll 6
    for (int line = 0; line < Lines; ++line) {
      numbers_[line] = first + least(line, count - 1);
      lines_[line] = weights.data + numbers_[line] * weights.stride;
    }
  }

  void sum(const std::byte* a, std::int64_t a_stride) {
    const std::int64_t end = weights_.first_step + weights_.depth;
    std::int64_t step = weights_.first_step;
    for (std::int64_t group = is_scaled ? step / weights_.group : 0; step < end; ++group) {
      const std::int64_t stop = is_scaled ? least((group + 1) * weights_.group, end) : end;
#pragma GCC unroll 6
      for (int line = 0; line < Lines && is_scaled; ++line) {
        const auto entry = [&](const Entries& entries) {
          return static_cast<const float*>(entries.data)[entries.first + group * entries.group_stride + numbers_[line]];
        };
        scales_[line] = entry(weights_.scales);
        zero_points_[line] = entry(weights_.zero_points);
      }
      if constexpr (takes_blocks) {
        const std::int64_t blocks = weights_.group % block_steps == 0 ? (stop - step) / block_steps : 0;
        add_blocks(a + a_stride, step / 2, blocks);
        step += blocks * block_steps;
        a += blocks * block_steps * std::int64_t{sizeof(float)};
      }
      std::int64_t offset = step * bits >> 3;
      for (; step + line_steps <= stop; step += line_steps) {
        prefetch(offset);
#pragma GCC unroll 4
        for (std::int64_t done = 0; done < line_steps; done += steps, a += sizeof(Lanes), offset += steps * bits / 8) {
          add_vectors(a, a_stride, offset);
        }
      }
      for (; step + steps <= stop; step += steps, a += sizeof(Lanes), offset += steps * bits / 8)
        add_vectors(a, a_stride, offset);
      for (; step < stop; ++step, a += sizeof(Factor)) add_elements(a, a_stride, step);
    }
  }

  [[nodiscard]] Element total(int row, int line) const {
    Element total = rest_[row][line];
    const Lanes sums = sums_[row][line];
    for (int lane = 0; lane < Algebra::lanes; ++lane) total += sums[lane];
    return total;
  }

 private:
  using Lanes = typename Algebra::Lanes;
  static constexpr bool is_integer = Algebra::sum_type == type_s32;
  static constexpr bool is_scaled = !is_integer && Type >= type_s4;
  using Factor = std::conditional_t<is_integer, std::int16_t, Element>;
  static constexpr std::int64_t steps = sizeof(Lanes) / sizeof(Factor);
  static constexpr std::int64_t bits = is_nibble<Type> ? 4 : 8 * sizeof(Code<Type>);
  static constexpr std::int64_t line_steps = 512 / bits;  ///< In a cache line.

  [[nodiscard]] Lanes widened(const std::byte* place, int line) const {
    if constexpr (is_integer) {
      return Set::template extend<std::int16_t, Byte<Type>>(place);
    } else if constexpr (Type == type_f64) {
      return load<Lanes>(place);
    } else if constexpr (is_scaled) {
      return (widen_to_floats<Set, Type>(place, 0) - zero_points_[line]) * scales_[line];
    } else {
      return widen_to_floats<Set, Type>(place, 0);
    }
  }

  /// The hardware's prefetcher starts afresh on each page. Narrow lines are only a page or two long, so the same place
  /// in the next tile's lines is asked for. Wide ones need help only when arithmetic keeps the loads apart.
  void prefetch(std::int64_t offset) const {
#pragma GCC unroll 6
    for (const std::byte* const line : lines_) {
      if constexpr (bits <= 16) {
        __builtin_prefetch(line + offset + Lines * weights_.stride, 0, 2);
      } else if constexpr (Rows > 1) {
        __builtin_prefetch(line + offset + 512);
      }
    }
  }

  void add_vectors(const std::byte* a, std::int64_t a_stride, std::int64_t offset) {
    Lanes right[Lines];
#pragma GCC unroll 6
    for (int line = 0; line < Lines; ++line) right[line] = widened(lines_[line] + offset, line);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      const auto left = load<Lanes>(a + row * a_stride);
#pragma GCC unroll 6
      for (int line = 0; line < Lines; ++line)
        sums_[row][line] = Algebra::accumulate(left, right[line], sums_[row][line]);
    }
  }

  /// The zero points are taken from whole vectors of bytes, and the scales applied once.
  void add_blocks(const std::byte* a, std::int64_t offset, std::int64_t blocks) {
    using Words = typename Set::Words;
    using Bytes = Vector<std::uint8_t, Set::bytes>;
    constexpr std::uint32_t sign_bits = Type == type_s4 ? 0x88888888U : 0;
    Bytes zero_points[Lines];
    Lanes sums[Lines]{};
#pragma GCC unroll 6
    for (int line = 0; line < Lines; ++line) {
      zero_points[line] =
          broadcast<Bytes>(static_cast<std::uint8_t>(static_cast<int>(zero_points_[line]) + (sign_bits & 8U)));
    }
    for (; blocks != 0; --blocks, offset += Set::bytes) {
      prefetch(offset);
#pragma GCC unroll 2
      for (unsigned half = 0; half < 2; ++half, a += 4 * sizeof(Lanes)) {
        Words centred[Lines];
#pragma GCC unroll 6
        for (int line = 0; line < Lines; ++line) {
          const Words codes = ((load<Words>(lines_[line] + offset) ^ sign_bits) >> (4 * half)) & 0x0F0F0F0FU;
          centred[line] = __builtin_bit_cast(Words, __builtin_bit_cast(Bytes, codes) - zero_points[line]);
        }
#pragma GCC unroll 16
        for (int index = 0; index < 4 * Lines; ++index) {
          const int byte = index / Lines;
          const auto whole =
              __builtin_bit_cast(Vector<std::int32_t, Set::bytes>, centred[index % Lines] << (24 - 8 * byte)) >> 24;
          Lanes& sum = sums[index % Lines];
          sum = Algebra::accumulate(load<Lanes>(a + byte * sizeof(Lanes)), __builtin_convertvector(whole, Lanes), sum);
        }
      }
    }
#pragma GCC unroll 6
    for (int line = 0; line < Lines; ++line)
      sums_[0][line] = Algebra::accumulate(broadcast<Lanes>(scales_[line]), sums[line], sums_[0][line]);
  }

  void add_elements(const std::byte* a, std::int64_t a_stride, std::int64_t step) {
#pragma GCC unroll 6
    for (int line = 0; line < Lines; ++line) {
      auto right = element_at<Element, Type>(lines_[line], step);
      if constexpr (is_scaled) right = (right - zero_points_[line]) * scales_[line];
      for (int row = 0; row < Rows; ++row)
        rest_[row][line] += static_cast<Element>(load<Factor>(a + row * a_stride)) * right;
    }
  }

  const WeightLines& weights_;
  std::int64_t numbers_[Lines]{};
  const std::byte* lines_[Lines]{};
  float scales_[Lines]{};
  float zero_points_[Lines]{};
  Lanes sums_[Rows][Lines]{};
  Element rest_[Rows][Lines]{};  ///< Of the steps that fill no vector.
};

template <class Set, class Algebra, int Type, int Rows>
[[gnu::flatten]] void multiply_dots(const WeightLines& given, std::byte* a, std::int64_t a_stride, void* sums) {
  // A single row of wide weights only waits for memory, which more streams bring faster.
  constexpr int lines = Rows == 1 && Type <= type_f64 ? 6 : Rows <= 2 ? 4 : Type < type_s4 ? 3 : 2;
  using Tile = DotTile<Set, Algebra, Type, Rows, lines>;
  const WeightLines weights = given;
  if constexpr (Tile::takes_blocks) Tile::shuffle(a, a_stride, weights.depth);
  for (std::int64_t first = 0; first < weights.lines; first += lines) {
    Tile tile(weights, first, weights.lines - first);
    tile.sum(a, a_stride);
#pragma GCC unroll 16
    for (int index = 0; index < Rows * lines; ++index) {
      const int row = index / lines;
      const int line = index % lines;
      if (first + line >= weights.lines) continue;
      static_cast<typename Algebra::Element*>(sums)[row * weights.lines + first + line] += tile.total(row, line);
    }
  }
}

}  // namespace gemmsmith::detail::cpu
