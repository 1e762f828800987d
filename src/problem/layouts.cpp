#include "problem/layouts.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "problem/footprint.hpp"
#include "problem/types.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail {
namespace {

/// The most elements in an operand, and the most bytes that it may span. The margin below 2^63 lets code add a few
/// such values, or round them up to tiles, without overflow.
constexpr std::int64_t max_size = std::int64_t{1} << 56;

std::int64_t tiles_along(const Layout& layout, int of_columns, std::int64_t extent) {
  return divide_up(extent, std::int64_t{1} << tile_bits(layout.packing, of_columns));
}

std::int64_t tile_elements(std::uint64_t packing) {
  return std::int64_t{1} << (tile_bits(packing, 0) + tile_bits(packing, 1));
}

void check_packing(const Subject& name, const Layout& layout, std::int64_t rows, std::int64_t columns) {
  std::array<unsigned, 2> taken{};
  bool is_valid = !layout.pointer_array;
  for (std::uint64_t rest = layout.packing; rest != 0; rest >>= 4U) {
    const unsigned bit = 1U << (rest & 7U) >> 1U;
    unsigned& bits = taken[(rest >> 3U) & 1U];
    is_valid = is_valid && bit != 0 && (bits & bit) == 0;
    bits |= bit;
  }
  const std::int64_t tile = tile_elements(layout.packing);
  const auto has_bands = [&](const Layout& turned, std::int64_t length, std::int64_t width) {
    return turned.row_stride == tile && turned.column_stride % tile == 0 &&
           (turned.column_stride / tile >= tiles_along(turned, 0, length) || tiles_along(turned, 1, width) <= 1);
  };
  is_valid = is_valid && std::has_single_bit(taken[0] + 1) && std::has_single_bit(taken[1] + 1) &&
             (has_bands(layout, rows, columns) || has_bands(transposed(layout), columns, rows));
  if (!is_valid) {
    refuse(name, " is no packed layout of ", rows, "x", columns, "; take it from best_layouts() unchanged");
  }
}

}  // namespace

void check_extent(const Subject& name, std::int64_t extent) {
  if (extent < 0) refuse(name, " is ", extent, "; sizes must not be negative");
  if (extent > max_size) refuse(name, " is ", extent, ", which overflows the limit of 2^56");
}

void check_span(const Subject& name, const Layout& layout, std::int64_t rows, std::int64_t columns,
                const Batch& batch) {
  // Doubles cannot overflow here, and are exact enough for a limit with this much margin.
  double elements = 1;
  double span = 0;
  const auto add_dimension = [&](std::int64_t extent, std::int64_t stride) {
    elements *= static_cast<double>(std::max<std::int64_t>(extent, 1));
    if (extent > 1) span += static_cast<double>(extent - 1) * std::abs(static_cast<double>(stride));
  };
  add_dimension(layout.packing == 0 ? rows : tiles_along(layout, 0, rows), layout.row_stride);
  add_dimension(layout.packing == 0 ? columns : tiles_along(layout, 1, columns), layout.column_stride);
  for (std::size_t index = 0; index < max_batch_rank; ++index) add_dimension(batch[index], layout.batch_strides[index]);
  const int unit = std::max(bytes_of(layout.type), layout.pointer_array ? int{sizeof(void*)} : 0);
  if (std::max(elements, span * unit) > static_cast<double>(max_size)) {
    refuse(name, " (", rows, "x", columns, ", strides ", layout.row_stride, " and ", layout.column_stride,
           ", with its batch) overflows the limit of 2^56 elements or bytes");
  }
}

void check_writable(const Subject& name, const Layout& layout, std::int64_t rows, std::int64_t columns,
                    const Batch& batch) {
  if (overlaps_itself(footprint_at_address(layout, rows, columns, batch)) ||
      (layout.pointer_array && overlaps_itself({layout, rows, columns, {}}))) {
    refuse(name, " (", rows, "x", columns, ", batch of ", batch.count(), ", strides ", layout.row_stride, " and ",
           layout.column_stride, ") overlaps itself; give each element its own address");
  }
  if (!is_four_bits(layout.type)) return;
  const auto is_even = [](std::int64_t stride) { return stride % 2 == 0; };
  const auto lines_are_bytes = [&](std::int64_t along, std::int64_t length, std::int64_t across, std::int64_t lines) {
    return (along == 1 || length == 1) && (is_even(across) || lines == 1);
  };
  const bool matrix_fits = layout.packing != 0 ||
                           lines_are_bytes(layout.column_stride, columns, layout.row_stride, rows) ||
                           lines_are_bytes(layout.row_stride, rows, layout.column_stride, columns);
  if (!matrix_fits || !(layout.pointer_array || std::ranges::all_of(layout.batch_strides, is_even))) {
    refuse(name, " has 4-bit elements and strides ", layout.row_stride, " and ", layout.column_stride,
           "; one must be 1, and the other and the batch strides even");
  }
}

