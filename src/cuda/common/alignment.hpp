// Which operands the fast kernels can load, 16 bytes at a time.
#pragma once

#include <algorithm>

#include "problem/task.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cuda {

/// Whether rows are contiguous and start on 16-byte boundaries, at a distance that a tensor map can hold.
inline bool has_aligned_rows(const Layout& layout) {
  constexpr std::int64_t max_stride_bytes = std::int64_t{1} << 40;
  return layout.column_stride == 1 && layout.alignment == max_alignment && layout.row_stride >= 0 &&
         layout.row_stride < max_stride_bytes / bytes_of(layout.type) &&
         stride_alignment(layout.row_stride, layout.type) == max_alignment;
}

inline bool has_aligned_rows_or_columns(const Layout& layout) {
  return has_aligned_rows(layout) || has_aligned_rows(transposed(layout));
}

inline constexpr int sector_bytes = 32;
inline constexpr int cache_line_bytes = 128;

/// Whether the distance between a matrix's rows, or its columns, is a multiple of `bytes`.
inline bool starts_on(int bytes, const Layout& layout) {
  return layout.packing != 0 || std::max(layout.row_stride, layout.column_stride) * bytes_of(layout.type) % bytes == 0;
}

inline constexpr std::string_view unaligned_a =
    "A is not made of contiguous rows or columns that start on 16-byte boundaries";
inline constexpr std::string_view unaligned_b =
    "B is not made of contiguous rows or columns that start on 16-byte boundaries";

}  // namespace gemmsmith::detail::cuda
