// A single row times 4-bit weights, whose time goes into widening them.
//
// A block is a whole vector of nibbles. The zero point is taken from all its bytes at once, and each byte then goes to
// the top of its word, sign and all. So a block yields its steps out of order and 2^24 times too large, and the row is
// copied to match. Every product is still that of a step of A and an exact whole number.
#pragma once

#include "cpu/kernels/weights.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, int Type>
class NibbleBlocks {
 public:
  /// As a DotKernel, but for the whole blocks only. Returns how many steps that was, which is none if the groups split
  /// the blocks, or if the copy of the row would lose bits.
  static std::int64_t multiply(const WeightLines& weights, const DotRows& rows, float* sums) {
    const std::int64_t depth = weights.depth / block_steps * block_steps;
    const auto* const row = reinterpret_cast<const float*>(rows.data);
    if (weights.group % block_steps != 0 || has_tiny_element(row, depth)) return 0;
    auto* const copy = reinterpret_cast<float*>(rows.data + rows.stride);
    for (std::int64_t block = 0; block < depth && rows.are_new; block += block_steps) {
#pragma GCC unroll 128
      for (int step = 0; step < block_steps; ++step)
        copy[block + step % 2 * block_steps / 2 + step % 8 / 2 * lanes + step / 8] = row[block + step] * 0x1p-24F;
    }
    if (weights.lines < lines) return 0;
    for (std::int64_t line = 0; line < weights.lines; line += lines) {
      // The last tile moves back to end with the lines.
      const std::int64_t first = least(line, weights.lines - lines);
      Floats totals[lines]{};
      add_tile(weights, first, copy, depth, totals);
      for (std::int64_t own = line; own < first + lines; ++own) sums[own] += sum_of_lanes(totals[own - first]);
    }
    return depth;
  }

 private:
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Bytes = typename Set::Bytes;
  using Integers = Vector<std::int32_t, Set::bytes>;
  static constexpr int lines = 4;
  static constexpr int lanes = Set::bytes / 4;
  static constexpr int block_steps = 2 * Set::bytes;

  static bool has_tiny_element(const float* row, std::int64_t depth) {
    std::uint32_t smallest = ~0U;  // Of the magnitudes, less one, so that zero counts as the largest.
    for (std::int64_t step = 0; step < depth; ++step) {
      const std::uint32_t magnitude = (load<std::uint32_t>(row + step) & 0x7FFFFFFFU) - 1;
      smallest = magnitude < smallest ? magnitude : smallest;
    }
    return smallest < __builtin_bit_cast(std::uint32_t, 0x1p-100F);
  }

  /// Apart from its caller, whose variables would take its registers.
  [[gnu::flatten, gnu::noinline]] static void add_tile(const WeightLines& weights, std::int64_t first, const float* a,
                                                       std::int64_t depth, Floats (&totals)[lines]) {
    const std::int64_t group = weights.first_step / weights.group;
    const float* scales = floats_of(weights.scales, group) + first;
    const float* zero_points = floats_of(weights.zero_points, group) + first;
    std::uintptr_t next_scales = weights.next_scales.start + first * weights.next_scales.line_bytes;
    std::uintptr_t next_zero_points = weights.next_zero_points.start + first * weights.next_zero_points.line_bytes;
    const std::int64_t stride = weights.stride;
    const std::byte* codes = weights.data + first * stride + weights.first_step / 2;
    // The next tile is fetched a line after another, which is an eighth faster than all its lines side by side.
    const std::int64_t line_bytes = depth / 2;
    const std::byte* next_line = codes + lines * stride;
    std::int64_t fetched = 0;
    for (std::int64_t steps = (group + 1) * weights.group - weights.first_step; depth != 0; steps = weights.group) {
      Bytes centres[lines];
      Floats sums[lines]{};
#pragma GCC unroll 4
      for (int line = 0; line < lines; ++line) {
        centres[line] = Set::spread_low_byte(
            __builtin_bit_cast(Words, __builtin_convertvector(broadcast<Floats>(zero_points[line]), Integers)));
        if constexpr (Type == type_s4) centres[line] += 8;
      }
      steps = least(steps, depth);
      depth -= steps;
      do {
        for (int done = 0; done < lines * Set::bytes; done += 64, fetched += 64)
          __builtin_prefetch(next_line + fetched, 0, Set::bytes == 64 ? 2 : 3);
        if (fetched >= line_bytes) [[unlikely]] {
          next_line += stride;
          fetched = 0;
        }
        add_block(a, codes, stride, centres, sums);
        a += block_steps;
        codes += Set::bytes;
        steps -= block_steps;
      } while (steps != 0);
      asm volatile("" : : : "memory");  // The totals wait in memory.
#pragma GCC unroll 4
      for (int line = 0; line < lines; ++line)
        totals[line] = Set::multiply_add(broadcast<Floats>(scales[line]), sums[line], totals[line]);
      // NOLINTBEGIN(performance-no-int-to-ptr): these may lie outside the tables, where no pointer may go.
      __builtin_prefetch(reinterpret_cast<const void*>(next_scales), 0, 2);
      __builtin_prefetch(reinterpret_cast<const void*>(next_zero_points), 0, 2);
      // NOLINTEND(performance-no-int-to-ptr)
      next_scales += weights.next_scales.group_bytes;
      next_zero_points += weights.next_zero_points.group_bytes;
      scales += weights.scales.group_stride;
      zero_points += weights.zero_points.group_stride;
    }
  }

  static void add_block(const float* a, const std::byte* codes, std::int64_t stride, const Bytes (&centres)[lines],
                        Floats (&sums)[lines]) {
    constexpr std::uint32_t sign_bits = Type == type_s4 ? 0x88888888U : 0;
#pragma GCC unroll 2
    for (unsigned half = 0; half < 2; ++half, a += 4 * lanes) {
      Words centred[lines];
#pragma GCC unroll 4
      for (int line = 0; line < lines; ++line) {
        const Words nibbles = ((load<Words>(codes + line * stride) ^ sign_bits) >> (4 * half)) & 0x0F0F0F0FU;
        centred[line] = __builtin_bit_cast(Words, __builtin_bit_cast(Bytes, nibbles) - centres[line]);
      }
      // The lines take turns, so that no multiply-add waits for the one before it.
      for_each_index<4 * lines>([&]<int Index> {
        const auto raised =
            __builtin_bit_cast(Integers, Set::template raise_byte<Index / lines>(centred[Index % lines]));
        Floats& sum = sums[Index % lines];
        sum = Set::multiply_add(load<Floats>(a + Index / lines * lanes), __builtin_convertvector(raised, Floats), sum);
      });
    }
  }
};

}  // namespace gemmsmith::detail::cpu
