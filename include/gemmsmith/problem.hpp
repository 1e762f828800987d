// The description of a product, without its data:
//
//   x = alpha * sum over k of (A - zA) sA * (B - zB) sB + beta * C + bias
//   D = convert(post_ops(x) * sD + zD)
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gemmsmith/epilogue.hpp"
#include "gemmsmith/export.h"
#include "gemmsmith/layout.hpp"
#include "gemmsmith/table.hpp"

namespace gemmsmith {

/// How far inputs may be narrowed: those of f32, unless a mode says otherwise. Each mode permits; none forces.
enum class Math : std::uint8_t {
  strict,  ///< Within f32's error bound for every input, on whichever unit is fastest.
  split,   ///< Several bf16 products, together as accurate as f32, though bits below 2^-133 may be lost.
  tf32,
  bf16,  ///< bf16 or tf32.
  f16,   ///< f16 or tf32.
  ieee,  ///< Plain f32 multiply-adds only.
  // These two concern an A of f16, bf16 or f32 without tables, which may be quantised on its way into the product.
  fp8,   ///< If B is FP8: to e4m3, with a scale for each row and each 128 of k.
  int8,  ///< If B has integers of 4 or 8 bits: to s8, with a scale for each row and each 32 of k.
};

enum class Accumulation : std::uint8_t {
  /// Sums are kept in f32, or in f64 if any operand has f64 precision. Those of integers are exact, and those of FP8
  /// reach f32 at least every 128 steps of k.
  strict,
  relaxed,  ///< Sums of f16 may be kept in f16, those of FP8 need never reach f32, and any may pass through D's type.
};

enum class Reproducibility : std::uint8_t {
  deterministic,  ///< One plan gives the same bits on every run.
  invariant,      ///< On one device, a row's bits depend on neither m, the batch, the thread count nor tuning.
  none,           ///< Partial sums may be added in any order.
};

/// A part of a square matrix, with its diagonal.
enum class Triangle : std::uint8_t { none, upper, lower };

/// The extent that a grouped product cuts into consecutive slices, one for each matrix of its batch.
enum class Grouping : std::uint8_t { none, m, n, k };

GEMMSMITH_API std::string_view name_of(DType type);
GEMMSMITH_API std::string_view name_of(Math math);
GEMMSMITH_API std::string_view name_of(Accumulation accumulation);
GEMMSMITH_API std::string_view name_of(Reproducibility reproducibility);
GEMMSMITH_API std::string_view name_of(Op op);
GEMMSMITH_API std::string_view name_of(Triangle triangle);
GEMMSMITH_API std::string_view name_of(Grouping grouping);

/// The inverse of name_of, for these seven enumerations. The error lists the valid names.
template <class Enumeration>
GEMMSMITH_API Enumeration parse(std::string_view name);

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
  /// A promise that no work queued before a run, and still unfinished, writes to B, its scales or its zero points. True
  /// of a model's weights in inference. It lets a GPU start reading B while the previous kernel ends.
  bool b_is_constant = false;
  Quantization a_quantization{};
  Quantization b_quantization{};
  Quantization d_quantization{};
  /// For a product of integers in which B has zero points: the sums of A - zA over each group of k, in s32, a table
  /// over A. The groups must divide those of the zero points. They let a kernel multiply B as it is stored.
  std::optional<Table> a_group_sums{};
  Epilogue epilogue{};
  /// Unless none, only this part of a square D is computed. The rest of D is not written, nor that of C used.
  Triangle d_triangle = Triangle::none;
  /// The triangle is also written, transposed and not conjugated, over the rest of D.
  bool d_is_mirrored = false;
  /// Unless none, the batch has one dimension, which counts the groups, and matrix g takes only its own slice of this
  /// extent: see Operands::group_ends. The extent itself bounds their total. Those of A, B, C, D and the outputs that
  /// have the extent are shared, so their batch stride must be 0. Tables keep their place over the whole extent, and
  /// a batch stride gives each group its own.
  Grouping grouping = Grouping::none;
  /// If present, A has this many rows, and so have the tables over it. Row i of the product then takes the row of A
  /// that Operands::a_row_indices names.
  std::optional<std::int64_t> a_stored_rows{};

  bool operator==(const Problem&) const = default;
};

}  // namespace gemmsmith
