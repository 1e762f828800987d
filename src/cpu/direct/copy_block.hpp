// Brings a block of an operand into the order that a direct microkernel reads.
#pragma once

#include <cstring>

#include "cpu/direct/direct_kernels.hpp"
#include "cpu/kernel_set.hpp"

namespace gemmsmith::detail::cpu {

template <std::size_t Bytes>
void gather_block(std::byte* to, std::int64_t to_stride, const std::byte* from, ByteStrides strides, std::int64_t rows,
                  std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row, to += to_stride, from += strides.row) {
    for (std::int64_t column = 0; column < columns; ++column)
      std::memcpy(to + column * std::int64_t{Bytes}, from + column * strides.column, Bytes);
  }
}

/// Copies `rows` by `columns` elements with any strides into contiguous rows.
inline void copy_block(const DirectKernels& kernels, std::byte* to, std::int64_t to_stride, const std::byte* from,
                       const ByteStrides& strides, std::int64_t rows, std::int64_t columns) {
  const std::int64_t bytes = kernels.element_bytes;
  if (strides.row == bytes) {
    kernels.transpose({to, to_stride, from, strides.column, columns, rows});
  } else if (strides.column == bytes && columns * bytes >= 16) {
    kernels.copy_rows({to, to_stride, from, strides.row, rows, columns * bytes});
  } else {
    (bytes == 4   ? gather_block<4>
     : bytes == 8 ? gather_block<8>
                  : gather_block<16>)(to, to_stride, from, strides, rows, columns);
  }
}

}  // namespace gemmsmith::detail::cpu
