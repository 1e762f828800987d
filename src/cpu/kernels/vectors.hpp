// The instructions that kernels are written in, here in the compiler's generic vectors.
//
// An instruction set derives from Instructions and hides what it does better. It is declared in an unnamed namespace
// and is a parameter of every template in this folder, which keeps each set's instantiations to its own file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "cpu/kernel_set.hpp"

namespace gemmsmith::detail::cpu {

template <class Element, int Bytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes)]] = Element;
};
template <class Element>
struct VectorOf<Element, sizeof(Element)> {
  using Type = Element;
};
template <class Element, int Bytes>
using Vector = typename VectorOf<Element, Bytes>::Type;

/// At any address.
template <class Value>
[[gnu::always_inline]] static inline Value load(const void* source) {
  Value value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class Value>
[[gnu::always_inline]] static inline void store(void* destination, Value value) {
  __builtin_memcpy(destination, &value, sizeof value);
}

/// Subtracting zero keeps every value, the sign of a zero included.
template <class Lanes, class Element>
[[gnu::always_inline]] static constexpr Lanes broadcast(Element value) {
  return value - Lanes{};
}

/// Adds the halves of a vector until `Bytes` are left.
template <std::size_t Bytes, class Lanes>
[[gnu::always_inline]] static inline auto add_halves_down_to(Lanes values) {
  if constexpr (sizeof values == Bytes) {
    return values;
  } else {
    constexpr int half = sizeof values / sizeof values[0] / 2;
    return [values]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return add_halves_down_to<Bytes>(__builtin_shufflevector(values, values, Lane...) +
                                       __builtin_shufflevector(values, values, (half + Lane)...));
    }(std::make_integer_sequence<int, half>{});
  }
}

/// The sum of the even lanes, and that of the odd ones.
template <class Lanes>
[[gnu::always_inline]] static inline auto sum_of_pairs(Lanes values) {
  return add_halves_down_to<2 * sizeof values[0]>(values);
}

template <class Lanes>
[[gnu::always_inline]] static inline auto sum_of_lanes(Lanes values) {
  const auto pair = sum_of_pairs(values);
  return pair[0] + pair[1];
}

/// Exchanges the parts of each complex number.
template <class Lanes>
[[gnu::always_inline]] static inline Lanes exchange_neighbours(Lanes values) {
  return [values]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(values, values, (Lane ^ 1)...);
  }(std::make_integer_sequence<int, sizeof values / sizeof values[0]>{});
}

/// A vector of twice the length.
template <class Half>
[[gnu::always_inline]] static inline auto join(Half low, Half high) {
  return [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(low, high, Lane...);
  }(std::make_integer_sequence<int, 2 * sizeof low / sizeof low[0]>{});
}

[[gnu::always_inline]] static inline std::int64_t least(std::int64_t left, std::int64_t right) {
  return left < right ? left : right;
}

/// Calls `visit.operator()<Index>()` for each index below Count.
template <int Count, class Visit>
static constexpr void for_each_index(Visit visit) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) {
    (visit.template operator()<Index>(), ...);
  }(std::make_integer_sequence<int, Count>{});
}

template <class Set, int Width>
struct Instructions {  // NOLINT(bugprone-crtp-constructor-accessibility): never constructed.
  static constexpr int bytes = Width;
  using Floats = Vector<float, Width>;
  using Words = Vector<std::uint32_t, Width>;
  using Longs = Vector<std::uint64_t, Width>;

  /// On vectors of any width up to `bytes`, and on scalars.
  template <class Lanes>
  static Lanes multiply_add(Lanes left, Lanes right, Lanes addend) {
    return left * right + addend;
  }

  /// The left factor is one number in memory, for every lane.
  template <class Number, class Lanes>
  static Lanes multiply_add_from(const void* left, Lanes right, Lanes addend) {
    return Set::multiply_add(broadcast<Lanes>(load<Number>(left)), right, addend);
  }

  /// The right factor is a vector in memory.
  template <class Lanes>
  static Lanes multiply_add_loaded(Lanes left, const void* right, Lanes addend) {
    return Set::multiply_add(left, load<Lanes>(right), addend);
  }

  /// The addend is a vector in memory.
  template <class Lanes>
  static Lanes multiply_add_to(Lanes left, Lanes right, const void* addend) {
    return Set::multiply_add(left, right, load<Lanes>(addend));
  }

