// The copy of a strided vector, which needs no particular instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gemmsmith::detail::cpu {

/// As a Copy. The elements go in order.
template <int Size>
[[gnu::always_inline]] static inline void copy_strided(void* y, std::int64_t y_increment, const void* x,
                                                       std::int64_t x_increment, std::int64_t count) {
  const auto* from = static_cast<const std::byte*>(x);
  auto* to = static_cast<std::byte*>(y);
  std::int64_t x_step = x_increment * Size;
  std::int64_t y_step = y_increment * Size;
  const auto copy_two = [&] {
    // They share a move of the pointers, where g++ would move them for each.
    __builtin_memmove(to, from, Size);
    __builtin_memmove(to + y_step, from + x_step, Size);
    asm("" : "+r"(from), "+r"(to), "+r"(x_step), "+r"(y_step));
    from += 2 * x_step;
    to += 2 * y_step;
  };
  for (std::int64_t fours = count >> 2; fours != 0; --fours) {
    copy_two();
    copy_two();
  }
  if ((count & 2) != 0) copy_two();
  if ((count & 1) != 0) __builtin_memmove(to, from, Size);
}

}  // namespace gemmsmith::detail::cpu
