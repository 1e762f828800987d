// Direct microkernels that are vectorised along k.
#pragma once

#include <type_traits>

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// The dot products of `Rows` rows of A with `Columns` columns of B. A complex one has two accumulators: one of the
/// parts as they lie, and one with the parts of A exchanged. Only the widest tiles, which a large B meets, fetch it.
template <class Set, class Real, bool IsComplex, int Rows, int Columns, bool Fetches>
class DotTile {
 public:
  /// As a DirectFunction.
  [[gnu::flatten]] static void multiply(const void* given, const void* a_data, const void* b_data, const void* c_data,
                                        void* d_data, double alpha, double beta) {
    const auto& problem = *static_cast<const DirectProblem*>(given);
    const auto* a = static_cast<const std::byte*>(a_data);
    const auto* b = static_cast<const std::byte*>(b_data);
    const auto* c = static_cast<const std::byte*>(c_data);
    auto* d = static_cast<std::byte*>(d_data);
    for (std::int64_t tiles_left = problem.count;;) {
      DotTile tile;
      // Of tiles that share their columns, the last fetches the next ones.
      tile.accumulate(problem, a, b, Fetches && (problem.b.next != 0 || tiles_left == 1) ? problem.prefetch : 0);
      tile.write(problem, c, d, static_cast<Real>(alpha), static_cast<Real>(beta));
      if (--tiles_left == 0) return;
      a += problem.a.next;
      b += problem.b.next;
      if (c != nullptr) c += problem.c.next;
      d += problem.d.next;
    }
  }

 private:
  using Lanes = Vector<Real, Set::bytes>;
  using Words = typename Set::Words;
  static constexpr int parts = IsComplex ? 2 : 1;
  static constexpr int size = parts * sizeof(Real);
  /// Neighbours in a row of D, whose sums share the instructions that add up their lanes.
  using Packet = Vector<Real, 16>;
  static constexpr int packet_columns = sizeof(Packet) / size;
  static constexpr int row_packets = (Columns + packet_columns - 1) / packet_columns;
  static constexpr int count = Rows * Columns * parts;
  /// A small tile keeps several sets of accumulators, so that no multiply-add waits for the one before it.
  static constexpr int chains = count <= 2 ? 4 : count <= 4 ? 2 : 1;

  DotTile() {
#pragma GCC unroll 32
    for (int index = 0; index < chains * count; ++index) accumulators_[index / count][index % count] = Lanes{};
  }