  /// Sixteen bytes of floats or doubles that are `step` bytes apart.
  template <class Number>
  static Vector<Number, 16> load_apart(const std::byte* first, std::int64_t step) {
    return [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return Vector<Number, 16>{load<Number>(first + Lane * step)...};
    }(std::make_integer_sequence<int, 16 / sizeof(Number)>{});
  }

  template <class Number>
  static void store_apart(std::byte* first, std::int64_t step, Vector<Number, 16> values) {
    for_each_index<16 / sizeof(Number)>([&]<int Lane> { store(first + Lane * step, values[Lane]); });
  }

  /// A vector whose halves lie apart in memory.
  template <int Bytes>
  static Vector<float, Bytes> load_joined(const void* low, const void* high) {
    return join(load<Vector<float, Bytes / 2>>(low), load<Vector<float, Bytes / 2>>(high));
  }

  /// Reads as many integers as fill a vector of wider ones.
  template <class To, class From>
  static Words extend(const void* source) {
    using Narrow = Vector<From, Width / sizeof(To) * sizeof(From)>;
    return __builtin_bit_cast(Words, __builtin_convertvector(load<Narrow>(source), Vector<To, Width>));
  }

  /// The lanes of `table` that the low bits of the indices name.
  static Floats look_up(Floats table, Words indices) {
    Floats values{};
    for (int lane = 0; lane < Width / 4; ++lane) values[lane] = table[indices[lane] % (Width / 4)];
    return values;
  }

  static Floats load_halves(const std::byte* source) {
    Floats values{};
    for (int lane = 0; lane < Width / 4; ++lane) values[lane] = decode_f16(load<std::uint16_t>(source + 2 * lane));
    return values;
  }

  static Floats load_e4m3(const std::byte* source) {
    Floats values{};
    for (int lane = 0; lane < Width / 4; ++lane)
      values[lane] = decode_small_float(type_e4m3, load<std::uint8_t>(source + lane));
    return values;
  }

  static void store_halves(std::byte* destination, Floats values) {
    for (int lane = 0; lane < Width / 4; ++lane) {
      store(destination + 2 * lane, static_cast<std::uint16_t>(encode_f16(values[lane])));
    }
  }

  /// Adds the products of the low words, which are signed.
  static Longs add_low_products(Longs left, Longs right, Longs accumulators) { return left * right + accumulators; }

  /// Adds the products of two unsigned and two signed bytes to each half of a word. Their sum must fit 16 bits.
  static Words add_byte_pairs(Words unsigned_bytes, Words signed_bytes, Words accumulators) {
    const auto lefts = __builtin_bit_cast(Vector<std::uint8_t, Width>, unsigned_bytes);
    const auto rights = __builtin_bit_cast(Vector<std::int8_t, Width>, signed_bytes);
    auto halves = __builtin_bit_cast(Vector<std::uint16_t, Width>, accumulators);
    for (int index = 0; index < Width; ++index)
      halves[index / 2] += static_cast<std::uint16_t>(lefts[index] * rights[index]);
    return __builtin_bit_cast(Words, halves);
  }

  /// The sum of each word's two signed halves.
  static Words add_halves(Words words) {
    return Set::template add_products<std::int16_t, std::int16_t>(words, broadcast<Words>(0x10001U), Words{});
  }

  /// add_products() of pairs of s16, where each factor is the sum of two terms.
  static Words add_products_of_sums(Words left, Words left_term, Words right, Words right_term, Words accumulators) {
    const auto sum = [](Words one, Words other) {
      using Halves = Vector<std::uint16_t, Width>;
      return __builtin_bit_cast(Words, __builtin_bit_cast(Halves, one) + __builtin_bit_cast(Halves, other));
    };
    return Set::template add_products<std::int16_t, std::int16_t>(sum(left, left_term), sum(right, right_term),
                                                                  accumulators);
  }

  /// Each word of the factors holds several integers. Adds their products to that word's accumulator.
  template <class Left, class Right>
  static Words add_products(Words left, Words right, Words accumulators) {
    constexpr int steps = 4 / sizeof(Left);
    const auto lefts = __builtin_bit_cast(Vector<Left, Width>, left);
    const auto rights = __builtin_bit_cast(Vector<Right, Width>, right);
    for (int index = 0; index < Width / 4 * steps; ++index) {
      accumulators[index / steps] += static_cast<std::uint32_t>(lefts[index] * rights[index]);
    }
    return accumulators;
  }
};

}  // namespace gemmsmith::detail::cpu
