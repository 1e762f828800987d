// Dot products of a few rows of A with lines of weights, which are widened in registers.
#pragma once

#include "cpu/kernels/nibble_blocks.hpp"
#include "cpu/kernels/weights.hpp"

namespace gemmsmith::detail::cpu {

/// Dot products of `Rows` rows of A with `Lines` lines that are `spacing` apart. Those past the last line repeat it.
template <class Set, class Algebra, int Type, int Rows, int Lines>
class DotTile {
 public:
  using Element = typename Algebra::Element;
  /// The rows must then be reordered to match. A single row is not, because NibbleBlocks is faster for it.
  static constexpr bool is_interleaved = GroupDecoder<Set, Type>::looks_up && Rows > 1;

  DotTile(const WeightLines& weights, std::int64_t first, std::int64_t spacing, int pass, int passes)
      : weights_(weights),
        ahead_(weights.first_step * bits / 8 +
               (passes == 1 ? lead : weights.stride + weights.depth * bits / 8 * pass / passes)),
        ahead_step_((63 + passes) / passes) {
#pragma GCC unroll 8
    for (int line = 0; line < Lines; ++line) {
      numbers_[line] = least(first + line * spacing, weights.lines - 1);
      lines_[line] = weights.data + numbers_[line] * weights.stride;
    }
  }

