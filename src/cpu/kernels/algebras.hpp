// The kinds of multiply-add that a register tile can be made of. Each names
//
//   Element  one accumulator, which is as wide as a unit    Lanes        a vector of units of B, or of results
//   Left     a unit of A in every lane                      Accumulator  a vector of running sums
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, class Number, TypeCode Type, int Bytes = Set::bytes>
struct RealAlgebra {
  using Element = Number;
  using Real = Number;
  using Parts = RealAlgebra;  ///< What scales results by a real number.
  static constexpr bool is_complex = false;
  using Lanes = Vector<Number, Bytes>;
  using Left = Lanes;
  using Accumulator = Lanes;
  static constexpr TypeCode a_format = Type;
  static constexpr TypeCode b_format = Type;
  static constexpr TypeCode accumulator_type = Type;
  static constexpr int lanes = Bytes / sizeof(Number);

  static Left spread(const void* unit) { return broadcast<Lanes>(load<Number>(unit)); }
  static Accumulator accumulate(Left left, Lanes right, Accumulator sum) { return Set::multiply_add(left, right, sum); }
  /// spread() and accumulate() in one. It does not serve the algebras that hide either.
  static Accumulator accumulate_from(const void* unit, Lanes right, Accumulator sum) {
    return Set::template multiply_add_from<Number>(unit, right, sum);
  }
  static Lanes scale(Left factor, Lanes values) { return factor * values; }
  static Lanes scale_and_add(Left factor, Lanes values, Lanes addend) {
    return Set::multiply_add(factor, values, addend);
  }
  /// The same with an addend in memory.
  static Lanes scale_and_add_to(Left factor, Lanes values, const void* addend) {
    return Set::multiply_add_to(factor, values, addend);
  }
};

/// Sums wrap, so they are unsigned.
template <class Set, class Number, TypeCode Type>
struct IntegerAlgebra : RealAlgebra<Set, Number, Type> {
  using Lanes = Vector<Number, Set::bytes>;
  using Parts = IntegerAlgebra;

  static Lanes accumulate(Lanes left, Lanes right, Lanes sum) { return left * right + sum; }
  static Lanes scale_and_add(Lanes factor, Lanes values, Lanes addend) { return factor * values + addend; }
  static Lanes scale_and_add_to(Lanes factor, Lanes values, const void* addend) {
    return factor * values + load<Lanes>(addend);
  }
};

/// Units of two 16-bit or four 8-bit integers, summed in 32 bits.
template <class Set, class LeftInteger, TypeCode LeftType, class RightInteger, TypeCode RightType>
struct IntegerDotAlgebra : IntegerAlgebra<Set, std::uint32_t, type_s32> {
  using Lanes = typename Set::Words;
  static constexpr TypeCode a_format = LeftType;
  static constexpr TypeCode b_format = RightType;

  static Lanes accumulate(Lanes left, Lanes right, Lanes sum) {
    return Set::template add_products<LeftInteger, RightInteger>(left, right, sum);
  }
};
template <class Set>
using PairAlgebra = IntegerDotAlgebra<Set, std::int16_t, type_s16, std::int16_t, type_s16>;

/// Integers of up to 32 bits, in units of s64.
template <class Set>
struct LowWordAlgebra : IntegerAlgebra<Set, std::uint64_t, type_s64> {
  using Lanes = typename Set::Longs;

  static Lanes accumulate(Lanes left, Lanes right, Lanes sum) { return Set::add_low_products(left, right, sum); }
};

/// Units of two bf16, summed in f32.
template <class Set>
struct Bf16Algebra : RealAlgebra<Set, float, type_f32> {
  using Lanes = typename Set::Floats;
  static constexpr TypeCode a_format = type_bf16;
  static constexpr TypeCode b_format = type_bf16;

  /// A unit need not be a valid float, so it moves as an integer.
  static Lanes spread(const void* unit) {
    return __builtin_bit_cast(Lanes, broadcast<typename Set::Words>(load<std::uint32_t>(unit)));
  }
  static Lanes accumulate(Lanes left, Lanes right, Lanes sum) { return Set::add_bf16_products(left, right, sum); }
};

