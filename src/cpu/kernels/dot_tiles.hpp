// Direct microkernels that are vectorised along k.
#pragma once

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// The dot products of `Rows` rows of A with `Columns` columns of B. A complex one has two accumulators: one of the
/// parts as they lie, and one with the parts of A exchanged.
template <class Set, class Real, bool IsComplex, int Rows, int Columns>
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
      tile.accumulate(problem, a, b);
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
  using Value = Vector<Real, parts * sizeof(Real)>;
  static constexpr int count = Rows * Columns * parts;
  /// A small tile keeps several sets of accumulators, so that no multiply-add waits for the one before it.
  static constexpr int chains = count <= 2 ? 4 : count <= 4 ? 2 : 1;

  DotTile() {
#pragma GCC unroll 32
    for (int index = 0; index < chains * count; ++index) accumulators_[index / count][index % count] = Lanes{};
  }

  void accumulate(const DirectProblem& problem, const std::byte* a, const std::byte* b) {
    const std::byte* rows[Rows];
    const std::byte* columns[Columns];
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) rows[row] = a + row * problem.a.row;
#pragma GCC unroll 4
    for (int column = 0; column < Columns; ++column) columns[column] = b + column * problem.b.column;
    const std::int64_t bytes = problem.k * parts * std::int64_t{sizeof(Real)};
    std::int64_t offset = 0;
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

  static void add_vectors(Lanes (&accumulators)[count], const std::byte* const (&rows)[Rows],
                          const std::byte* const (&columns)[Columns], std::int64_t offset, Words mask) {
    const auto read = [&](const std::byte* start) {
      return __builtin_bit_cast(Lanes, load<Words>(start + offset) & mask);
    };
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
    const auto for_each_element = [&](auto visit) {
#pragma GCC unroll 16
      for (int index = 0; index < Rows * Columns; ++index) visit(index, index % Rows, index / Rows);
    };
    const auto place = [](auto* start, const ByteStrides& strides, int row, int column) {
      return start + row * strides.row + column * strides.column;
    };
    Value values[Rows * Columns];
    for_each_element([&](int index, int /*row*/, int /*column*/) { values[index] = total(problem, index); });
    scale(values, alpha, problem.alpha_imaginary);
    if (c != nullptr) {
      Value addends[Rows * Columns];
      for_each_element(
          [&](int index, int row, int column) { addends[index] = load<Value>(place(c, problem.c, row, column)); });
      scale(addends, beta, problem.beta_imaginary);
      for_each_element([&](int index, int /*row*/, int /*column*/) { values[index] += addends[index]; });
    }
    const ByteStrides strides = problem.d;
    for_each_element([&](int index, int row, int column) { store(place(d, strides, row, column), values[index]); });
  }

  [[nodiscard]] Value total(const DirectProblem& problem, int index) const {
    if constexpr (IsComplex) {
      const Real a_sign = problem.conjugates_a ? -1 : 1;
      const Real b_sign = problem.conjugates_b ? -1 : 1;
      const Value straight = sum_of_pairs(accumulators_[0][2 * index]);
      const Value crossed = sum_of_pairs(accumulators_[0][2 * index + 1]);
      return Value{straight[0], crossed[0]} * Value{1, a_sign} +
             Value{straight[1], crossed[1]} * Value{-a_sign * b_sign, b_sign};
    } else {
      return sum_of_lanes(accumulators_[0][index]);
    }
  }

  /// A real factor scales each part by itself, so that it turns no infinity into NaN.
  static void scale(Value (&values)[Rows * Columns], Real real, double wide_imaginary) {
    if constexpr (IsComplex) {
      if (const auto imaginary = static_cast<Real>(wide_imaginary); imaginary != 0) {
#pragma GCC unroll 16
        for (Value& value : values) value = value * real + exchange_neighbours(value) * Value{-imaginary, imaginary};
        return;
      }
    }
#pragma GCC unroll 16
    for (Value& value : values) value *= real;
  }

  Lanes accumulators_[chains][count];
};

}  // namespace gemmsmith::detail::cpu
