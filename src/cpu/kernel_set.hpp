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
inline constexpr int op_count = 39;

template <int Type>
inline constexpr bool is_narrow_integer_code = Type == type_s4 || Type == type_u4 || Type == type_s8 || Type == type_u8;
template <int Type>
inline constexpr bool is_integer_code =
    is_narrow_integer_code<Type> || Type == type_s16 || Type == type_s32 || Type == type_s64 || Type == type_boolean;
/// The types of weights whose scales, and zero points if they are integers, are applied in registers.
template <int Type>
inline constexpr bool is_decoded_code = is_narrow_integer_code<Type> || Type == type_e2m1 || Type == type_e4m3;
template <int Type>
inline constexpr bool is_native_float_code = Type == type_f32 || Type == type_f64;

struct DirectKernelSet;
struct WeightChannels;

/// A row of register tiles: D = alpha * A * B + beta * C for a few rows of A and `panels` panels of B.
///
/// A and B are made of units. A unit is as wide as an accumulator, and holds one step of k, or two or four consecutive
/// steps of a narrower type. A's rows are contiguous. A panel of B is
///
///     panel[unit of the depth][column]
///
/// All strides count bytes.
struct TileRow {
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
  bool conjugates_a;
  bool conjugates_b;
  /// Memory that the next micro-panel will need, which this one fetches while it works: `rows` rows of `ahead_bytes`.
  const std::byte* ahead;
  std::int64_t ahead_stride;
  std::int64_t ahead_bytes;
  const WeightChannels* weights;  ///< Only for multiply_weights, where they stand for `a`.
};
using TileRowKernel = void (*)(const TileRow&);

/// The depths, in units, that multiply_shallow takes.
inline constexpr int min_shallow_depth = 4;
inline constexpr int max_shallow_depth = 64;

/// The steps that multiply_weights widens at a time, and the most that it takes.
inline constexpr int widening_run = 32;
inline constexpr int max_widening_depth = 4096;

/// Moves `rows` contiguous rows of `length` units. Strides count bytes.
struct Move {
  std::byte* to;
  std::int64_t to_stride;
  const std::byte* from;
  std::int64_t from_stride;
  std::int64_t rows;
  std::int64_t length;
};

/// Instructions that only some CPUs with a given instruction set have.
enum class Extension : std::uint8_t { none, integer_dots, bf16_dots };

struct Microkernel {
  static constexpr int max_tile_bytes = 4096;

  TypeCode a_format;
  TypeCode b_format;
  TypeCode accumulator_type;
  int steps_per_unit;
  int depth_multiple;  ///< In units. If above 1, the kernel also reads a whole tile's rows of A, so A is always packed.
  int rows;            ///< Of a whole register tile.
  int lanes;           ///< Accumulators in a vector.
  int vectors;         ///< Across a whole register tile, and a panel of B.
  Extension extension;
  bool reads_low_words;  ///< It multiplies only the low 32 bits of each s64 unit.
  double multiply_adds_per_cycle;
  /// Every tile shape sums in the same order.
  TileRowKernel multiply;
  /// The same for whole tiles of a shallow depth, where a set has one.
  TileRowKernel multiply_shallow = nullptr;
  /// By the type of the weights, where a set has one. It gives the bits that `multiply` gives after widening them, but
  /// takes only one panel and all `rows`. The first step, the depth and the group are multiples of `widening_run`.
  TileRowKernel multiply_weights[type_count]{};
  /// Unit j of row i becomes unit i of row j.
  void (*transpose)(const Move&);
  /// Cuts rows into the rows of panels. `to_stride` leads from panel to panel.
  void (*cut_into_panels)(const Move&);
};

/// The scales or the zero points of some channels that run along k. Strides count entries.
struct Entries {
  const void* data;  ///< If null, every entry is `constant`.
  TypeCode type;     ///< f32, f16, bf16, e4m3, e8m0, s32, or an integer of 4 or 8 bits.
  std::int64_t first;
  std::int64_t channel_stride;
  std::int64_t group_stride;
  float constant;
  /// Channel c takes the entry that is (first_channel + c) >> channel_shift channel strides from the first.
  int channel_shift = 0;
  std::int64_t first_channel = 0;
};

/// Entries that the next call will need, which a kernel may fetch while it works. They need not exist.
struct NextEntries {
  std::uintptr_t start;
  std::int64_t channel_bytes;
  std::int64_t group_bytes;
};

/// Steps [first_step, first_step + depth) of some output channels of the weights, which are contiguous along k and
/// start on whole bytes.
struct WeightChannels {
  const std::byte* data;  ///< Step 0 of the first channel.
  std::int64_t stride;    ///< In bytes.
  std::int64_t channels;
  std::int64_t first_step;  ///< A multiple of 16.
  std::int64_t depth;
  // Only weights that are scaled as they are widened use the rest.
  std::int64_t group;  ///< A multiple of 16.
  Entries scales;
  Entries zero_points;
  NextEntries next_scales{};
  NextEntries next_zero_points{};
};

