// A problem after validation: the only form of it that planners and kernels see.
#pragma once

#include <cstdint>
#include <string>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::detail {

/// No kernel gains from a stricter alignment, so none is recorded.
inline constexpr int max_alignment = 16;

/// Extents and layouts, which are run-time values of every kernel.
///
/// In normal form, so that equal products compare equal and a family need not treat extent 1 apart:
/// - a single row or column has stride 1 along one dimension, and a leading dimension of 0 if it is contiguous;
/// - a batch dimension of extent 1 has stride 0;
/// - `alignment` holds for the first element of every matrix of the batch, and is never 0.
struct Geometry {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Batch batch{};
  Layout a{};
  Layout b{};
  Layout c{};
  Layout d{};

  [[nodiscard]] bool is_empty() const { return m == 0 || n == 0 || batch.count() == 0; }
  [[nodiscard]] double multiply_adds() const {
    return static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k) *
           static_cast<double>(batch.count());
  }
  bool operator==(const Geometry&) const = default;
};

struct Task : Geometry {
  Numerics numerics{};
  bool has_own_c = false;  ///< The problem described C, so D does not stand in for it.
  bool a_is_constant = false;
  bool b_is_constant = false;

  bool operator==(const Task&) const = default;
};

/// Validates a problem and brings it to normal form. `default_alignment` replaces a promise of 0.
Task normalise(const Problem& problem, int default_alignment);

/// Throws unless every offset into the operands fits in 64 bits and no two elements of D share an address.
void check_addressing(const Geometry& geometry);

/// The alignment, at most max_alignment, that a stride of `elements` preserves.
int stride_alignment(std::int64_t elements, DType type);

/// The type that sums are kept in under strict accumulation: f32, f64, c64 or c128.
DType compute_type(const Geometry& geometry);

constexpr Layout transposed(Layout layout) {
  const std::int64_t row_stride = layout.row_stride;
  layout.row_stride = layout.column_stride;
  layout.column_stride = row_stride;
  return layout;
}

/// The same product with its operands swapped: D' = B' * A'.
constexpr Geometry transposed(const Geometry& geometry) {
  return {.m = geometry.n,
          .n = geometry.m,
          .k = geometry.k,
          .batch = geometry.batch,
          .a = transposed(geometry.b),
          .b = transposed(geometry.a),
          .c = transposed(geometry.c),
          .d = transposed(geometry.d)};
}

/// The distance in elements, or in entries of an array of pointers, to matrix number `index`. The last batch
/// dimension counts fastest.
std::int64_t batch_offset(const Batch& batch, const BatchStrides& strides, std::int64_t index);

std::uint64_t hash_of(const Task& task);

/// One line without spaces that holds every field.
std::string describe(const Task& task);

}  // namespace gemmsmith::detail
