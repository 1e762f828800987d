// What the AVX2 and AVX-512 kernels share. `Set` is as in vectors.hpp.
#pragma once

#include <type_traits>

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, int Width>
struct X86Instructions : Instructions<Set, Width> {  // NOLINT(bugprone-crtp-constructor-accessibility): as its base.
  using Floats = Vector<float, Width>;
  using Words = Vector<std::uint32_t, Width>;
  using Longs = Vector<std::uint64_t, Width>;

  /// Written out, because g++ otherwise picks forms that move the accumulators between registers.
  template <class Lanes>
  static Lanes multiply_add(Lanes left, Lanes right, Lanes addend) {
    // NOLINTBEGIN(bugprone-branch-clone): the instructions differ.
    if constexpr (std::is_same_v<Lanes, float>) {
      asm("vfmadd231ss %2, %1, %0" : "+v"(addend) : "v"(left), "v"(right));
    } else if constexpr (std::is_same_v<Lanes, double>) {
      asm("vfmadd231sd %2, %1, %0" : "+v"(addend) : "v"(left), "v"(right));
    } else if constexpr (sizeof left[0] == sizeof(float)) {
      asm("vfmadd231ps %2, %1, %0" : "+v"(addend) : "v"(left), "v"(right));
    } else {
      asm("vfmadd231pd %2, %1, %0" : "+v"(addend) : "v"(left), "v"(right));
    }
    return addend;
  }

  template <class Lanes>
  static Lanes multiply_add_loaded(Lanes left, const void* right, Lanes addend) {
    const auto& factor = *static_cast<const Memory<sizeof(Lanes)>*>(right);
    if constexpr (std::is_same_v<Lanes, float>) {
      asm("vfmadd231ss %2, %1, %0" : "+v"(addend) : "v"(left), "m"(factor));
    } else if constexpr (std::is_same_v<Lanes, double>) {
      asm("vfmadd231sd %2, %1, %0" : "+v"(addend) : "v"(left), "m"(factor));
    } else if constexpr (sizeof left[0] == sizeof(float)) {
      asm("vfmadd231ps %2, %1, %0" : "+v"(addend) : "v"(left), "m"(factor));
    } else {
      asm("vfmadd231pd %2, %1, %0" : "+v"(addend) : "v"(left), "m"(factor));
    }
    return addend;
  }

  template <class Lanes>
  static Lanes multiply_add_to(Lanes left, Lanes right, const void* addend) {
    const auto& term = *static_cast<const Memory<sizeof(Lanes)>*>(addend);
    if constexpr (std::is_floating_point_v<Lanes>) {
      return multiply_add(left, right, load<Lanes>(addend));
    } else if constexpr (sizeof left[0] == sizeof(float)) {
      asm("vfmadd213ps %2, %1, %0" : "+v"(right) : "v"(left), "m"(term));
    } else {
      asm("vfmadd213pd %2, %1, %0" : "+v"(right) : "v"(left), "m"(term));
    }
    return right;
  }

