// The kernels of axpy and copy.
#pragma once

#include "cpu/kernels/strided_copy.hpp"
#include "cpu/kernels/vectors.hpp"

namespace gemmsmith::detail::cpu {

template <class Set, class Real, bool IsComplex>
class AxpyKernel {
 public:
  /// As an Axpy.
  [[gnu::flatten]] static void run(void* y, std::int64_t y_increment, const void* x, std::int64_t x_increment,
                                   std::int64_t count, double real, double imaginary) {
    const Alpha alpha{static_cast<Real>(real), static_cast<Real>(imaginary)};
    auto* const to = static_cast<std::byte*>(y);
    const auto* const from = static_cast<const std::byte*>(x);
    const bool rotates = IsComplex && alpha.imaginary != 0;
    if (x_increment != 1 || y_increment != 1) {
      (rotates ? add_strided<IsComplex> : add_strided<false>)(to, y_increment * size, from, x_increment * size, count,
                                                              alpha);
    } else if (rotates) {
      add_contiguous<IsComplex>(to, from, count * size, alpha);
    } else {
      add_contiguous<false>(to, from, count * size, alpha);
    }
  }

 private:
  static constexpr std::int64_t size = (IsComplex ? 2 : 1) * sizeof(Real);

  /// What moves an element of up to 8 bytes.
  using Whole = std::conditional_t<size == 4, float, double>;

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
      store(y, __builtin_bit_cast(Vector<double, 16>, add<Rotates>(alpha, gather<16>(x, 0), gather<16>(y, 0)))[0]);
    } else {
      store(y, add<Rotates>(alpha, load<Vector<Real, Bytes>>(x), load<Vector<Real, Bytes>>(y)));
    }
  }

  /// A vector of elements that are `step` bytes apart.
  template <int Bytes>
  static Vector<Real, Bytes> gather(const std::byte* x, std::int64_t step) {
    if constexpr (Bytes == 32) {
      return join(gather<16>(x, step), gather<16>(x + 16 / size * step, step));
    } else if constexpr (size == 16) {
      return load<Vector<Real, 16>>(x);
    } else {
      return __builtin_bit_cast(Vector<Real, 16>, Set::template load_apart<Whole>(x, step));
    }
  }

  static void scatter(std::byte* y, std::int64_t step, Vector<Real, 16> values) {
    if constexpr (size == 16) {
      store(y, values);
    } else {
      Set::template store_apart<Whole>(y, step, __builtin_bit_cast(Vector<Whole, 16>, values));
    }
  }

  template <bool Rotates>
  static void add_contiguous(std::byte* y, const std::byte* x, std::int64_t bytes, Alpha alpha) {
    const auto add_while_left = [&]<int Bytes, int Count>() {
      for (; bytes >= Bytes * Count; bytes -= Bytes * Count, x += Bytes * Count, y += Bytes * Count) {
#pragma GCC unroll 4
        for (int index = 0; index < Count; ++index) add_at<Rotates, Bytes>(alpha, x + index * Bytes, y + index * Bytes);
      }
    };
    // A store that crosses a cache line costs as much as two.
    if (const auto place = reinterpret_cast<std::uintptr_t>(y); bytes >= 2048 && place % size == 0) [[unlikely]] {
      for (std::uintptr_t lead = -place % Set::bytes; lead != 0; lead -= size, bytes -= size, x += size, y += size)
        add_at<Rotates, size>(alpha, x, y);
    }
    add_while_left.template operator()<Set::bytes, 4>();
    add_while_left.template operator()<Set::bytes, 1>();
    if (bytes == 0) return;
    if constexpr (Set::bytes > 16) add_while_left.template operator()<16, 1>();
    if constexpr (size < 16) add_while_left.template operator()<size, 1>();
  }

  /// A Zen's multiply-adds delay its stores, so these are multiplied and then added. Wider elements share one instead.
  static void add_scattered_floats(std::byte* y, std::int64_t y_step, const std::byte* x, std::int64_t x_step,
                                   std::int64_t count, Real alpha) {
    std::int64_t x_third = 3 * x_step;
    std::int64_t y_offsets[] = {0, y_step, 2 * y_step, 3 * y_step};
    for (; count >= 4; count -= 4, x += 4 * x_step, y += 4 * y_step) {
      // Four elements share each move of the pointers, where g++ would work out an address for each.
      asm("" : "+r"(x_step), "+r"(x_third), "+r"(y_step), "+r"(y_offsets[2]), "+r"(y_offsets[3]));
      const Real terms[] = {alpha * load<Real>(x), alpha * load<Real>(x + x_step), alpha * load<Real>(x + 2 * x_step),
                            alpha * load<Real>(x + x_third)};
      asm("" : "+r"(x), "+r"(x_step));
#pragma GCC unroll 4
      for (int index = 0; index < 4; ++index) {
        const Real sum = terms[index] + load<Real>(y + y_offsets[index]);
        asm volatile("" : "+r"(y));
        store(y + y_offsets[index], sum);
      }
    }
    for (; count != 0; --count, x += x_step, y += y_step) store(y, alpha * load<Real>(x) + load<Real>(y));
  }

  template <bool Rotates>
  [[gnu::flatten, gnu::noinline]] static void add_strided(std::byte* y, std::int64_t y_step, const std::byte* x,
                                                          std::int64_t x_step, std::int64_t count, Alpha alpha) {
    if (y_step == -size) {
      y += (count - 1) * y_step;
      x += (count - 1) * x_step;
      y_step = -y_step;
      x_step = -x_step;
      if (x_step == size) {
        add_contiguous<Rotates>(y, x, count * size, alpha);
        return;
      }
    }
    if (y_step == size) {
      constexpr int bytes = Set::bytes == 16 || size == 4 ? 16 : 32;
      using Lanes = Vector<Real, bytes>;
#pragma GCC unroll 2
      for (; count >= bytes / size; count -= bytes / size, x += bytes / size * x_step, y += bytes) {
        store(y, add<Rotates>(alpha, gather<bytes>(x, x_step), load<Lanes>(y)));
      }
    } else if constexpr (size == sizeof(float)) {
      add_scattered_floats(y, y_step, x, x_step, count, alpha.real);
      return;
    } else if (y_step != 0) {
      constexpr int lanes = 16 / size;
      for (; count >= 4; count -= 4) {
#pragma GCC unroll 4
        for (int done = 0; done < 4; done += lanes, x += lanes * x_step, y += lanes * y_step)
          scatter(y, y_step, add<Rotates>(alpha, gather<16>(x, x_step), gather<16>(y, y_step)));
      }
    }
    for (; count != 0; --count, x += x_step, y += y_step) add_at<Rotates, size>(alpha, x, y);
  }
};

