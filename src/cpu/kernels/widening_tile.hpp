// A register tile whose rows of A are narrow weights, which it widens between its multiply-adds.
//
// Beside a single panel of B, widening a micro-panel first takes a fifth of the time. Here most of that work goes to
// the pipes that multiplying leaves idle. Each run of steps is multiplied from one half of a small buffer while the
// next is widened into the other.
#pragma once

#include "cpu/kernels/microkernel.hpp"
#include "cpu/kernels/weights.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, int Type, int Rows, int PanelVectors>
class WideningTile {
 public:
  /// As Microkernel::multiply_weights.
  [[gnu::flatten]] static void multiply(const TileRow& tile_row) {
    Group groups[is_scaled ? max_widening_depth / widening_run : 1];
    if constexpr (is_scaled) {
      read_groups(*tile_row.weights, groups);
    } else {
      groups[0] = {};
    }
    static_assert(PanelVectors == 2);
    (tile_row.vectors == 1 ? multiply_tile<1> : multiply_tile<2>)(tile_row, groups);
  }

 private:
  using Algebra = RealAlgebra<Set, float, type_f32>;
  using Floats = typename Set::Floats;
  using Words = typename Set::Words;
  using Nibbles = NibbleFloats<Set, Type>;
  using Offsets = Vector<float, 16>;
  static constexpr int lanes = Algebra::lanes;
  static constexpr int bits = is_nibble<Type> ? 4 : 8 * sizeof(Code<Type>);
  static constexpr bool is_scaled = is_integer_code<Type>;
  static constexpr std::int64_t panel_row = PanelVectors * sizeof(Floats);
  /// A run is multiplied in turns, and each of the first turns widens one row of the next run.
  static constexpr int turn_steps = 4;
  static constexpr int turns = widening_run / turn_steps;
  static_assert(turns == lanes && Rows <= turns);

  struct Group {
    Offsets offsets[Rows];  ///< What is subtracted from each vector of a run.
    float scales[Rows];
  };

  /// Where a step lies in a widened run. Each vector takes one nibble of every 16 bits, which needs no shuffle.
  static constexpr int place_of(int step) { return is_nibble<Type> ? step % 4 * lanes + step / 4 : step; }

  /// Done among the multiply-adds, this would take the registers of the accumulators.
  static void read_groups(const WeightChannels& given, Group* to) {
    constexpr Offsets zeros =
        is_nibble<Type> ? Offsets{Nibbles::zero(0), Nibbles::zero(1), Nibbles::zero(2), Nibbles::zero(3)} : Offsets{};
    const WeightChannels weights = given;  // No store can reach a copy.
    const std::int64_t last = (weights.first_step + weights.depth - 1) / weights.group;
    for (std::int64_t group = weights.first_step / weights.group; group <= last; ++group, ++to) {
      float zero_points[Rows];
      read_entries<Rows>(weights.zero_points, 0, group, zero_points);
      for_each_index<Rows>([&]<int Row> { to->offsets[Row] = zeros + zero_points[Row]; });
      read_entries<Rows>(weights.scales, 0, group, to->scales);
    }
  }

  template <int Vectors>
  [[gnu::flatten, gnu::noinline]] static void multiply_tile(const TileRow& tile_row, const Group* groups) {
    const WeightChannels& weights = *tile_row.weights;
    const std::int64_t stride = weights.stride;
    const std::byte* codes = weights.data + weights.first_step * bits / 8;
    const std::byte* b = tile_row.b;
    const Group* group = groups;
    std::int64_t left_in_group = is_scaled ? weights.group - weights.first_step % weights.group : 0;
    alignas(Floats) float buffer[2][Rows * widening_run];
    float* next = buffer[0];
    for (int row = 0; row < Rows; ++row) widen(codes + row * stride, *group, row, next);

    const Scaling<Algebra> scaling(tile_row.alpha, tile_row.beta, tile_row.c != nullptr);
    Lookahead<Algebra, Rows> lookahead(tile_row, tile_row.depth / widening_run);
    RegisterTile<Algebra, Rows, Vectors> tile;
    tile.clear();
    for (std::int64_t left = tile_row.depth - widening_run; left >= 0; left -= widening_run) {
      const float* const current = next;
      next = current == buffer[0] ? buffer[1] : buffer[0];
      codes += widening_run * bits / 8;
      left_in_group -= widening_run;
      if (is_scaled && left_in_group == 0) {
        prefetch_next(weights.next_scales, Rows - 1, group - groups);
        prefetch_next(weights.next_zero_points, Rows - 1, group - groups);
        ++group;
        left_in_group = weights.group;
      }
      if (tile_row.ahead_bytes != 0) lookahead.fetch();
      const int rows_to_widen = left == 0 ? 0 : Rows;
#pragma GCC unroll 1
      for (int turn = 0; turn < turns; ++turn, b += turn_steps * panel_row) {
        if (turn < rows_to_widen) widen(codes + turn * stride, *group, turn, next);
        take_turn(tile, current + turn * place_of(turn_steps), b);
      }
    }
    tile.write(scaling, tile_row, 0, tile_row.d);
  }

  template <class Tile>
  static void take_turn(Tile& tile, const float* first, const std::byte* b) {
    asm("" : "+r"(first));  // Left to itself, g++ keeps a pointer for each row and step, and spills them.
    const std::byte* a[Rows];
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) a[row] = reinterpret_cast<const std::byte*>(first + row * widening_run);
#pragma GCC unroll 4
    for (int step = 0; step < turn_steps; ++step)
      tile.accumulate(a, place_of(step) * std::int64_t{sizeof(float)}, b + step * panel_row);
  }

  /// One row of a run.
  static void widen(const std::byte* codes, const Group& group, int row, float* run) {
    struct Masks {
      Words flipped_bits;
      Words by_place[4];
    };
    static constexpr Masks all_masks{broadcast<Words>(Nibbles::flipped_bits),
                                     {broadcast<Words>(Nibbles::mask(0)), broadcast<Words>(Nibbles::mask(1)),
                                      broadcast<Words>(Nibbles::mask(2)), broadcast<Words>(Nibbles::mask(3))}};
    const Masks* masks = &all_masks;
    Words words{};
    if constexpr (is_nibble<Type>) {
      asm volatile("" : "+r"(masks));  // They stay in memory, since the accumulators leave no registers for them.
      words = Set::template extend<std::int32_t, std::uint16_t>(codes) ^ masks->flipped_bits;
    }
    auto* const to = reinterpret_cast<Floats*>(run + row * widening_run);
    const Floats scale = is_scaled ? broadcast<Floats>(group.scales[row]) : Floats{};
    for_each_index<widening_run / lanes>([&]<int Index> {
      Floats values;
      if constexpr (is_nibble<Type>) {
        values = __builtin_bit_cast(Floats, words & masks->by_place[Index]);
      } else {
        values = widen_to_floats<Set, Type>(codes, Index * lanes);
      }
      if constexpr (is_scaled) values = (values - group.offsets[row][is_nibble<Type> ? Index : 0]) * scale;
      to[Index] = values;
    });
  }
};

}  // namespace gemmsmith::detail::cpu
