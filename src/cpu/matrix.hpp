// One strided matrix in host memory, of a type known only at run time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/task.hpp"
#include "core/types.hpp"

namespace gemmsmith::detail::cpu {

template <class Byte>
struct BasicMatrix {
  Byte* data;
  DType type;
  std::int64_t row_stride;
  std::int64_t column_stride;
  bool conjugate = false;

  /// The part that starts at an element.
  [[nodiscard]] BasicMatrix from(std::int64_t row, std::int64_t column) const {
    return {data + (row * row_stride + column * column_stride) * bytes_of(type), type, row_stride, column_stride,
            conjugate};
  }
  [[nodiscard]] BasicMatrix transposed() const { return {data, type, column_stride, row_stride, conjugate}; }
  /// Whether a kernel of this compute type can read the elements as they are.
  [[nodiscard]] bool holds(DType compute) const { return type == compute && !conjugate; }
  [[nodiscard]] BasicMatrix<const std::byte> as_const() const {
    return {data, type, row_stride, column_stride, conjugate};
  }
};
using Matrix = BasicMatrix<std::byte>;
using ConstMatrix = BasicMatrix<const std::byte>;

/// Matrix number `index` of a batched operand.
template <class Byte>
BasicMatrix<Byte> matrix_of(Byte* data, const Layout& layout, const Batch& batch, std::int64_t index) {
  const std::int64_t offset = batch_offset(batch, layout.batch_strides, index);
  Byte* const first =
      layout.pointer_array ? reinterpret_cast<Byte* const*>(data)[offset] : data + offset * bytes_of(layout.type);
  return {first, layout.type, layout.row_stride, layout.column_stride, layout.conjugate};
}

/// Copies between any two layouts, and any two types that are both real or both complex.
void convert(const Matrix& destination, const ConstMatrix& source, std::int64_t rows, std::int64_t columns);

}  // namespace gemmsmith::detail::cpu
