// Products of 8-bit weights with rows of A that were quantised in blocks.
#pragma once

#include "cpu/kernels/quantizing.hpp"

namespace gemmsmith::detail::cpu {

/// Sums of bytes by bytes overflow 16 bits at once, so the weights are widened to 16 bits, and A gets as many. Its
/// spare bits let the blocks of a run share one scale, and with it one exact sum in 32 bits.
///
/// Cores have more adders than multipliers, so the sums are Winograd's, in which one product stands for two:
///
///     a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
///
/// The last two terms are the excess of a row and that of a column. Parts may wrap, but the whole fits 32 bits.
template <class Set>
class QuantizedByBytes {
 public:
  static consteval QuantizedKernels assemble(double multiply_adds_per_cycle) {
    return {vectors * lanes, sizeof(Block), run_blocks,   multiply_adds_per_cycle,
            quantize,        nullptr,       sum_excesses, multiply};
  }

 private:
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Halves = Vector<std::uint16_t, Set::bytes>;
  static constexpr int lanes = Set::bytes / 4;
  static constexpr int vectors = 32 / lanes;
  /// Of a panel's row, the vectors that stay in registers. AVX2 has no room for the others.
  static constexpr int held_vectors = 2;
  static constexpr std::int64_t panel_row = vectors * Set::bytes;
  static constexpr int largest_code = 16383;  ///< It leaves room to add a weight.
  static constexpr int run_blocks = 8;
  static_assert(std::int64_t{run_blocks} * quantized_block * largest_code * 511 <= INT32_MAX);

  struct Block {
    std::int16_t codes[quantized_block];
    float scale;
    std::uint32_t is_scale_shared;  ///< By all the blocks of its run.
    std::uint32_t excess_before;    ///< Of the earlier blocks of its run.
    std::uint32_t excess;           ///< Of those and this one.
  };

  /// They share a scale unless that would leave one of them coarser than s8 would.
  [[gnu::flatten]] static void quantize(std::byte* to, const std::byte* row, std::int64_t blocks) {
    float largest[run_blocks];
    float of_run = 0;
    for (std::int64_t index = 0; index < blocks; ++index) {
      largest[index] = largest_in_block(row + index * float_block_bytes);
      of_run = largest[index] > of_run ? largest[index] : of_run;
    }
    bool is_shared = true;
    for (std::int64_t index = 0; index < blocks; ++index)
      is_shared = is_shared && (largest[index] == 0 || largest[index] >= of_run / 128);
    float scale = 0;
    float inverse = 0;
    std::uint32_t excess = 0;
    for (std::int64_t index = 0; index < blocks; ++index, row += float_block_bytes) {
      Block& block = reinterpret_cast<Block*>(to)[index];
      if (index == 0 || !is_shared) {
        scale = scale_for(is_shared ? of_run : largest[index], largest_code);
        inverse = 1 / scale;
      }
      block.scale = scale;
      block.is_scale_shared = is_shared;
      Words excesses{};
#pragma GCC unroll 2
      for (int step = 0; step < quantized_block; step += 2 * lanes) {
        const auto low = __builtin_bit_cast(Halves, rounded(load<Floats>(row + 4 * step) * inverse));
        const auto high = __builtin_bit_cast(Halves, rounded(load<Floats>(row + 4 * step + Set::bytes) * inverse));
        [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
          const Halves codes = __builtin_shufflevector(low, high, (2 * Lane)...);
          store(block.codes + step, codes);
          const Halves partners = __builtin_shufflevector(codes, codes, (Lane ^ 2)...);
          excesses = add_products(codes, partners & Halves{(Lane % 4 < 2 ? 0xFFFF : 0)...}, excesses);
        }(std::make_integer_sequence<int, 2 * lanes>{});
      }
      block.excess_before = excess;
      block.excess = excess += sum_of_lanes(excesses);
    }
  }

  static void sum_excesses(std::uint32_t* to, std::int64_t stride, const std::byte* panel, std::int64_t blocks) {
    for (int vector = 0; vector < vectors; ++vector) {
      const std::byte* b = panel + vector * Set::bytes;
      Words sums{};
      store(to + vector * lanes, sums);
      for (std::int64_t index = 1; index <= blocks; ++index) {
        for (int step = 0; step < quantized_block; step += 4, b += 2 * panel_row)
          sums = add_products(load<Halves>(b), load<Halves>(b + panel_row), sums);
        store(to + index * stride + vector * lanes, sums);
      }
    }
  }

