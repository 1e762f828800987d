// A problem after validation: the only form of it that planners and kernels see.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "gemmsmith/problem.hpp"
#include "problem/footprint.hpp"
#include "problem/formula.hpp"
#include "problem/layouts.hpp"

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
  Formula formula{};

  /// Whether this is alpha * A * B + beta * C and no more, on unpacked floats of 16 bits or wider.
  [[nodiscard]] bool is_plain() const {
    return formula.is_empty() && a.packing == 0 && b.packing == 0 &&
           std::max({a.type, b.type, c.type, d.type}) <= DType::c128;
  }
  bool operator==(const Task&) const = default;
};

/// Validates a problem and brings it to normal form. `default_alignment` replaces a promise of 0.
Task normalise(const Problem& problem, int default_alignment);

/// Throws unless every offset into the operands fits in 64 bits and no two elements of D share an address.
void check_addressing(const Geometry& geometry);

/// The type that sums are kept in under strict accumulation: f32, f64, c64 or c128, or for integers s32 or s64. It is
/// s32 only where no sum can overflow. Integers whose scales vary along k count as floats.
DType compute_type(const Task& task);

/// The type that the epilogue runs in: f32, f64, c64 or c128, or s64 if the whole formula is integer.
DType epilogue_type(const Task& task);

/// What must cross the memory's bus if A and B are read once and D is written once.
double compulsory_bytes(const Geometry& geometry);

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
          .d = transposed(geometry.d)};
}

/// The same, with every other operand transposed too. Auxiliary operands keep their order, so their data need not be
/// touched.
Task transposed(const Task& task);

std::uint64_t hash_of(const Task& task);

/// One line without spaces that holds every field.
std::string describe(const Task& task);

}  // namespace gemmsmith::detail
