// How tiles of outer products reach A and D where they lie.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gemmsmith::detail::cpu {

/// Walks along rows of A. Four to six rows have a pointer each and share one offset. Otherwise three rows share each
/// pointer, since an address may add a stride once or twice.
template <class Algebra, int Rows>
class RowsOfA {
 public:
  [[gnu::always_inline]] RowsOfA(const std::byte* a, std::int64_t stride) : stride_(stride) {
#pragma GCC unroll 6
    for (const std::byte*& first : firsts_) {
      first = a;
      asm("" : "+r"(first));
      a += sharing * stride;
    }
  }

  /// Adds one step of k to the tile, and moves on by `step` bytes.
  template <class Tile>
  [[gnu::always_inline]] void add_step(Tile& tile, std::int64_t step, const std::byte* b, std::int64_t last) {
    accumulate(tile, 0, b, last);
    advance(step);
  }

  /// Adds `Steps` steps of rows that are contiguous along k, which share one move of the pointers.
  template <int Steps, class Tile>
  [[gnu::always_inline]] void add_contiguous_steps(Tile& tile, const std::byte*& b, std::int64_t b_step,
                                                   std::int64_t last) {
    constexpr std::int64_t size = sizeof(typename Algebra::Element);
#pragma GCC unroll 4
    for (int step = 0; step < Steps; ++step, b += b_step) {
      asm("" : "+r"(b));
      accumulate(tile, step * size, b, last);
    }
    advance(Steps * size);
  }

 private:
  template <class Tile>
  [[gnu::always_inline]] void accumulate(Tile& tile, std::int64_t ahead, const std::byte* b, std::int64_t last) {
    if constexpr (sharing > 1) asm("" : "+r"(stride_));  // Or g++ keeps each row's address from one step to the next.
    const std::byte* rows[Rows];
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) rows[row] = firsts_[row / sharing] + row % sharing * stride_;
    tile.accumulate(rows, offset_ + ahead, b, last);
  }

  [[gnu::always_inline]] void advance(std::int64_t bytes) {
    if constexpr (sharing == 1) {
      offset_ += bytes;
      asm("" : "+r"(offset_));
    } else {
#pragma GCC unroll 6
      for (const std::byte*& first : firsts_) first += bytes;
    }
  }

  static constexpr int sharing = Rows > 3 && Rows <= 6 ? 1 : 3;

  const std::byte* firsts_[(Rows + sharing - 1) / sharing];
  std::int64_t stride_;
  std::int64_t offset_ = 0;
};

template <class Algebra, int Rows, int Vectors>
[[gnu::always_inline]] inline void prefetch_tile(const std::byte* d, std::int64_t stride) {
#pragma GCC unroll 16
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 8
    for (std::size_t offset = 0; offset < Vectors * sizeof(typename Algebra::Lanes); offset += 64)
      __builtin_prefetch(d + row * stride + offset, 1);
  }
}

}  // namespace gemmsmith::detail::cpu