  /// A broadcast of its own before each multiply-add costs a Zen 4 a third more time.
  template <class Number, class Lanes>
  static Lanes multiply_add_from(const void* left, Lanes right, Lanes addend) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): scalar kernels have one lane, so the two types are the same.
    constexpr int lanes = sizeof(Lanes) / sizeof(Number);
    const auto& number = *static_cast<const Memory<sizeof(Number)>*>(left);
    if constexpr (Width < 64 || lanes == 1) {
      return Instructions<Set, Width>::template multiply_add_from<Number>(left, right, addend);
    } else if constexpr (sizeof(Number) == sizeof(float)) {
      asm("vfmadd231ps %2%{1to%c3%}, %1, %0" : "+v"(addend) : "v"(right), "m"(number), "i"(lanes));
    } else {
      asm("vfmadd231pd %2%{1to%c3%}, %1, %0" : "+v"(addend) : "v"(right), "m"(number), "i"(lanes));
    }
    return addend;
  }

  /// In these two, g++ would spend an instruction on each address.
  template <class Number>
  static Vector<Number, 16> load_apart(const std::byte* first, std::int64_t step) {
    Vector<Number, 16> values;
    if constexpr (sizeof(Number) == sizeof(float)) {
      asm volatile(
          "vmovss (%1), %0\n\t"
          "vinsertps $0x10, (%1,%2), %0, %0\n\t"
          "vinsertps $0x20, (%1,%2,2), %0, %0\n\t"
          "vinsertps $0x30, (%1,%3), %0, %0"
          : "=x"(values)
          : "r"(first), "r"(step), "r"(3 * step)
          : "memory");
    } else {
      asm volatile("vmovsd (%1), %0\n\tvmovhpd (%1,%2), %0, %0" : "=x"(values) : "r"(first), "r"(step) : "memory");
    }
    return values;
  }

  template <class Number>
  static void store_apart(std::byte* first, std::int64_t step, Vector<Number, 16> values) {
    if constexpr (sizeof(Number) == sizeof(float)) {
      asm volatile(
          "vmovss %0, (%1)\n\t"
          "vextractps $1, %0, (%1,%2)\n\t"
          "vextractps $2, %0, (%1,%2,2)\n\t"
          "vextractps $3, %0, (%1,%3)"
          :
          : "x"(values), "r"(first), "r"(step), "r"(3 * step)
          : "memory");
    } else {
      asm volatile("vmovlpd %0, (%1)\n\tvmovhpd %0, (%1,%2)" : : "x"(values), "r"(first), "r"(step) : "memory");
    }
  }

  /// g++ would load the high half by itself, and then spend a shuffle on it.
  template <int Bytes>
  static Vector<float, Bytes> load_joined(const void* low, const void* high) {
    if constexpr (Bytes == 32) {
      Vector<float, 32> both;
      asm("vmovups %1, %x0\n\tvinsertf128 $1, %2, %0, %0"
          : "=x"(both)
          : "m"(*static_cast<const Memory<16>*>(low)), "m"(*static_cast<const Memory<16>*>(high)));
      return both;
    } else {
      return Instructions<Set, Width>::template load_joined<Bytes>(low, high);
    }
  }

  /// These three take vectors of 32 bytes. g++ would spend a slower shuffle on the high half.
  template <class Lanes>
  static auto low_half(Lanes both) {
    const auto words = __builtin_bit_cast(Vector<float, 32>, both);
    return __builtin_bit_cast(Vector<std::remove_cvref_t<decltype(both[0])>, 16>,
                              __builtin_shufflevector(words, words, 0, 1, 2, 3));
  }

  template <class Lanes>
  static auto high_half(Lanes both) {
    decltype(low_half(both)) half;
    asm("vextractf128 $1, %1, %0" : "=x"(half) : "x"(both));
    return half;
  }

  /// Stores the first `Bytes` of each half.
  template <int Bytes, class Lanes>
  static void store_halves_apart(void* low, void* high, Lanes both) {
    auto half = low_half(both);
    __builtin_memcpy(low, &half, Bytes);
    if constexpr (Bytes == sizeof half) {
      asm("vextractf128 $1, %1, %0" : "=m"(*static_cast<Memory<16>*>(high)) : "x"(both));
    } else {
      half = high_half(both);
      __builtin_memcpy(high, &half, Bytes);
    }
  }

  template <class To, class From>
  static Words extend(const void* source) {
    const Memory<Width / sizeof(To) * sizeof(From)>& narrow = *static_cast<decltype(&narrow)>(source);
    Words wide;
    if constexpr (sizeof(From) == 2) {
      asm("vpmovzxwd %1, %0" : "=v"(wide) : "m"(narrow));
    } else if constexpr (sizeof(To) == 8) {
      asm("vpmovzxbq %1, %0" : "=v"(wide) : "m"(narrow));
    } else if constexpr (sizeof(To) == 2 && std::is_signed_v<From>) {
      asm("vpmovsxbw %1, %0" : "=v"(wide) : "m"(narrow));
    } else if constexpr (sizeof(To) == 2) {
      asm("vpmovzxbw %1, %0" : "=v"(wide) : "m"(narrow));
    } else if constexpr (std::is_signed_v<From>) {
      asm("vpmovsxbd %1, %0" : "=v"(wide) : "m"(narrow));
    } else {
      asm("vpmovzxbd %1, %0" : "=v"(wide) : "m"(narrow));
    }
    // NOLINTEND(bugprone-branch-clone)
    return wide;
  }

  static Floats look_up(Floats table, Words indices) {
    Floats values;
    asm("vpermps %2, %1, %0" : "=v"(values) : "v"(indices), "v"(table));
    return values;
  }

  static Floats load_halves(const std::byte* source) {
    Floats values;
    asm("vcvtph2ps %1, %0" : "=v"(values) : "m"(*reinterpret_cast<const Memory<Width / 2>*>(source)));
    return values;
  }

  /// Seven bits up, an e4m3 is an f16 of a 256th of its value, but for a copy of the sign in the exponent's top bit.
  /// That bit is replaced by the carry that only NaN, with all ones below it, gives.
  static Floats load_e4m3(const std::byte* source) {
    Vector<std::uint16_t, Width / 2> halves;
    asm("vpmovsxbw %1, %0" : "=v"(halves) : "m"(*reinterpret_cast<const Memory<Width / 4>*>(source)));
    halves <<= 7;
    halves ^= (halves + 0x80) & 0x4000;
    Floats values;
    asm("vcvtph2ps %1, %0" : "=v"(values) : "v"(halves));
    return values * 256;
  }

  static void store_halves(std::byte* destination, Floats values) {
    asm("vcvtps2ph $0, %1, %0" : "=m"(*reinterpret_cast<Memory<Width / 2>*>(destination)) : "v"(values));
  }

  /// Exact. The instruction for bytes, vpmaddubsw, is not: it clips the sum of a pair to 16 bits.
  template <class Left, class Right>
    requires(sizeof(Left) == 2)
  static Words add_products(Words left, Words right, Words accumulators) {
    Words products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(accumulators), "=&v"(products) : "v"(left), "v"(right));
    return accumulators;
  }

  /// In one piece, since g++ would give the sums more registers than there are.
  static Words add_products_of_sums(Words left, Words left_term, Words right, Words right_term, Words accumulators) {
    Words first;
    Words second;
    asm("vpaddw %4, %3, %1\n\tvpaddw %6, %5, %2\n\tvpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(accumulators), "=&v"(first), "=&v"(second)
        : "v"(left), "vm"(left_term), "v"(right), "vm"(right_term));
    return accumulators;
  }

  static Words add_byte_pairs(Words unsigned_bytes, Words signed_bytes, Words accumulators) {
    Words products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(accumulators), "=&v"(products)
        : "v"(unsigned_bytes), "v"(signed_bytes));
    return accumulators;
  }

  static Words add_halves(Words words) {
    asm("vpmaddwd %1, %0, %0" : "+v"(words) : "v"(broadcast<Words>(0x10001U)));
    return words;
  }

  static Longs add_low_products(Longs left, Longs right, Longs accumulators) {
    Longs products;
    asm("vpmuldq %3, %2, %1\n\tvpaddq %1, %0, %0" : "+v"(accumulators), "=&v"(products) : "v"(left), "v"(right));
    return accumulators;
  }

 private:
  template <int Size>
  struct [[gnu::may_alias]] Memory {
    std::byte bytes[Size];
  };
};

}  // namespace gemmsmith::detail::cpu