/// B's parts stay interleaved. They are multiplied by each part of A in turn, and the two accumulators meet only at the
/// end.
template <class Set, class Part, TypeCode Type, int Bytes = Set::bytes>
struct ComplexAlgebra {
  using Real = Part;
  using Parts = RealAlgebra<Set, Part, Type, Bytes>;
  using Lanes = Vector<Real, Bytes>;
  static constexpr bool is_complex = true;
  struct Element {
    Real real;
    Real imaginary;
  };
  struct Accumulator {
    Lanes by_real;
    Lanes by_imaginary;
  };
  using Left = Accumulator;
  static constexpr TypeCode a_format = Type;
  static constexpr TypeCode b_format = Type;
  static constexpr TypeCode accumulator_type = Type;
  static constexpr int lanes = Bytes / sizeof(Element);

  /// One part of A after the other, which takes one register for them.
  template <int Vectors>
  [[gnu::always_inline]] static void accumulate_row(const std::byte* unit, const Lanes (&right)[Vectors],
                                                    Accumulator (&row)[Vectors]) {
    const auto real = broadcast<Lanes>(load<Real>(unit));
#pragma GCC unroll 8
    for (int vector = 0; vector < Vectors; ++vector)
      row[vector].by_real = Set::multiply_add(real, right[vector], row[vector].by_real);
    const auto imaginary = broadcast<Lanes>(load<Real>(unit + sizeof(Real)));
#pragma GCC unroll 8
    for (int vector = 0; vector < Vectors; ++vector)
      row[vector].by_imaginary = Set::multiply_add(imaginary, right[vector], row[vector].by_imaginary);
  }

  /// By the bits of the imaginary part, which takes no vector register.
  static bool is_real(const void* number) {
    using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
    return load<Bits>(static_cast<const Real*>(number) + 1) << 1U == 0;
  }

  /// What the two accumulators are multiplied by as they meet, which is where a conjugation takes effect.
  static Left signed_factor(Real factor, bool conjugates_a, bool conjugates_b) {
    static constexpr Left all[] = {{alternating(1, 1), alternating(-1, 1)},
                                   {alternating(1, 1), alternating(1, -1)},
                                   {alternating(1, -1), alternating(1, 1)},
                                   {alternating(1, -1), alternating(-1, -1)}};
    const Left& signs = all[(conjugates_a ? 1 : 0) + (conjugates_b ? 2 : 0)];
    return {signs.by_real * factor, signs.by_imaginary * factor};
  }

  /// These three take a signed_factor().
  static Lanes scale(Left factor, Accumulator sum) {
    return Set::multiply_add(exchange_neighbours(sum.by_imaginary), factor.by_imaginary, sum.by_real * factor.by_real);
  }
  static Lanes scale_and_add(Left factor, Accumulator sum, Lanes addend) {
    return Set::multiply_add(exchange_neighbours(sum.by_imaginary), factor.by_imaginary,
                             Set::multiply_add(sum.by_real, factor.by_real, addend));
  }
  static Lanes scale_and_add_to(Left factor, Accumulator sum, const void* addend) {
    return Set::multiply_add(exchange_neighbours(sum.by_imaginary), factor.by_imaginary,
                             Set::multiply_add_to(factor.by_real, sum.by_real, addend));
  }

  /// Multiplies by the complex number at `factor`.
  static Lanes rotate(const void* factor, Lanes values) {
    const auto [real, imaginary] = load<Element>(factor);
    return scale({broadcast<Lanes>(real), alternating(-1, 1) * imaginary}, {values, values});
  }

 private:
  static constexpr Lanes alternating(Real even, Real odd) {
    return [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return Lanes{(Lane % 2 == 0 ? even : odd)...};
    }(std::make_integer_sequence<int, 2 * lanes>{});
  }
};

}  // namespace gemmsmith::detail::cpu