  void accumulate(const DirectProblem& problem, const std::byte* a, const std::byte* b, std::int64_t ahead) {
    const std::byte* rows[Rows];
    const std::byte* columns[Columns];
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) rows[row] = a + row * problem.a.row;
#pragma GCC unroll 4
    for (int column = 0; column < Columns; ++column) columns[column] = b + column * problem.b.column;
    const std::int64_t bytes = problem.k * size;
    std::int64_t offset = 0;
    if (ahead != 0) offset = accumulate_and_fetch(rows, columns, bytes, ahead);
    for (; offset <= bytes - chains * Set::bytes; offset += chains * Set::bytes) {
#pragma GCC unroll 4
      for (int chain = 0; chain < chains; ++chain)
        add_vectors(accumulators_[chain], rows, columns, offset + chain * Set::bytes, ~Words{});
    }
#pragma GCC unroll 32
    for (int index = count; index < chains * count; ++index)
      accumulators_[0][index % count] += accumulators_[index / count][index % count];
    for (; chains > 1 && offset <= bytes - Set::bytes; offset += Set::bytes)
      add_vectors(accumulators_[0], rows, columns, offset, ~Words{});
    if (offset == bytes) return;
    // The last vector moves back to end with k, and the lanes that have been added become zeros in both operands.
    const auto places = []<int... Word>(std::integer_sequence<int, Word...>) {
      return Vector<std::int32_t, Set::bytes>{(4 * Word)...};
    }(std::make_integer_sequence<int, Set::bytes / 4>{});
    const auto is_new = places >= static_cast<std::int32_t>(Set::bytes - (bytes - offset));
    add_vectors(accumulators_[0], rows, columns, bytes - Set::bytes, __builtin_bit_cast(Words, is_new));
  }

  /// Takes whole cache lines, and returns their bytes.
  std::int64_t accumulate_and_fetch(const std::byte* const (&rows)[Rows], const std::byte* const (&columns)[Columns],
                                    std::int64_t bytes, std::int64_t ahead) {
    const auto fetch = [&](std::int64_t offset) {
#pragma GCC unroll 4
      for (const std::byte* const column : columns) __builtin_prefetch(column + offset, 0, 2);
    };
    std::int64_t offset = 0;
    for (; offset <= bytes - 64; offset += 64) {
      fetch(ahead + offset);
#pragma GCC unroll 4
      for (int vector = 0; vector < 64 / Set::bytes; ++vector)
        add_vectors(accumulators_[vector % chains], rows, columns, offset + vector * Set::bytes, ~Words{});
    }
    fetch(ahead + offset);
    fetch(ahead + bytes - 1);
    return offset;
  }

  static void add_vectors(Lanes (&accumulators)[count], const std::byte* const (&rows)[Rows],
                          const std::byte* const (&columns)[Columns], std::int64_t offset, Words mask) {
    const auto read = [&](const std::byte* start) {
      return __builtin_bit_cast(Lanes, load<Words>(start + offset) & mask);
    };
    if constexpr (IsComplex && Rows == 2 && Columns == 3) {
      // This one fits sixteen registers only if it keeps B in them, and not A.
      Lanes right[Columns];
#pragma GCC unroll 4
      for (int column = 0; column < Columns; ++column) right[column] = read(columns[column]);
      Lanes left{};
#pragma GCC unroll 8
      for (int index = 0; index < Rows * parts; ++index) {
        left = index % parts == 0 ? read(rows[index / parts]) : exchange_neighbours(left);
#pragma GCC unroll 4
        for (int column = 0; column < Columns; ++column) {
          Lanes& accumulator = accumulators[column * Rows * parts + index];
          accumulator = Set::multiply_add(left, right[column], accumulator);
        }
      }
      return;
    }
    Lanes left[Rows * parts];
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      left[row * parts] = read(rows[row]);
      if constexpr (IsComplex) left[row * parts + 1] = exchange_neighbours(left[row * parts]);
    }
