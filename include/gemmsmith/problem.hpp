// The description of a product, D = alpha * A * B + beta * C, without its data.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "gemmsmith/export.h"

namespace gemmsmith {

/// Element types. c64 and c128 are pairs of f32 and of f64, real part first.
enum class DType : std::uint8_t { f32, f64, f16, bf16, c64, c128 };

/// How far f32 inputs may be narrowed. Each mode permits; none forces.
enum class Math : std::uint8_t {
  strict,
  split,  ///< Several bf16 products, together as accurate as f32.
  tf32,
  bf16,  ///< bf16 or tf32.
  f16,   ///< f16 or tf32.
};

enum class Accumulation : std::uint8_t {
  strict,   ///< Sums are kept in f32, or in f64 if any operand has f64 precision.
  relaxed,  ///< Sums may be kept in f16 when the inputs are f16, or pass through D's type.
};

enum class Reproducibility : std::uint8_t {
  deterministic,  ///< One plan gives the same bits on every run.
  invariant,      ///< On one device, a row's bits depend on neither m, the batch, the thread count nor tuning.
  none,           ///< Partial sums may be added in any order.
};

GEMMSMITH_API std::string_view name_of(DType type);
GEMMSMITH_API std::string_view name_of(Math math);
GEMMSMITH_API std::string_view name_of(Accumulation accumulation);
GEMMSMITH_API std::string_view name_of(Reproducibility reproducibility);

/// The inverse of name_of, for the four enumerations above. The error lists the valid names.
template <class Enumeration>
GEMMSMITH_API Enumeration parse(std::string_view name);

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
struct Layout {
  DType type = DType::f32;
  std::int64_t row_stride = 0;     ///< From one row to the next.
  std::int64_t column_stride = 0;  ///< From one column to the next.
  BatchStrides batch_strides{};
  /// A promise that the operand's address is a multiple of this many bytes: a power of two, of which anything above 16
  /// counts as 16. Zero stands for one element on a CPU and 16 bytes on a GPU.
  int alignment = 0;
  bool conjugate = false;  ///< Read the complex conjugate. For A, B and C.
  /// The operand's address is that of an array of pointers in the device's memory, one to each matrix. `batch_strides`
  /// then count entries of that array, and `alignment` is a promise about each matrix. The library cannot see whether
  /// such matrices overlap D.
  bool pointer_array = false;

  static constexpr Layout row_major(DType type, std::int64_t leading, BatchStrides batch_strides = {}) {
    return {.type = type, .row_stride = leading, .column_stride = 1, .batch_strides = batch_strides};
  }
  static constexpr Layout column_major(DType type, std::int64_t leading, BatchStrides batch_strides = {}) {
    return {.type = type, .row_stride = 1, .column_stride = leading, .batch_strides = batch_strides};
  }
  bool operator==(const Layout&) const = default;
};

/// The liberties that the library may take with rounding.
struct Numerics {
  Math math = Math::strict;
  Accumulation accumulation = Accumulation::strict;
  Reproducibility reproducibility = Reproducibility::deterministic;

  bool operator==(const Numerics&) const = default;
};

/// A is m x k, B is k x n, C and D are m x n.
struct Problem {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Batch batch{};
  Layout a{};
  Layout b{};
  std::optional<Layout> c{};  ///< If absent, C is laid out like D, and is D itself unless a run says otherwise.
  Layout d{};
  Numerics numerics{};
  /// A promise that no work queued before a run, and still unfinished, writes to B. True of a model's weights in
  /// inference. It lets a GPU start reading B while the previous kernel ends.
  bool b_is_constant = false;

  bool operator==(const Problem&) const = default;
};

}  // namespace gemmsmith
