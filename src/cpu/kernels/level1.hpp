// The kernels of axpy and copy.
#pragma once

#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

/// Every element rounds alike, whatever its place and the increments.
template <class Set, class Real, bool IsComplex>
class AxpyKernel {
 public:
  /// As an Axpy.
  [[gnu::flatten]] static void run(void* y, std::int64_t y_increment, const void* x, std::int64_t x_increment,
                                   std::int64_t count, double real, double imaginary) {
    const Alpha alpha{static_cast<Real>(real), static_cast<Real>(imaginary)};
    const auto add = IsComplex && alpha.imaginary != 0 ? add_all<IsComplex> : add_all<false>;
    add(static_cast<std::byte*>(y), y_increment * size, static_cast<const std::byte*>(x), x_increment * size, count,
        alpha);
  }

 private:
  static constexpr std::int64_t size = (IsComplex ? 2 : 1) * sizeof(Real);

  struct Alpha {
    Real real;
    Real imaginary;
  };

  /// A real alpha scales each part by itself, so that it turns no infinity into NaN.
  template <bool Rotates, class Lanes>
  static Lanes add(Alpha alpha, Lanes x, Lanes y) {
    y = Set::multiply_add(broadcast<Lanes>(alpha.real), x, y);
    if constexpr (Rotates) {
      const Lanes imaginary = [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return Lanes{(Lane % 2 == 0 ? -alpha.imaginary : alpha.imaginary)...};
      }(std::make_integer_sequence<int, sizeof(Lanes) / sizeof(Real)>{});
      y = Set::multiply_add(imaginary, exchange_neighbours(x), y);
    }
    return y;
  }

  template <bool Rotates, int Bytes>
  static void add_at(Alpha alpha, const std::byte* x, std::byte* y) {
    if constexpr (IsComplex && Bytes == 8) {
      // The other half of the vector repeats the number, so it raises no flag of its own.
      using Twice = Vector<double, 16>;
      const auto twice = [](const std::byte* place) {
        return __builtin_bit_cast(Vector<Real, 16>, Twice{load<double>(place), load<double>(place)});
      };
      store(y, __builtin_bit_cast(Twice, add<Rotates>(alpha, twice(x), twice(y)))[0]);
    } else {
      store(y, add<Rotates>(alpha, load<Vector<Real, Bytes>>(x), load<Vector<Real, Bytes>>(y)));
    }
  }

  template <bool Rotates>
  [[gnu::flatten]] static void add_all(std::byte* y, std::int64_t y_step, const std::byte* x, std::int64_t x_step,
                                       std::int64_t count, Alpha alpha) {
    constexpr int unroll = 4;
    constexpr std::int64_t lanes = Set::bytes / size;
    if (x_step == size && y_step == size) {
      // A store that crosses a cache line costs as much as two.
      for (; count >= 16 * lanes && reinterpret_cast<std::uintptr_t>(y) % size == 0 &&
             reinterpret_cast<std::uintptr_t>(y) % Set::bytes != 0;
           --count, x += size, y += size)
        add_at<Rotates, size>(alpha, x, y);
      for (; count >= unroll * lanes; count -= unroll * lanes, x += unroll * Set::bytes, y += unroll * Set::bytes) {
#pragma GCC unroll 4
        for (int index = 0; index < unroll; ++index)
          add_at<Rotates, Set::bytes>(alpha, x + index * Set::bytes, y + index * Set::bytes);
      }
      for (; count >= lanes; count -= lanes, x += Set::bytes, y += Set::bytes) add_at<Rotates, Set::bytes>(alpha, x, y);
    }
    for (; count >= unroll; count -= unroll, x += unroll * x_step, y += unroll * y_step) {
#pragma GCC unroll 4
      for (int index = 0; index < unroll; ++index) add_at<Rotates, size>(alpha, x + index * x_step, y + index * y_step);
    }
    for (; count != 0; --count, x += x_step, y += y_step) add_at<Rotates, size>(alpha, x, y);
  }
};

/// At least two vectors of bytes. The C library's copy turns to `rep movsb` from a few KiB, which on a Zen is much
/// slower for most alignments.
template <class Set>
void copy_bytes(void* to_start, const void* from_start, std::int64_t bytes) {
  using Words = typename Set::Words;
  auto* const to = static_cast<std::byte*>(to_start);
  const auto* const from = static_cast<const std::byte*>(from_start);
  const auto copy_vector = [=](std::int64_t offset) {
    auto words = load<Words>(from + offset);
    asm("" : : : "memory");  // Or the compiler turns the loop into a call of the C library.
    store(to + offset, words);
  };
  copy_vector(0);
  auto offset = static_cast<std::int64_t>(Set::bytes - reinterpret_cast<std::uintptr_t>(to) % Set::bytes);
  for (; offset <= bytes - 4 * Set::bytes; offset += 4 * Set::bytes) {
#pragma GCC unroll 4
    for (int index = 0; index < 4; ++index) copy_vector(offset + index * Set::bytes);
  }
  for (; offset < bytes - Set::bytes; offset += Set::bytes) copy_vector(offset);
  copy_vector(bytes - Set::bytes);
}

}  // namespace gemmsmith::detail::cpu