/// Of arrays that do not overlap, and hold at least a vector. The C library turns to `rep movsb` from a few KiB, which
/// on a Zen is much slower for most alignments.
template <class Set>
[[gnu::always_inline]] inline void copy_vectors(std::byte* to, const std::byte* from, std::int64_t bytes) {
  using Words = typename Set::Words;
  const auto copy_vector = [=](std::int64_t offset) {
    const auto words = load<Words>(from + offset);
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

/// The same for at most four vectors, without a loop.
template <class Set>
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from, std::int64_t bytes) {
  const auto copy_vector = [=](std::int64_t offset) { store(to + offset, load<typename Set::Words>(from + offset)); };
  copy_vector(0);
  copy_vector(bytes - Set::bytes);
  if (bytes <= 2 * Set::bytes) return;
  copy_vector(Set::bytes);
  copy_vector(bytes - 2 * Set::bytes);
}

/// As a Copy.
template <class Set, int Size>
void copy_elements(void* y, std::int64_t y_increment, const void* x, std::int64_t x_increment, std::int64_t count) {
  if (x_increment != 1 || y_increment != 1) [[unlikely]] {
    copy_strided<Size>(y, y_increment, x, x_increment, count);
    return;
  }
  const std::int64_t bytes = count * Size;
  auto* const to = static_cast<std::byte*>(y);
  const auto* const from = static_cast<const std::byte*>(x);
  const std::intptr_t distance = reinterpret_cast<std::intptr_t>(x) - reinterpret_cast<std::intptr_t>(y);
  const bool is_apart = distance >= bytes || distance <= -bytes;
  // Beyond the caches, the C library's streaming stores are the faster.
  if (bytes < Set::bytes || bytes > 16 << 20 || !is_apart) [[unlikely]] {
    __builtin_memmove(to, from, static_cast<std::size_t>(bytes));
  } else if (bytes <= 4 * Set::bytes) {
    copy_short<Set>(to, from, bytes);
  } else {
    copy_vectors<Set>(to, from, bytes);
  }
}

}  // namespace gemmsmith::detail::cpu
