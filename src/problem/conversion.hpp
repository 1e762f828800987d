// A call of repack() or quantize(), already checked.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <optional>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "problem/footprint.hpp"
#include "problem/formula.hpp"
#include "problem/layouts.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail {

/// The finite values of one group lie from -below to above. Both are bits of an f32 that is not negative, which order
/// as integers do.
struct Range {
  std::uint32_t below;
  std::uint32_t above;
};

struct Conversion {
  std::int64_t rows = 0;  ///< The matrix is not empty.
  std::int64_t columns = 0;
  Batch batch{};
  Layout from{};
  Layout to{};
  ConstMemory source{};
  Memory destination{};

  // Without a scale, the bits are copied.
  std::optional<Auxiliary> scale{};
  std::optional<Auxiliary> zero_point{};
  Memory scales{};
  Memory zero_points{};
  bool scale_is_power_of_two = false;
  /// Scratch of `range_count` Ranges, one for each scale. Its strides are zero where the scale's are.
  Layout range_layout{};
  Memory ranges{};
  std::int64_t range_count = 0;
  /// Only for an output scale. If m or n, the rows or the columns from the largest of `groups` ends on, which are s32
  /// on the device, are left alone, and so are their scales. No scale then spans two rows, or two columns.
  Grouping grouping = Grouping::none;
  ConstMemory group_ends{};
  std::int64_t groups = 0;

  /// A table's entries, without the dimensions of the batch that it broadcasts.
  [[nodiscard]] Footprint entries_of(const Auxiliary& table) const {
    Batch own = batch;
    for (std::size_t index = 0; index < max_batch_rank; ++index) {
      if (table.layout.batch_strides[index] == 0) own.extents[index] = 1;
    }
    return {table.layout, table.varies_by_row() ? divide_up(rows, table.group_rows) : 1,
            table.varies_by_column() ? divide_up(columns, table.group_columns) : 1, own};
  }
  /// Sets `range_layout` and `range_count` for a table of scales.
  void lay_out_ranges(const Auxiliary& table) {
    const auto [layout, down, across, own] = entries_of(table);
    const Layout tight{.row_stride = down > 1 ? across : 0, .column_stride = across > 1 ? 1 : 0};
    range_layout = batched_like(layout, tight, down * across, own);
    range_count = down * across * own.count();
  }
  /// The type whose values the scales are rounded up to.
  [[nodiscard]] DType scale_grid() const { return scale_is_power_of_two || !scale ? DType::e8m0 : scale->layout.type; }
  /// The destination's extents, with the padding of its tiles.
  [[nodiscard]] std::int64_t stored_rows() const { return round_up(rows, std::int64_t{1} << tile_bits(to.packing, 0)); }
  [[nodiscard]] std::int64_t stored_columns() const {
    return round_up(columns, std::int64_t{1} << tile_bits(to.packing, 1));
  }
  /// How many rows, and columns, share a scale.
  [[nodiscard]] std::int64_t group_rows() const { return scale && scale->varies_by_row() ? scale->group_rows : rows; }
  [[nodiscard]] std::int64_t group_columns() const {
    return scale && scale->varies_by_column() ? scale->group_columns : columns;
  }
  /// Whether neighbours in memory are neighbours in a row, in the first matrix that is not packed.
  [[nodiscard]] bool runs_along_rows() const {
    const Layout& walked = from.packing == 0 ? from : to;
    return rows == 1 || (columns > 1 && std::abs(walked.column_stride) <= std::abs(walked.row_stride));
  }
};

}  // namespace gemmsmith::detail