Layout normal_layout(const Subject& name, Layout layout, std::int64_t rows, std::int64_t columns, const Batch& batch,
                     int default_alignment) {
  name_of(layout.type);  // Throws for a value outside the enumeration.
  if (layout.alignment < 0 || (layout.alignment != 0 && !std::has_single_bit(unsigned(layout.alignment)))) {
    refuse(name, " has the promised alignment ", layout.alignment, "; it must be a power of two, or 0");
  }
  const int promised = layout.alignment == 0 ? default_alignment : layout.alignment;
  layout.alignment = std::clamp(promised, natural_alignment(layout.type), max_alignment);
  layout.conjugate = layout.conjugate && facts(layout.type).is_complex;
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (batch[index] <= 1) layout.batch_strides[index] = 0;
    if (layout.pointer_array) continue;
    layout.alignment = std::min(layout.alignment, stride_alignment(layout.batch_strides[index], layout.type));
  }
  if (layout.packing != 0) {
    check_packing(name, layout, rows, columns);
    return layout;
  }
  if (columns <= 1) layout.column_stride = rows > 1 && layout.row_stride == 1 ? 0 : 1;
  if (rows <= 1) layout.row_stride = layout.column_stride == 1 ? 0 : 1;
  return layout;
}

int stride_alignment(std::int64_t elements, DType type) {
  const std::uint64_t bits = static_cast<std::uint64_t>(elements) * static_cast<std::uint64_t>(facts(type).bits);
  return std::max(1, (1 << std::countr_zero(bits | 8U * max_alignment)) / 8);
}

BatchStrides dense_strides(const Batch& batch, std::int64_t elements) {
  BatchStrides strides{};
  for (std::size_t dimension = max_batch_rank; dimension-- > 0;) {
    if (batch[dimension] <= 1) continue;
    strides[dimension] = elements;
    elements *= batch[dimension];
  }
  return strides;
}

std::int64_t batch_offset(const Batch& batch, const BatchStrides& strides, std::int64_t index) {
  std::int64_t offset = 0;
  for (std::size_t dimension = max_batch_rank; dimension-- > 0 && index != 0;) {
    if (batch[dimension] == 1) continue;
    if (index < batch[dimension]) return offset + index * strides[dimension];  // Dividing is slow.
    offset += index % batch[dimension] * strides[dimension];
    index /= batch[dimension];
  }
  return offset;
}

Layout packed_layout(DType type, std::uint64_t packing, std::int64_t rows) {
  Layout layout{.type = type, .row_stride = tile_elements(packing), .packing = packing};
  layout.column_stride = tiles_along(layout, 0, rows) * layout.row_stride;
  return layout;
}

std::int64_t packed_elements(const Layout& layout, std::int64_t rows, std::int64_t columns) {
  if (rows == 0 || columns == 0) return 0;
  return (tiles_along(layout, 0, rows) - 1) * layout.row_stride +
         (tiles_along(layout, 1, columns) - 1) * layout.column_stride + tile_elements(layout.packing);
}

std::string describe(const Layout& layout, const Batch& batch) {
  std::string text = concat(name_of(layout.type), layout.conjugate ? "*" : "", "@", layout.alignment, ":",
                            layout.row_stride, ",", layout.column_stride, layout.pointer_array ? ",pointers" : "");
  if (layout.packing != 0) text += formatted(",packed{:x}", layout.packing);
  for (std::size_t index = 0; index < max_batch_rank; ++index) {
    if (batch[index] > 1) text += concat(",", layout.batch_strides[index]);
  }
  return text;
}

}  // namespace gemmsmith::detail
