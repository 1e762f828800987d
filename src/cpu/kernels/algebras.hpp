// The kinds of multiply-add that a register tile can be made of. Each names
//
//   Element   a sum, and with it the size of a unit       Lanes   a vector of units of B, or of finished sums
//   Left      a unit of A in every lane                   Sum     a vector of running sums
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, class Number, TypeCode Type, int Bytes = Set::bytes>
struct RealAlgebra {
  using Element = Number;
  using Lanes = Vector<Number, Bytes>;
  using Left = Lanes;
  using Sum = Lanes;
  static constexpr TypeCode a_format = Type;
  static constexpr TypeCode b_format = Type;
  static constexpr TypeCode sum_type = Type;
  static constexpr int lanes = Bytes / sizeof(Number);

  static Left spread(const void* unit) { return broadcast<Lanes>(load<Number>(unit)); }
  static Sum accumulate(Left left, Lanes right, Sum sum) { return Set::multiply_add(left, right, sum); }
  /// spread() and accumulate() in one. It does not serve the algebras that hide either.
  static Sum accumulate_from(const void* unit, Lanes right, Sum sum) {
    return Set::template multiply_add_from<Number>(unit, right, sum);
  }
  static Lanes total(Sum sum) { return sum; }
  static Lanes scale(Left factor, Lanes values) { return factor * values; }
  static Lanes scale_and_add(Left factor, Lanes values, Lanes addend) {
    return Set::multiply_add(factor, values, addend);
  }
};

/// For rows that end `-last` bytes before a vector does. The other lanes repeat the first, so they raise no
/// floating-point flag of their own.
template <class Set, class Number, TypeCode Type, int Bytes>
struct ShortRowAlgebra : RealAlgebra<Set, Number, Type, Bytes> {
  using Lanes = Vector<Number, Bytes>;

  static Lanes load_row(const std::byte* row, std::int64_t last) {
    return Set::load_start(broadcast<Lanes>(load<Number>(row)), row, static_cast<std::size_t>(Bytes + last));
  }
  static void store_row(std::byte* row, std::int64_t last, Lanes values) {
    Set::store_start(row, values, static_cast<std::size_t>(Bytes + last));
  }
};

/// Sums wrap, so they are unsigned.
template <class Set, class Number, TypeCode Type>
struct IntegerAlgebra : RealAlgebra<Set, Number, Type> {
  using Lanes = Vector<Number, Set::bytes>;

  static Lanes accumulate(Lanes left, Lanes right, Lanes sum) { return left * right + sum; }
  static Lanes scale_and_add(Lanes factor, Lanes values, Lanes addend) { return factor * values + addend; }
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

/// B's parts stay interleaved. They are multiplied by each part of A in turn, and the two sums meet only at the end.
template <class Set, class Real, TypeCode Type>
struct ComplexAlgebra {
  using Lanes = Vector<Real, Set::bytes>;
  struct Element {
    Real real;
    Real imaginary;
  };
  struct Sum {
    Lanes by_real;
    Lanes by_imaginary;
  };
  using Left = Sum;
  static constexpr TypeCode a_format = Type;
  static constexpr TypeCode b_format = Type;
  static constexpr TypeCode sum_type = Type;
  static constexpr int lanes = Set::bytes / sizeof(Element);

  static Left spread(const void* unit) {
    const auto* const parts = static_cast<const Real*>(unit);
    return {broadcast<Lanes>(load<Real>(parts)), broadcast<Lanes>(load<Real>(parts + 1))};
  }
  static Sum accumulate(Left left, Lanes right, Sum sum) {
    return {Set::multiply_add(left.by_real, right, sum.by_real),
            Set::multiply_add(left.by_imaginary, right, sum.by_imaginary)};
  }
  static Lanes total(Sum sum) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
      const Lanes crossed = __builtin_shufflevector(sum.by_imaginary, sum.by_imaginary, (Lane ^ 1)...);
      return __builtin_shufflevector(sum.by_real - crossed, sum.by_real + crossed, (Lane + Lane % 2 * 2 * lanes)...);
    }(std::make_integer_sequence<int, 2 * lanes>{});
  }
  static Lanes scale(Left factor, Lanes values) {
    return total({factor.by_real * values, factor.by_imaginary * values});
  }
  static Lanes scale_and_add(Left factor, Lanes values, Lanes addend) { return scale(factor, values) + addend; }
};

}  // namespace gemmsmith::detail::cpu