/// Rows of A from a WeightChannels' first_step, in `passes` sets of as many as the kernel takes at once. There is room
/// for a second row, and a kernel may write them all.
struct DotRows {
  std::byte* data;
  std::int64_t stride;  ///< In bytes.
  int passes;
  bool are_new;  ///< If not, they are as the last call left them.
};

/// Adds to accumulators[row * weights.channels + channel] the dot product of a channel with a row. Both tables must be
/// arrays of f32 that are contiguous across channels.
using DotKernel = void (*)(const WeightChannels& weights, const DotRows& rows, void* accumulators);
inline constexpr int max_dot_rows = 4;

struct DotKernels {
  TypeCode a_format;
  TypeCode weights;
  TypeCode accumulator_type;
  bool is_scaled;  ///< It applies the tables of its WeightChannels.
  DotKernel by_rows[max_dot_rows];
};

/// Under Math::int8, A is quantised in blocks of this many steps, each with a scale of its own.
inline constexpr int quantized_block = 32;
/// The most blocks that any kernel takes at a time.
inline constexpr int max_quantized_run = 24;

/// Some columns of the weights, as they are stored.
struct StoredColumns {
  const std::byte* data;
  std::int64_t stride;  ///< In bytes.
  std::int64_t columns;
  std::int64_t bytes;  ///< Of each.
};

/// totals += A * B for quantised rows of A and one panel of B, which is laid out as TileRow's are.
struct QuantizedTiles {
  std::int64_t rows;
  std::int64_t blocks;
  std::int64_t summed_blocks;  ///< Each so many have the same scales of B, and may share one sum.
  const std::byte* a;
  std::int64_t a_stride;  ///< In bytes.
  const std::byte* b;
  const float* scales;  ///< Of the panel's columns, with a row for each block.
  /// Likewise. For nibbles they are the zero points, each in both halves of its word. For bytes they are what
  /// sum_excesses wrote.
  const std::uint32_t* corrections;
  float* totals;
  std::int64_t stride;   ///< Of those three, in elements.
  StoredColumns next{};  ///< What the next panel is made of.
};

struct QuantizedKernels {
  int columns;      ///< Of a panel.
  int block_bytes;  ///< Of a quantised row.
  int run_blocks;   ///< The most that one call takes, a multiple of 4. Rows are multiplied in the runs that they were
                    ///< quantised in.
  double multiply_adds_per_cycle;
  /// `row` holds f32, at any address.
  void (*quantize)(std::byte* to, const std::byte* row, std::int64_t blocks);
  /// For 4-bit weights, whose panel comes as words of eight codes: XORs each with `flip`, and makes two units of it.
  void (*split_nibbles)(std::byte* panel, const std::byte* words, std::int64_t blocks, std::uint32_t flip);
  /// For 8-bit weights: writes a row of sums over the panel's first 0, 1, ... `blocks` blocks.
  void (*sum_excesses)(std::uint32_t* to, std::int64_t stride, const std::byte* panel, std::int64_t blocks);
  void (*multiply)(const QuantizedTiles&);
};

/// Loops over contiguous elements. Those that are encoded to 4 bits take a byte each.
using Decode = void (*)(void* to, const void* codes, std::int64_t count);
using Encode = void (*)(void* codes, const void* from, std::int64_t count, bool wraps);
template <class Real>
using ApplyOp = void (*)(Real* x, const Real* y, const Real* condition, std::int64_t count, Real alpha, Real beta);
/// The increments count elements, and may be anything.
using Axpy = void (*)(void* y, std::int64_t y_increment, const void* x, std::int64_t x_increment, std::int64_t count,
                      double real, double imaginary);

using Copy = void (*)(void* y, std::int64_t y_increment, const void* x, std::int64_t x_increment, std::int64_t count);

/// Each table is indexed by a TypeCode or an OpCode.
struct ElementwiseKernels {
  Decode to_f32[type_count];
  Decode to_s16[type_count];
  Encode from_f32[type_count];
  ApplyOp<float> apply[op_count];
  void (*dequantize[type_count])(const WeightChannels&, std::byte* to, std::int64_t to_stride);
  Axpy axpy[type_count];
  Copy copy[5];  ///< For elements of 1, 2, 4, 8 and 16 bytes.
};

/// The loops that gain too little from wider vectors to be built more than once.
struct WideElementwiseKernels {
  Decode to_f64[type_count];
  Decode to_s64[type_count];
  Encode from_f64[type_count];
  Encode from_s64[type_count];
  ApplyOp<double> apply[op_count];
};

struct KernelSet {
  /// The faster come first. Unused entries have no functions.
  Microkernel microkernels[9];
  const DirectKernelSet* direct;  ///< Null for a set that only adds to another.
  DotKernels dots[13];
  /// For weights of 4 and of 8 bits. A set may lack either, which then has no functions.
  QuantizedKernels by_nibbles{};
  QuantizedKernels by_bytes{};
  const ElementwiseKernels* elementwise;
};

extern const WideElementwiseKernels wide_elementwise;
extern const KernelSet portable_kernels;
extern const KernelSet avx2_kernels;
extern const KernelSet avx512_kernels;
extern const KernelSet amx_kernels;
extern const KernelSet neon_kernels;

}  // namespace gemmsmith::detail::cpu
