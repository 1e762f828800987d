// A problem after validation: the only form of it that planners and kernels see.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "gemmsmith/problem.hpp"
#include "problem/footprint.hpp"
#include "problem/formula.hpp"
#include "problem/layouts.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail {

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
  /// Unless none, the formula has the group ends, and the batch has one dimension.
  Grouping grouping = Grouping::none;
  // Unless 0, the formula has an index that gathers the product's lines from among so many.
  std::int64_t a_stored_rows = 0;
  std::int64_t b_stored_columns = 0;

  [[nodiscard]] std::int64_t rows_of_a() const { return a_stored_rows == 0 ? m : a_stored_rows; }
  [[nodiscard]] std::int64_t columns_of_b() const { return b_stored_columns == 0 ? n : b_stored_columns; }
  /// The matrices that D has: one if the groups share it.
  [[nodiscard]] Batch batch_of_d() const {
    return grouping == Grouping::m || grouping == Grouping::n ? Batch{} : batch;
  }
  [[nodiscard]] bool is_empty() const { return m == 0 || n == 0 || batch.count() == 0; }
  [[nodiscard]] double multiply_adds() const {
    return static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k) *
           static_cast<double>(grouping == Grouping::none ? batch.count() : 1);
  }
  bool operator==(const Geometry&) const = default;
};

/// Everything in a task besides its geometry. features_of() accounts for each field.
struct Operation {
  Numerics numerics{};
  bool has_own_c = false;  ///< The problem described C, so D does not stand in for it.
  bool a_is_constant = false;
  bool b_is_constant = false;
  Formula formula{};
  Triangle triangle = Triangle::none;  ///< With one, m and n are equal, and over 1.
  bool is_mirrored = false;
  /// A and B are f32 matrices that were cut into three bf16 pieces, which take turns along k.
  bool is_in_pieces = false;
  /// A run may come with a flag on the device, which decides whether it does anything.
  bool has_skip_flag = false;

  bool operator==(const Operation&) const = default;
};

struct Task : Geometry, Operation {
  /// Whether the formula is alpha * A * B + beta * C and no more, on unpacked floats of 16 bits or wider.
  [[nodiscard]] bool is_plain() const {
    return formula.is_empty() && a.packing == 0 && b.packing == 0 && is_wide_float(a.type) && is_wide_float(b.type) &&
           is_wide_float(c.type) && is_wide_float(d.type);
  }
  bool operator==(const Task&) const = default;
};

Features features_of(const Task& task);

/// An element of D is computed unless this times (row - column) is negative.
constexpr int triangle_sign(Triangle triangle) {
  return triangle == Triangle::lower ? 1 : triangle == Triangle::upper ? -1 : 0;
}

/// Validates a problem and brings it to normal form. `default_alignment` replaces a promise of 0.
Task normalise(const Problem& problem, int default_alignment);

/// Throws unless every offset into the operands fits in 64 bits and no two elements of D share an address.
void check_addressing(const Geometry& geometry);

/// The type that sums are kept in under strict accumulation: f32, f64, c64 or c128, or for integers s32 or s64. It is
/// s32 only where no sum can overflow. Integers whose scales vary along k count as floats.
DType compute_type(const Task& task);

/// The type that the epilogue runs in: f32, f64, c64 or c128, or s64 if the whole formula is integer. Integers on
/// their way into a D of 32 or 64 bits never pass through f32.
DType epilogue_type(const Task& task);

/// What must cross the memory's bus if A and B are read once and D is written once.
double compulsory_bytes(const Geometry& geometry);

/// The rows and columns of the matrix that an auxiliary operand lies over.
std::pair<std::int64_t, std::int64_t> covered_extents(Role role, const Geometry& geometry);

/// An auxiliary operand's place in memory, for the extents of one run.
Footprint footprint_of(const Auxiliary& auxiliary, const Geometry& geometry);

/// The same product with its operands swapped: D' = B' * A'.
constexpr Geometry transposed(const Geometry& geometry) {
  return {.m = geometry.n,
          .n = geometry.m,
          .k = geometry.k,
          .batch = geometry.batch,
          .a = transposed(geometry.b),
          .b = transposed(geometry.a),
          .c = transposed(geometry.c),
          .d = transposed(geometry.d),
          .grouping = geometry.grouping == Grouping::m   ? Grouping::n
                      : geometry.grouping == Grouping::n ? Grouping::m
                                                         : geometry.grouping,
          .a_stored_rows = geometry.b_stored_columns,
          .b_stored_columns = geometry.a_stored_rows};
}

/// The same, with every other operand transposed too. Auxiliary operands keep their order, so their data need not be
/// touched.
Task transposed(const Task& task);

std::uint64_t hash_of(const Task& task);

/// One line without spaces that holds every field on which the choice of a kernel depends.
std::string describe(const Task& task);

}  // namespace gemmsmith::detail
