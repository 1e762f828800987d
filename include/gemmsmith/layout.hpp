// Element types, and how the elements of an operand lie in memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gemmsmith/export.h"

namespace gemmsmith {

enum class DType : std::uint8_t {
  f32,
  f64,
  f16,
  bf16,
  c64,   ///< Two f32, real part first.
  c128,  ///< Two f64.
  e4m3,  ///< FP8 without infinities, also known as e4m3fn.
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  e2m1,  ///< FP4.
  e3m0,
  e8m0,  ///< A power of two. For tables only.
  s4,
  u4,
  s8,
  u8,
  s16,
  s32,
  s64,
  boolean,  ///< One byte, 0 or 1. Not for A, B, C or D.
};

GEMMSMITH_API int bits_of(DType type);

inline constexpr std::size_t max_batch_rank = 4;
using BatchStrides = std::array<std::int64_t, max_batch_rank>;

/// The extents of up to four batch dimensions. Those left out are 1.
struct Batch {
  std::array<std::int64_t, max_batch_rank> extents;

  constexpr Batch(std::int64_t first = 1, std::int64_t second = 1, std::int64_t third = 1, std::int64_t fourth = 1)
      : extents{first, second, third, fourth} {}
  constexpr std::int64_t operator[](std::size_t dimension) const { return extents[dimension]; }
  [[nodiscard]] constexpr std::int64_t count() const { return extents[0] * extents[1] * extents[2] * extents[3]; }
  bool operator==(const Batch&) const = default;
};

/// How one operand lies in memory. Strides count elements and may be negative. In A, B and C they may be zero, which
/// broadcasts.
///
/// Two 4-bit elements share a byte, the even one in its low half, and the first element starts a byte. In a 4-bit
/// operand that is written, one of the two strides must be 1 and all other strides even.
struct Layout {
  DType type = DType::f32;
  std::int64_t row_stride = 0;     ///< From one row to the next.
  std::int64_t column_stride = 0;  ///< From one column to the next.
  BatchStrides batch_strides{};
  /// A promise that the operand's address is a multiple of this many bytes: a power of two, of which anything above 16
  /// counts as 16. Zero stands for one element on a CPU and 16 bytes with CUDA.
  int alignment = 0;
  bool conjugate = false;  ///< Read the complex conjugate. For A, B and C.
  /// The operand's address is that of an array of pointers in the device's memory, one to each matrix. `batch_strides`
  /// then count entries of that array, and `alignment` is a promise about each matrix. The library cannot see whether
  /// such matrices overlap D.
  bool pointer_array = false;
  /// Zero, except in the layout of packed weights, which best_layouts() chooses. It is opaque, but means the same on
  /// every device and in every release, so it may be stored with the weights.
  std::uint64_t packing = 0;

  static constexpr Layout row_major(DType type, std::int64_t leading, BatchStrides batch_strides = {}) {
    return {.type = type, .row_stride = leading, .column_stride = 1, .batch_strides = batch_strides};
  }
  static constexpr Layout column_major(DType type, std::int64_t leading, BatchStrides batch_strides = {}) {
    return {.type = type, .row_stride = 1, .column_stride = leading, .batch_strides = batch_strides};
  }
  /// The same memory with rows and columns exchanged, packed or not.
  [[nodiscard]] constexpr Layout transposed() const {
    Layout layout = *this;
    layout.row_stride = column_stride;
    layout.column_stride = row_stride;
    for (unsigned shift = 0; shift < 64 && packing >> shift != 0; shift += 4) layout.packing ^= 8ULL << shift;
    return layout;
  }
  bool operator==(const Layout&) const = default;
};

}  // namespace gemmsmith
