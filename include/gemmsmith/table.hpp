// Scales, zero points, biases and the inputs of post-ops.
#pragma once

#include <cstdint>
#include <optional>

#include "gemmsmith/layout.hpp"

namespace gemmsmith {

/// Values laid over a matrix: element (row, column) of the matrix takes entry (row / group_rows, column /
/// group_columns). Along each dimension there is one entry for each group, a partial last group included, or a single
/// entry for all. A batch stride of 0 shares the table between matrices. Any real type will do, and entries need no
/// extra alignment.
struct Table {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  Layout layout{};
  std::int64_t group_rows = 1;
  std::int64_t group_columns = 1;
  bool on_host = false;  ///< A single number that each run passes by value.

  /// The type counts only for a bias: one of integers takes whole numbers of 32 bits, and keeps an integer product
  /// exact.
  static constexpr Table host_scalar(DType type = DType::f64) { return {.layout = {.type = type}, .on_host = true}; }
  static constexpr Table scalar(DType type) { return {.layout = {.type = type}}; }
  static constexpr Table per_row(DType type, std::int64_t rows) { return {rows, 1, Layout::row_major(type, 1)}; }
  static constexpr Table per_column(DType type, std::int64_t columns) {
    return {1, columns, Layout::row_major(type, columns)};
  }
  /// A tight row-major table over a matrix of `rows` x `columns`. With groups of 1 it has an entry for each element.
  static constexpr Table per_block(DType type, std::int64_t rows, std::int64_t columns, std::int64_t group_rows = 1,
                                   std::int64_t group_columns = 1) {
    const auto groups = [](std::int64_t extent, std::int64_t group) {
      return group <= 0 ? extent : extent / group + (extent % group == 0 ? 0 : 1);
    };
    return {groups(rows, group_rows), groups(columns, group_columns),
            Layout::row_major(type, groups(columns, group_columns)), group_rows, group_columns};
  }
  bool operator==(const Table&) const = default;
};

/// A stored element q of A or B stands for (q - zero_point) * scale. A result x is stored in D as x * scale +
/// zero_point, so D's scale is the reciprocal of the one that reads it back.
struct Quantization {
  std::optional<Table> scale{};
  std::optional<Table> zero_point{};  ///< Integers, in the range of the operand's type, which must be an integer too.
  /// For A and B: a second scale, with a single entry for each matrix, as NVFP4 has beside those of its blocks.
  std::optional<Table> tensor_scale{};

  bool operator==(const Quantization&) const = default;
};

}  // namespace gemmsmith