#pragma GCC unroll 4
    for (int column = 0; column < Columns; ++column) {
      const Lanes right = read(columns[column]);
#pragma GCC unroll 8
      for (int index = 0; index < Rows * parts; ++index) {
        Lanes& accumulator = accumulators[column * Rows * parts + index];
        accumulator = Set::multiply_add(left[index], right, accumulator);
      }
    }
  }

  void write(const DirectProblem& problem, const std::byte* c, std::byte* d, Real alpha, Real beta) const {
    const auto for_each_packet = [](auto visit) {
      for_each_index<Rows * row_packets>([&]<int Index> {
        visit.template operator()<Index / row_packets, Index % row_packets * packet_columns>(Index);
      });
    };
    Packet values[Rows * row_packets];
    for_each_packet([&]<int Row, int Column>(int index) { values[index] = totals(problem, Row, Column); });
    scale(values, alpha, problem.alpha_imaginary);
    if (c != nullptr) {
      Packet addends[Rows * row_packets];
      for_each_packet([&]<int Row, int Column>(int index) {
        addends[index] =
            load_packet<Columns - Column>(c + Row * problem.c.row + Column * problem.c.column, problem.c.column);
      });
      scale(addends, beta, problem.beta_imaginary);
      for_each_packet([&]<int, int>(int index) { values[index] += addends[index]; });
    }
    const ByteStrides strides = problem.d;
    for_each_packet([&]<int Row, int Column>(int index) {
      store_packet<Columns - Column>(d + Row * strides.row + Column * strides.column, strides.column, values[index]);
    });
  }

  /// What moves one element of a packet that has several.
  using Unit = std::conditional_t<size == sizeof(float), float, double>;

  /// Past the `Left` elements that the tile has, a packet repeats the last, so that no padding raises a flag.
  template <int Left>
  static Packet load_packet(const std::byte* first, std::int64_t step) {
    if (packet_columns == 1 || (Left >= packet_columns && step == size)) return load<Packet>(first);
    return [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return __builtin_bit_cast(Packet, (Vector<Unit, 16>{load<Unit>(first + least(Lane, Left - 1) * step)...}));
    }(std::make_integer_sequence<int, 16 / sizeof(Unit)>{});
  }

  template <int Left>
  static void store_packet(std::byte* first, std::int64_t step, Packet values) {
    if (packet_columns == 1 || (Left >= packet_columns && step == size)) {
      store(first, values);
      return;
    }
    const auto units = __builtin_bit_cast(Vector<Unit, 16>, values);
    for_each_index<(Left < packet_columns ? Left : packet_columns)>(
        [&]<int Lane> { store(first + Lane * step, units[Lane]); });
  }

  /// In each 16 bytes, the even lanes of `low` and then those of `high`, or their odd ones.
  template <int Parity>
  static Lanes alternate_lanes(Lanes low, Lanes high) {
    constexpr int lanes = sizeof(Lanes) / sizeof(Real);
    constexpr int group = sizeof(Packet) / sizeof(Real);
    return [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return __builtin_shufflevector(
          low, high, (Lane % group / (group / 2) * lanes + Lane / group * group + 2 * Lane % group + Parity)...);
    }(std::make_integer_sequence<int, lanes>{});
  }

  /// In each 16 bytes, equal shares of the lanes hold partial sums of `Count` columns, and of each of their parts.
  template <int Count>
  [[nodiscard]] Lanes partial_sums(const DirectProblem& problem, int row, int column) const {
    if constexpr (Count > 1) {
      const Lanes low = partial_sums<Count / 2>(problem, row, column);
      const Lanes high = partial_sums<Count / 2>(problem, row, column + Count / 2);
      return alternate_lanes<0>(low, high) + alternate_lanes<1>(low, high);
    } else {
      const Lanes* const own = &accumulators_[0][(least(column, Columns - 1) * Rows + row) * parts];
      if constexpr (IsComplex) {
        const auto one = broadcast<Lanes>(Real{1});
        const Lanes a_sign = problem.conjugates_a ? -one : one;
        const Lanes b_sign = problem.conjugates_b ? -one : one;
        return Set::multiply_add(alternate_lanes<0>(own[0], own[1]), alternate_lanes<0>(one, a_sign),
                                 alternate_lanes<1>(own[0], own[1]) * alternate_lanes<0>(-a_sign * b_sign, b_sign));
      } else {
        return own[0];
      }
    }
  }

  [[nodiscard]] Packet totals(const DirectProblem& problem, int row, int column) const {
    const Lanes sums = partial_sums<packet_columns>(problem, row, column);
    if constexpr (Set::bytes == 32) {
      return Set::high_half(sums) + Set::low_half(sums);
    } else {
      return add_halves_down_to<sizeof(Packet)>(sums);
    }
  }

  /// A real factor scales each part by itself, so that it turns no infinity into NaN.
  static void scale(Packet (&values)[Rows * row_packets], Real real, double wide_imaginary) {
    if constexpr (IsComplex) {
      if (const auto imaginary = static_cast<Real>(wide_imaginary); imaginary != 0) {
        Packet crossing{-imaginary, imaginary};
        if constexpr (packet_columns == 2) crossing = __builtin_shufflevector(crossing, crossing, 0, 1, 0, 1);
#pragma GCC unroll 16
        for (Packet& value : values) value = value * real + exchange_neighbours(value) * crossing;
        return;
      }
    }
#pragma GCC unroll 16
    for (Packet& value : values) value *= real;
  }

  Lanes accumulators_[chains][count];
};

}  // namespace gemmsmith::detail::cpu