  static void multiply(const QuantizedTiles& tiles) {
    for_each_tile<Set::bytes == 32 ? 2 : 8>(tiles,
                                            [&]<int Rows>(std::int64_t row) { multiply_rows<Rows>(tiles, row); });
  }

  template <int Rows>
  [[gnu::flatten]] static void multiply_rows(const QuantizedTiles& tiles, std::int64_t first_row) {
    const Block* blocks[Rows];
    std::uint32_t are_shared = 1;
    for_each_index<Rows>([&]<int Row> {
      blocks[Row] = reinterpret_cast<const Block*>(tiles.a + (first_row + Row) * tiles.a_stride);
      are_shared &= blocks[Row]->is_scale_shared;
    });
    const std::byte* b = tiles.b;
    const std::int64_t length = are_shared != 0 ? tiles.summed_blocks : 1;
    for (std::int64_t first = 0; first < tiles.blocks; first += length) {
      const std::int64_t end = least(first + length, tiles.blocks);
      Words sums[Rows][vectors]{};
      for (std::int64_t index = first; index < end; ++index) {
#pragma GCC unroll 8
        for (int step = 0; step < quantized_block; step += 4, b += 2 * panel_row) add_four_steps(sums, blocks, step, b);
        for_each_index<Rows>([&]<int Row> {
          ++blocks[Row];
          asm("" : "+r"(blocks[Row]));
        });
      }
      const std::int64_t stride = tiles.stride;
      const float* const scales = tiles.scales + first * stride;
      const std::uint32_t* const before = tiles.corrections + first * stride;
      const std::uint32_t* const after = tiles.corrections + end * stride;
      float* const totals = tiles.totals + first_row * stride;
      Words column_excesses[vectors];
      for_each_index<vectors>([&]<int Index> {
        column_excesses[Index] = load<Words>(after + Index * lanes) - load<Words>(before + Index * lanes);
      });
      for_each_index<Rows>([&]<int Row> {
        const Block& last = blocks[Row][-1];
        const auto row_excess = broadcast<Words>(last.excess - blocks[Row][first - end].excess_before);
        const auto row_scale = broadcast<Floats>(last.scale);
        for_each_index<vectors>([&]<int Index> {
          const Words sum = sums[Row][Index] - row_excess - column_excesses[Index];
          const auto value = __builtin_convertvector(__builtin_bit_cast(Vector<std::int32_t, Set::bytes>, sum), Floats);
          float* const total = totals + Row * stride + Index * lanes;
          store(total, Set::multiply_add(value, row_scale * load<Floats>(scales + Index * lanes), load<Floats>(total)));
        });
      });
    }
  }

  template <int Rows>
  static void add_four_steps(Words (&sums)[Rows][vectors], const Block* const (&blocks)[Rows], int step,
                             const std::byte* b) {
    const auto right = [b](int unit, int vector) { return load<Words>(b + unit * panel_row + vector * Set::bytes); };
    const Words held[held_vectors][2]{{right(0, 0), right(1, 0)}, {right(0, 1), right(1, 1)}};
    for_each_index<Rows>([&]<int Row> {
      const auto first = broadcast<Words>(load<std::uint32_t>(blocks[Row]->codes + step));
      const auto second = broadcast<Words>(load<std::uint32_t>(blocks[Row]->codes + step + 2));
      for_each_index<vectors>([&]<int Index> {
        Words& sum = sums[Row][Index];
        if constexpr (Index < held_vectors) {
          sum = Set::add_products_of_sums(first, held[Index][1], second, held[Index][0], sum);
        } else {
          sum = Set::add_products_of_sums(first, right(1, Index), second, right(0, Index), sum);
        }
      });
      asm volatile("" : : : "memory");  // Else g++ loads each vector once, and spills it.
    });
  }

  static Words add_products(Halves left, Halves right, Words sums) {
    return Set::template add_products<std::int16_t, std::int16_t>(__builtin_bit_cast(Words, left),
                                                                  __builtin_bit_cast(Words, right), sums);
  }
};

}  // namespace gemmsmith::detail::cpu
