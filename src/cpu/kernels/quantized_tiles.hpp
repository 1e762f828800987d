// Products of integer weights with rows of A that were quantised in blocks. The sum of a block is an exact integer,
// which is scaled and added to a total in f32.
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// `Code` is what an element of A becomes. Beside nibbles it is s8: the products of a whole block then fit 16-bit
/// sums, which is what makes them fast. Bytes leave no such room and are widened to 16 bits, so A gets as many.
template <class Set, class Code>
class QuantizedTile {
 public:
  static consteval QuantizedKernels assemble(double multiply_adds_per_cycle) {
    return {columns, sizeof(Block), multiply_adds_per_cycle, quantize, has_nibbles ? split_nibbles : nullptr, multiply};
  }

 private:
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Integers = Vector<std::int32_t, Set::bytes>;
  static constexpr bool has_nibbles = sizeof(Code) == 1;
  static constexpr int lanes = Set::bytes / 4;
  static constexpr int vectors = 2;
  static constexpr int columns = vectors * lanes;
  static constexpr int tile_rows = Set::bytes == 32 ? 4 : 8;
  static constexpr int units = quantized_block * sizeof(Code) / 4;
  static constexpr std::int64_t panel_row = vectors * Set::bytes;

  struct Block {
    Code codes[quantized_block];  ///< Beside nibbles, the even steps of each eight come before the odd ones.
    float scale;
    /// Minus the sums of the codes that meet in each half of a word, which zero points are multiplied by.
    std::int16_t half_sums[2];
  };

  /// An infinity or a NaN becomes its block's scale, and so reaches every result of its row.
  [[gnu::flatten]] static void quantize(std::byte* to, const float* row, std::int64_t blocks) {
    constexpr float largest_code = has_nibbles ? 127 : 32767;
    constexpr float whole_numbers = 0x1.8p23F;  // Adding this rounds to an integer, which the low bits then hold.
    for (auto* block = reinterpret_cast<Block*>(to); blocks-- > 0; ++block, row += quantized_block) {
      std::int32_t largest = 0;
      for (int step = 0; step < quantized_block; ++step) {
        const auto magnitude = static_cast<std::int32_t>(bits_of_float(row[step]) & 0x7FFFFFFFU);
        largest = magnitude > largest ? magnitude : largest;
      }
      const float wanted = float_of_bits(static_cast<unsigned>(largest)) / largest_code;
      block->scale = wanted < 0x1p-126F ? 0x1p-126F : wanted;
      const float inverse = 1 / block->scale;
      Vector<std::int32_t, 16> sums{};
#pragma GCC unroll 4
      for (int step = 0; step < quantized_block; step += 8) {
        using Four = Vector<float, 16>;
        const auto round = [&](Four values) {
          return __builtin_bit_cast(decltype(sums), values * inverse + whole_numbers) -
                 __builtin_bit_cast(std::int32_t, whole_numbers);
        };
        const auto low = round(load<Four>(row + step));
        const auto high = round(load<Four>(row + step + 4));
        store_eight(block->codes + step, low, high);
        if constexpr (has_nibbles)
          sums += __builtin_shufflevector(low, high, 0, 1, 4, 5) + __builtin_shufflevector(low, high, 2, 3, 6, 7);
      }
      block->half_sums[0] =
          static_cast<std::int16_t>(0U - static_cast<unsigned>(sums[0]) - static_cast<unsigned>(sums[1]));
      block->half_sums[1] =
          static_cast<std::int16_t>(0U - static_cast<unsigned>(sums[2]) - static_cast<unsigned>(sums[3]));
    }
  }

  static void store_eight(Code* codes, Vector<std::int32_t, 16> low, Vector<std::int32_t, 16> high) {
    using Parts = Vector<Code, 16>;
    const auto first = __builtin_bit_cast(Parts, low);
    const auto second = __builtin_bit_cast(Parts, high);
    if constexpr (has_nibbles) {
      store(codes, __builtin_shufflevector(first, second, 0, 8, 16, 24, 4, 12, 20, 28));
    } else {
      store(codes, __builtin_shufflevector(first, second, 0, 2, 4, 6, 8, 10, 12, 14));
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
    std::int64_t row = 0;
    for (; row + tile_rows <= tiles.rows; row += tile_rows) multiply_rows<tile_rows>(tiles, row);
    for (; row + 2 <= tiles.rows; row += 2) multiply_rows<2>(tiles, row);
    if (row < tiles.rows) multiply_rows<1>(tiles, row);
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
      if constexpr (has_nibbles) {
        // These may wrap, but the sum that they start lies within 16 bits.
        using Halves = Vector<std::uint16_t, Set::bytes>;
        for_each_index<Rows * vectors>([&]<int Index> {
          const auto half_sums = __builtin_bit_cast(Halves, word_of(Index / vectors, offsetof(Block, half_sums)));
          sums[Index / vectors][Index % vectors] =
              __builtin_bit_cast(Words, half_sums * load<Halves>(tiles.zero_points + entry + Index % vectors * lanes));
        });
      }
#pragma GCC unroll 16
      for (std::size_t unit = 0; unit < units; ++unit, b += panel_row) {
        const Words right[vectors]{load<Words>(b), load<Words>(b + Set::bytes)};
        for_each_index<Rows>([&]<int Row> {
          const Words left = word_of(Row, 4 * unit);
          for_each_index<vectors>(
              [&]<int Index> { sums[Row][Index] = accumulate(left, right[Index], sums[Row][Index]); });
        });
        asm volatile("" : : : "memory");  // Else g++ loads a whole block ahead, and spills it.
      }
      for_each_index<Rows * vectors>([&]<int Index> {
        constexpr int row = Index / vectors;
        constexpr int column = Index % vectors * lanes;
        const Floats scale = __builtin_bit_cast(Floats, word_of(row, offsetof(Block, scale))) *
                             load<Floats>(tiles.scales + entry + column);
        float* const total = totals + row * tiles.stride + column;
        store(total, Set::multiply_add(as_floats(sums[row][Index % vectors]), scale, load<Floats>(total)));
      });
    }
  }

  static Words accumulate(Words left, Words right, Words sums) {
    if constexpr (has_nibbles) {
      return Set::add_byte_pairs(right, left, sums);
    } else {
      return Set::template add_products<std::int16_t, std::int16_t>(left, right, sums);
    }
  }

  static Floats as_floats(Words sums) {
    if constexpr (has_nibbles) sums = Set::add_halves(sums);
    return __builtin_convertvector(__builtin_bit_cast(Integers, sums), Floats);
  }
};

}  // namespace gemmsmith::detail::cpu
