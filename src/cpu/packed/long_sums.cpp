#include "cpu/packed/long_sums.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/runtime/scratch.hpp"
#include "cpu/scaling.hpp"

namespace gemmsmith::detail::cpu {
namespace {

/// Up to here, floats add no more k blocks than a k block has steps.
constexpr std::int64_t max_unchunked_depth = std::int64_t{Blocking::usual_units} * Blocking::usual_units;

/// A chunk then has about as many k blocks as there are chunks.
std::int64_t float_chunk_depth(std::int64_t depth) {
  return std::int64_t{1} << (std::bit_width(static_cast<std::uint64_t>(depth * Blocking::usual_units)) / 2);
}

template <class Total, class Partial>
void add_chunk(std::byte* totals, const std::byte* partials, std::int64_t count) {
  auto* const first = reinterpret_cast<Total*>(totals);
  std::transform(first, first + count, reinterpret_cast<const Partial*>(partials), first,
                 [](Total total, Partial partial) { return total + static_cast<Total>(partial); });
}

/// D = alpha * totals + beta * C.
template <class Value>
void write_totals(const ElementwiseKernels& elementwise, const BlockedOperands& operands,
                  const Block<std::byte>& totals) {
  const auto alpha = scalar_as<Value>(operands.alpha);
  const auto beta = scalar_as<Value>(operands.beta);
  totals.for_each_row([&](const Run& run, std::byte* row) {
    for_each_piece(run, [&](const Run& piece, std::int64_t done) {
      Value* const values = reinterpret_cast<Value*>(row) + done;
      std::transform(values, values + piece.count, values, [&](Value value) { return scaled(alpha, value); });
      if (operands.beta != 0.0) {
        Piece<Value> addends;
        read_run(elementwise, operands.c, piece, format_of<Value>, addends.data());
        std::transform(values, values + piece.count, addends.begin(), values,
                       [&](Value value, Value addend) { return value + scaled(beta, addend); });
      }
      write_run(elementwise, operands.d, piece, format_of<Value>, values);
    });
  });
}

template <class Value, class Partial = Value>
void multiply_chunks_as(const Blocking& blocking, const ElementwiseKernels& elementwise,
                        const BlockedOperands& operands, const Region& region, std::byte* scratch) {
  // Multiples of every microkernel's rows and columns.
  constexpr std::int64_t most_rows = 384;
  constexpr std::int64_t most_columns = chunk_scratch_bytes / most_rows / (sizeof(Value) + sizeof(Partial)) / 64 * 64;
  std::byte* const totals = scratch + packing_scratch_bytes;
  const auto type = static_cast<DType>(blocking.microkernel->accumulator_type);
  const std::int64_t chunk = operands.exact_depth != 0 ? operands.exact_depth : float_chunk_depth(region.depth);
  const std::int64_t rows = even_part(region.rows, most_rows, 96);
  const std::int64_t columns = even_part(region.columns, most_columns, 64);
  std::byte* const partials = totals + rows * columns * std::int64_t{sizeof(Value)};
  for (std::int64_t row = region.row; row < region.row + region.rows; row += rows) {
    for (std::int64_t column = region.column; column < region.column + region.columns; column += columns) {
      Region part{row,         std::min(rows, region.row + region.rows - row),
                  column,      std::min(columns, region.column + region.columns - column),
                  region.step, 0};
      if (written_columns(operands.triangle, row, row + part.rows - 1, {column, column + part.columns}).count() == 0)
        continue;
      BlockedOperands of_chunk{operands.a,
                               operands.b,
                               {},
                               {partials, Layout::row_major(type, part.columns)},
                               1.0,
                               0.0,
                               nullptr,
                               operands.a_terms,
                               operands.b_terms,
                               operands.triangle};
      of_chunk.conjugates_a = operands.conjugates_a;
      of_chunk.conjugates_b = operands.conjugates_b;
      of_chunk.d.first = -(row * part.columns + column);
      const std::int64_t count = part.rows * part.columns;
      std::memset(totals, 0, static_cast<std::size_t>(count) * sizeof(Value));
      std::memset(partials, 0, static_cast<std::size_t>(count) * sizeof(Partial));
      for (; part.step < region.step + region.depth; part.step += chunk) {
        part.depth = std::min(chunk, region.step + region.depth - part.step);
        multiply_unchunked(blocking, elementwise, of_chunk, part, scratch);
        add_chunk<Value, Partial>(totals, partials, count);
      }
      const Block<std::byte> all{
          {row, column, part.columns}, part.rows, totals, part.columns * std::int64_t{sizeof(Value)}};
      for_each_written_block(operands.triangle, all, sizeof(Value), [&](const Block<std::byte>& block) {
        if (operands.epilogue != nullptr) {
          operands.epilogue->apply(block);
        } else {
          write_totals<Value>(elementwise, operands, block);
        }
      });
    }
  }
}

}  // namespace

bool is_summed_in_chunks(const Microkernel& kernel, const BlockedOperands& operands, std::int64_t depth) {
  return operands.exact_depth != 0 ||
         (depth > max_unchunked_depth && !is_integer(static_cast<DType>(kernel.accumulator_type)));
}

void multiply_in_chunks(const Blocking& blocking, const ElementwiseKernels& elementwise,
                        const BlockedOperands& operands, const Region& region, std::byte* scratch) {
  const TypeCode type = blocking.microkernel->accumulator_type;
  (type == type_s32   ? multiply_chunks_as<std::int64_t, std::int32_t>
   : type == type_f32 ? multiply_chunks_as<float>
   : type == type_f64 ? multiply_chunks_as<double>
   : type == type_c64 ? multiply_chunks_as<std::complex<float>>
                      : multiply_chunks_as<std::complex<double>>)(blocking, elementwise, operands, region, scratch);
}

}  // namespace gemmsmith::detail::cpu
