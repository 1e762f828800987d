// What the CPU's drivers need from an instruction set.
//
// Files built with instruction-set flags include this header, so it holds no inline function: the linker could pick
// their copy of one for every caller.
#pragma once

#include <cstddef>
#include <cstdint>

#include "numerics/host_formats.hpp"

namespace gemmsmith::detail::cpu {

inline constexpr int type_count = type_boolean + 1;
inline constexpr int op_count = 35;

struct WeightLines;

/// A row of register tiles: D = alpha * A * B + beta * C for a few rows of A and `panels` panels of B.
///
/// A and B are made of units. A unit is as wide as a sum, and holds one step of k, or two or four consecutive steps of
/// a narrower type. A's rows are contiguous. A panel of B is
///
///     panel[unit of the depth][column]
///
/// All strides count bytes.
struct Strip {
  int rows;
  int vectors;         ///< How many of a panel's to compute.
  std::int64_t depth;  ///< In units.
  std::int64_t panels;
  const std::byte* a;
  std::int64_t a_stride;
  const std::byte* b;
  std::int64_t panel_stride;
  const std::byte* c;  ///< Null if beta is zero.
  std::int64_t c_stride;
  std::byte* d;
  std::int64_t d_stride;
  const void* alpha;
  const void* beta;
  /// Memory that the next strip will need, which this one fetches while it works: `rows` lines of `ahead_bytes`.
  const std::byte* ahead;
  std::int64_t ahead_stride;
  std::int64_t ahead_bytes;
  const WeightLines* weights;  ///< Only for multiply_weights, where they stand for `a`.
};
using StripKernel = void (*)(const Strip&);

/// The steps that multiply_weights widens at a time, and the most that it takes.
inline constexpr int widening_run = 32;
inline constexpr int max_widening_depth = 4096;

/// Moves `lines` contiguous lines of `length` units. Strides count bytes.
struct Move {
  std::byte* to;
  std::int64_t to_stride;
  const std::byte* from;
  std::int64_t from_stride;
  std::int64_t lines;
  std::int64_t length;
};

/// Instructions that only some CPUs with a given instruction set have.
enum class Extension : std::uint8_t { none, integer_dots, bf16_dots };

struct Microkernel {
  static constexpr int max_tile_bytes = 4096;

  TypeCode a_format;
  TypeCode b_format;
  TypeCode sum_type;
  int steps_per_unit;
  int depth_multiple;  ///< In units. If above 1, the kernel also reads a whole tile's rows of A, so A is always packed.
  int rows;            ///< Of a whole register tile.
  int lanes;           ///< Sums in a vector.
  int vectors;         ///< Across a whole register tile, and a panel of B.
  Extension extension;
  double multiply_adds_per_cycle;
  /// Every tile shape sums in the same order.
  StripKernel multiply;
  /// By the type of the weights, where a set has one. It gives the bits that `multiply` gives after widening them, but
  /// takes only one panel and all `rows`. The first step, the depth and the group are multiples of `widening_run`.
  StripKernel multiply_weights[type_count]{};
  /// Unit j of line i becomes unit i of line j.
  void (*transpose)(const Move&);
  /// Cuts lines into rows of panels. `to_stride` leads from panel to panel.
  void (*cut_into_panels)(const Move&);
};

/// A product that is computed where it lies. B, C and D have contiguous rows, and strides count elements.
struct DirectShape {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t a_row_stride;
  std::int64_t a_step;
  std::int64_t b_step;
  std::int64_t c_stride;
  std::int64_t d_stride;
};
/// `shape` is a DirectShape, and `c` is null if beta is zero. It sums as a Microkernel of the same set does.
using DirectKernel = void (*)(const void* shape, const void* a, const void* b, const void* c, void* d, double alpha,
                              double beta);
/// The kernel for shapes of this m and n.
using DirectChooser = DirectKernel (*)(std::int64_t m, std::int64_t n);

/// The scales or the zero points of some lines that run along k. Strides count entries.
struct Entries {
  const void* data;  ///< If null, every entry is `constant`.
  TypeCode type;     ///< f32, f16, bf16, s32, or an integer of 4 or 8 bits.
  std::int64_t first;
  std::int64_t line_stride;
  std::int64_t group_stride;
  float constant;
};

/// Entries that the next call will need, which a kernel may fetch while it works. They need not exist.
struct NextEntries {
  std::uintptr_t start;
  std::int64_t line_bytes;
  std::int64_t group_bytes;
};

/// Steps [first_step, first_step + depth) of lines that are contiguous along k and start on whole bytes.
struct WeightLines {
  const std::byte* data;  ///< Step 0 of the first line.
  std::int64_t stride;    ///< In bytes.
  std::int64_t lines;
  std::int64_t first_step;  ///< A multiple of 16.
  std::int64_t depth;
  // Only integers that are widened to floats use the rest.
  std::int64_t group;  ///< A multiple of 16.
  Entries scales;
  Entries zero_points;
  NextEntries next_scales{};
  NextEntries next_zero_points{};
};

/// Rows of A from a WeightLines' first_step, in `passes` sets of as many as the kernel takes at once. There is room for
/// a second row, and a kernel may write them all.
struct DotRows {
  std::byte* data;
  std::int64_t stride;  ///< In bytes.
  int passes;
  bool are_new;  ///< If not, they are as the last call left them.
};

/// Adds to sums[row * weights.lines + line] the dot product of a line with a row. Both tables must be arrays of f32
/// that are contiguous across lines.
using DotKernel = void (*)(const WeightLines& weights, const DotRows& rows, void* sums);
inline constexpr int max_dot_rows = 4;

struct DotKernels {
  TypeCode a_format;
  TypeCode weights;
  TypeCode sum_type;
  DotKernel by_rows[max_dot_rows];
};

/// Loops over contiguous elements. Those that are encoded to 4 bits take a byte each.
using Decode = void (*)(void* to, const void* codes, std::int64_t count);
using Encode = void (*)(void* codes, const void* from, std::int64_t count, bool wraps);
template <class Real>
using ApplyOp = void (*)(Real* x, const Real* y, const Real* condition, std::int64_t count, Real alpha, Real beta);
using Axpy = void (*)(void* y, const void* x, std::int64_t count, double real, double imaginary);

/// Each table is indexed by a TypeCode or an OpCode.
struct LineKernels {
  Decode to_f32[type_count];
  Decode to_s16[type_count];
  Encode from_f32[type_count];
  ApplyOp<float> apply[op_count];
  void (*dequantize[type_count])(const WeightLines&, std::byte* to, std::int64_t to_stride);
  Axpy axpy[type_c128 + 1];
};

/// The loops that gain too little from wider vectors to be built more than once.
struct WideLineKernels {
  Decode to_f64[type_count];
  Decode to_s64[type_count];
  Encode from_f64[type_count];
  Encode from_s64[type_count];
  ApplyOp<double> apply[op_count];
};

struct KernelSet {
  /// The faster come first. Unused entries have no functions.
  Microkernel microkernels[8];
  DirectChooser direct_f32;
  DirectChooser direct_f64;
  DotKernels dots[10];
  const LineKernels* lines;
};

extern const WideLineKernels wide_lines;
extern const KernelSet portable_kernels;
extern const KernelSet avx2_kernels;
extern const KernelSet avx512_kernels;
extern const KernelSet amx_kernels;
extern const KernelSet neon_kernels;

}  // namespace gemmsmith::detail::cpu
