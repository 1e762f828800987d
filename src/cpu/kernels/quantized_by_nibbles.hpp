// Products of 4-bit weights with rows of A that were quantised in blocks. The sum of a block is an exact integer, which
// is scaled and added to a total in f32.
#pragma once

#include "cpu/kernels/quantizing.hpp"

namespace gemmsmith::detail::cpu {

/// A becomes s8. The products of a whole block then fit 16-bit sums, which is what makes them fast.
template <class Set>
class QuantizedByNibbles {
 public:
  static consteval QuantizedKernels assemble(double multiply_adds_per_cycle) {
    return {vectors * lanes, sizeof(Block), max_quantized_run, multiply_adds_per_cycle,
            quantize,        split_nibbles, nullptr,           multiply};
  }

 private:
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  static constexpr int lanes = Set::bytes / 4;
  static constexpr int vectors = 2;
  static constexpr int units = quantized_block / 4;
  static constexpr std::int64_t panel_row = vectors * Set::bytes;

  struct Block {
    std::int8_t codes[quantized_block];  ///< The even steps of each eight come before the odd ones.
    float scale;
    /// Minus the sums of the codes that meet in each half of a word, which zero points are multiplied by.
    std::int16_t half_sums[2];
  };

  [[gnu::flatten]] static void quantize(std::byte* to, const std::byte* row, std::int64_t blocks) {
    for (auto* block = reinterpret_cast<Block*>(to); blocks-- > 0; ++block, row += float_block_bytes) {
      block->scale = scale_for(largest_in_block(row), 127);
      const float inverse = 1 / block->scale;
      Vector<std::uint32_t, 16> sums{};
#pragma GCC unroll 4
      for (int step = 0; step < quantized_block; step += 8) {
        const auto low = rounded(load<Vector<float, 16>>(row + 4 * step) * inverse);
        const auto high = rounded(load<Vector<float, 16>>(row + 4 * step + 16) * inverse);
        using Bytes = Vector<std::int8_t, 16>;
        store(block->codes + step,
              __builtin_shufflevector(__builtin_bit_cast(Bytes, low), __builtin_bit_cast(Bytes, high), 0, 8, 16, 24, 4,
                                      12, 20, 28));
        sums += __builtin_shufflevector(low, high, 0, 1, 4, 5) + __builtin_shufflevector(low, high, 2, 3, 6, 7);
      }
      block->half_sums[0] = static_cast<std::int16_t>(0U - sums[0] - sums[1]);
      block->half_sums[1] = static_cast<std::int16_t>(0U - sums[2] - sums[3]);
    }
  }

  static void split_nibbles(std::byte* panel, const std::byte* words, std::int64_t blocks, std::uint32_t flip) {
    for (std::int64_t left = blocks * units / 2; left > 0; --left, words += panel_row, panel += 2 * panel_row) {
#pragma GCC unroll 2
      for (int vector = 0; vector < vectors; ++vector) {
        const Words codes = load<Words>(words + vector * Set::bytes) ^ flip;
        store(panel + vector * Set::bytes, codes & 0x0F0F0F0FU);
        store(panel + panel_row + vector * Set::bytes, (codes >> 4U) & 0x0F0F0F0FU);
      }
    }
  }

  static void multiply(const QuantizedTiles& tiles) {
    for_each_tile<Set::bytes == 32 ? 4 : 8>(tiles,
                                            [&]<int Rows>(std::int64_t row) { multiply_rows<Rows>(tiles, row); });
  }

  /// The totals wait in memory, since a block's sums take half of the registers.
  template <int Rows>
  [[gnu::flatten, gnu::noinline]] static void multiply_rows(const QuantizedTiles& given, std::int64_t first_row) {
    const QuantizedTiles tiles = given;  // No store can reach a copy.
    const std::byte* a = tiles.a + first_row * tiles.a_stride;
    const std::byte* b = tiles.b;
    float* const totals = tiles.totals + first_row * tiles.stride;
    for (std::int64_t entry = 0; entry < tiles.blocks * tiles.stride; entry += tiles.stride, a += sizeof(Block)) {
      const auto word_of = [&](int row, std::size_t offset) {
        return broadcast<Words>(load<std::uint32_t>(a + row * tiles.a_stride + offset));
      };
      Words sums[Rows][vectors]{};
      // These may wrap, but the sum that they start lies within 16 bits.
      using Halves = Vector<std::uint16_t, Set::bytes>;
      for_each_index<Rows * vectors>([&]<int Index> {
        const auto half_sums = __builtin_bit_cast(Halves, word_of(Index / vectors, offsetof(Block, half_sums)));
        sums[Index / vectors][Index % vectors] =
            __builtin_bit_cast(Words, half_sums * load<Halves>(tiles.corrections + entry + Index % vectors * lanes));
      });
#pragma GCC unroll 16
      for (std::size_t unit = 0; unit < units; ++unit, b += panel_row) {
        const Words right[vectors]{load<Words>(b), load<Words>(b + Set::bytes)};
        for_each_index<Rows>([&]<int Row> {
          const Words left = word_of(Row, 4 * unit);
          for_each_index<vectors>(
              [&]<int Index> { sums[Row][Index] = Set::add_byte_pairs(right[Index], left, sums[Row][Index]); });
        });
        asm volatile("" : : : "memory");  // Else g++ loads a whole block ahead, and spills it.
      }
      for_each_index<Rows * vectors>([&]<int Index> {
        constexpr int row = Index / vectors;
        constexpr int column = Index % vectors * lanes;
        const Floats scale = __builtin_bit_cast(Floats, word_of(row, offsetof(Block, scale))) *
                             load<Floats>(tiles.scales + entry + column);
        float* const total = totals + row * tiles.stride + column;
        const auto sum =
            __builtin_bit_cast(Vector<std::int32_t, Set::bytes>, Set::add_halves(sums[row][Index % vectors]));
        store(total, Set::multiply_add(__builtin_convertvector(sum, Floats), scale, load<Floats>(total)));
      });
    }
  }
};

}  // namespace gemmsmith::detail::cpu
