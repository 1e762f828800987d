// One matrix in host memory, of a type and layout known only at run time, and its rows as plain arrays.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "backend/family.hpp"
#include "cpu/kernel_set.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cpu {

template <class Byte>
struct BasicMatrix {
  Byte* data = nullptr;
  DType type = DType::f32;
  bool conjugate = false;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::uint64_t packing = 0;
  std::int64_t first = 0;  ///< 1 if the first element is the high half of a byte.

  BasicMatrix() = default;
  BasicMatrix(Byte* start, const Layout& layout)
      : data(start),
        type(layout.type),
        conjugate(layout.conjugate),
        row_stride(layout.row_stride),
        column_stride(layout.column_stride),
        packing(layout.packing) {}

  /// In elements from `data`.
  [[nodiscard]] std::int64_t offset(std::int64_t row, std::int64_t column) const {
    if (packing == 0) return first + row * row_stride + column * column_stride;
    return first + packed_offset(packing, 0, row, row_stride) + packed_offset(packing, 1, column, column_stride);
  }
  /// The byte that holds an element.
  [[nodiscard]] Byte* at(std::int64_t row, std::int64_t column) const {
    return data + ((offset(row, column) * (facts(type).bits / 4)) >> 1);
  }
  [[nodiscard]] std::int64_t row_bytes() const { return row_stride * bytes_of(type); }
  /// Whether a kernel can take the rows as they are.
  [[nodiscard]] bool has_rows_of(DType format) const {
    return type == format && !conjugate && packing == 0 && column_stride == 1;
  }
  [[nodiscard]] BasicMatrix transposed() const {
    BasicMatrix result(data, detail::transposed(layout()));
    result.first = first;
    return result;
  }
  [[nodiscard]] Layout layout() const {
    return {.type = type,
            .row_stride = row_stride,
            .column_stride = column_stride,
            .conjugate = conjugate,
            .packing = packing};
  }
};
using Matrix = BasicMatrix<std::byte>;
using ConstMatrix = BasicMatrix<const std::byte>;

/// Matrix number `index` of a batched operand.
template <class Byte>
BasicMatrix<Byte> matrix_of(Byte* data, const Layout& layout, const BatchStrides& strides, const Batch& batch,
                            std::int64_t index) {
  const std::int64_t offset = index == 0 ? 0 : batch_offset(batch, strides, index);
  if (layout.pointer_array) return {reinterpret_cast<Byte* const*>(data)[offset], layout};
  const std::int64_t nibbles = offset * (facts(layout.type).bits / 4);
  BasicMatrix<Byte> matrix(data + (nibbles >> 1), layout);
  matrix.first = nibbles & 1;
  return matrix;
}
template <class Byte>
BasicMatrix<Byte> matrix_of(Byte* data, const Layout& layout, const Batch& batch, std::int64_t index) {
  return matrix_of(data, layout, layout.batch_strides, batch, index);
}

/// Consecutive elements of one row.
struct Run {
  std::int64_t row;
  std::int64_t column;
  std::int64_t count;
};

/// Work on rows goes in pieces of at most this many elements, which fit on the stack.
inline constexpr std::int64_t piece_length = 256;
template <class Value>
using Piece = std::array<Value, piece_length>;

template <class Visit>
void for_each_piece(const Run& run, Visit visit) {
  for (std::int64_t done = 0; done < run.count; done += piece_length) {
    visit(Run{run.row, run.column + done, std::min(piece_length, run.count - done)}, done);
  }
}

/// `format` is the matrix's own type, or f32, f64, c64 or c128, or for integers s16 or s64. In its own type, a nibble
/// takes a byte.
void read_run(const ElementwiseKernels& elementwise, const ConstMatrix& matrix, const Run& run, DType format,
              void* values);

/// The reverse, from any of those formats but s16. Integers saturate unless they wrap.
void write_run(const ElementwiseKernels& elementwise, const Matrix& matrix, const Run& run, DType format,
               const void* values, bool wraps = false);

template <class Value>
inline constexpr DType format_of = std::is_same_v<Value, float>          ? DType::f32
                                   : std::is_same_v<Value, double>       ? DType::f64
                                   : std::is_same_v<Value, std::int16_t> ? DType::s16
                                   : std::is_same_v<Value, std::int64_t> ? DType::s64
                                   : sizeof(Value) == 2 * sizeof(float)  ? DType::c64
                                                                         : DType::c128;

/// An auxiliary operand for one matrix of the batch.
struct TableView {
  ConstMatrix matrix{};  ///< Without data for a host scalar.
  std::int64_t group_rows = 1;
  std::int64_t group_columns = 1;
  double value = 0;

  TableView() = default;
  TableView(const Auxiliary& auxiliary, const AuxiliaryData& data, const Batch& batch, std::int64_t index);

  [[nodiscard]] TableView transposed() const;

  /// The entries over at most piece_length elements of the matrix that the table covers.
  template <class Value>
  void read(const ElementwiseKernels& elementwise, const Run& run, Value* values) const;
  /// The same entries: in the table itself if they lie there as an array, and otherwise in `spare`.
  template <class Value>
  const Value* find_or_read(const ElementwiseKernels& elementwise, const Run& run, Value* spare) const {
    if (group_rows == 1 && group_columns == 1 && matrix.has_rows_of(format_of<Value>))
      return reinterpret_cast<const Value*>(matrix.at(run.row, run.column));
    read(elementwise, run, spare);
    return spare;
  }
};

}  // namespace gemmsmith::detail::cpu