  void sum(const std::byte* a, std::int64_t a_stride) {
    const std::int64_t end = weights_.first_step + weights_.depth;
    std::int64_t step = weights_.first_step;
    for (std::int64_t group = is_scaled ? step / weights_.group : 0; step < end; ++group) {
      const std::int64_t stop = is_scaled ? least((group + 1) * weights_.group, end) : end;
#pragma GCC unroll 8
      for (int line = 0; line < Lines && is_scaled; ++line) {
        decoders_[line] = {floats_of(weights_.scales, group)[numbers_[line]],
                           floats_of(weights_.zero_points, group)[numbers_[line]]};
      }
      std::int64_t offset = step * bits >> 3;
      for (; step + line_steps <= stop; step += line_steps) {
        prefetch();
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

  [[nodiscard]] Element total(int row, int line) const { return rest_[row][line] + sum_of_lanes(sums_[row][line]); }

 private:
  using Lanes = typename Algebra::Lanes;
  static constexpr bool is_integer = Algebra::sum_type == type_s32;
  static constexpr bool is_scaled = !is_integer && Type >= type_s4;
  using Factor = std::conditional_t<is_integer, std::int16_t, Element>;
  static constexpr std::int64_t steps = sizeof(Lanes) / sizeof(Factor);
  static constexpr std::int64_t bits = is_nibble<Type> ? 4 : 8 * sizeof(Code<Type>);
  static constexpr std::int64_t line_steps = 512 / bits;  ///< In a cache line.
  /// A Zen 4 reads memory a fifth faster that way.
  static constexpr bool fetches_to_l2 = Set::bytes == 64;
  /// The bytes by which a single pass fetches ahead. Three streams need more, to keep as many lines on their way.
  static constexpr std::int64_t lead = fetches_to_l2 ? 1024 : Lines == 3 ? 1536 : 512;

  [[nodiscard]] Lanes widened(const std::byte* place, int line) const {
    if constexpr (is_integer) {
      return Set::template extend<std::int16_t, Byte<Type>>(place);
    } else if constexpr (Type == type_f64) {
      return load<Lanes>(place);
    } else if constexpr (is_interleaved) {
      return decoders_[line].interleaved_at(place);
    } else if constexpr (is_scaled) {
      return decoders_[line].vector_at(place, 0);
    } else {
      return widen_to_floats<Set, Type>(place, 0);
    }
  }

  /// The hardware's prefetcher starts afresh on each page. Several passes share out the lines of the next tile, so that
  /// memory is busy during all of them.
  void prefetch() {
#pragma GCC unroll 8
    for (const std::byte* const line : lines_) __builtin_prefetch(line + ahead_, 0, fetches_to_l2 ? 2 : 3);
    ahead_ += ahead_step_;
  }

  void add_vectors(const std::byte* a, std::int64_t a_stride, std::int64_t offset) {
    Lanes right[Lines];
#pragma GCC unroll 8
    for (int line = 0; line < Lines; ++line) right[line] = widened(lines_[line] + offset, line);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      const auto left = load<Lanes>(a + row * a_stride);
#pragma GCC unroll 8
      for (int line = 0; line < Lines; ++line)
        sums_[row][line] = Algebra::accumulate(left, right[line], sums_[row][line]);
    }
  }

  void add_elements(const std::byte* a, std::int64_t a_stride, std::int64_t step) {
#pragma GCC unroll 8
    for (int line = 0; line < Lines; ++line) {
      auto right = element_at<Element, Type>(lines_[line], step);
      if constexpr (is_scaled) right = decoders_[line].number_at(lines_[line], step);
      for (int row = 0; row < Rows; ++row)
        rest_[row][line] += static_cast<Element>(load<Factor>(a + row * a_stride)) * right;
    }
  }

  const WeightLines& weights_;
  std::int64_t ahead_;       ///< Of the next prefetch, from the start of each line.
  std::int64_t ahead_step_;  ///< For each cache line that is read.
  std::int64_t numbers_[Lines]{};
  const std::byte* lines_[Lines]{};
  GroupDecoder<Set, Type> decoders_[Lines]{};
  Lanes sums_[Rows][Lines]{};
  Element rest_[Rows][Lines]{};  ///< Of the steps that fill no vector.
};

template <class Set, class Algebra, int Type, int Rows>
[[gnu::flatten]] void multiply_dots(const WeightLines& given, const DotRows& rows, void* sums) {
  // A single row of wide weights only waits for memory, which more streams bring faster.
  constexpr bool has_32_registers = Set::bytes == 64;
  constexpr int beside_one = has_32_registers && Type < type_s4 ? 8 : Type <= type_f64 ? 6 : 4;
  constexpr int beside_many = (has_32_registers ? 2 : 1) * (Type < type_s4 ? 3 : 2);
  constexpr int lines = Rows == 1 ? beside_one : Rows == 2 ? 4 : beside_many;
  using Tile = DotTile<Set, Algebra, Type, Rows, lines>;
  WeightLines weights = given;
  const std::byte* a = rows.data;
  if constexpr (is_nibble<Type> && Rows == 1) {
    const std::int64_t done = NibbleBlocks<Set, Type>::multiply(weights, rows, static_cast<float*>(sums));
    if (done == weights.depth) return;
    weights.first_step += done;
    weights.depth -= done;
    a += done * std::int64_t{sizeof(float)};
  }
  if constexpr (Tile::is_interleaved) {
    for (int row = 0; row < rows.passes * Rows && rows.are_new; ++row)
      GroupDecoder<Set, Type>::interleave(rows.data + row * rows.stride, weights.depth);
  }
  // Each of a tile's streams goes on into the next line, which for short lines is a fifth faster than starting anew.
  const std::int64_t tiles = (weights.lines + lines - 1) / lines;
  for (std::int64_t first = 0; first < tiles; ++first) {
    for (int pass = 0; pass < rows.passes; ++pass) {
      Tile tile(weights, first, tiles, pass, rows.passes);
      tile.sum(a + pass * Rows * rows.stride, rows.stride);
      auto* const own = static_cast<typename Algebra::Element*>(sums) + pass * Rows * weights.lines;
#pragma GCC unroll 24
      for (int index = 0; index < Rows * lines; ++index) {
        const int row = index / lines;
        const std::int64_t line = first + index % lines * tiles;
        if (line < weights.lines) own[row * weights.lines + line] += tile.total(row, index % lines);
      }
    }
  }
}

}  // namespace gemmsmith::detail::cpu
