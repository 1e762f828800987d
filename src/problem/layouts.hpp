// Checks of a single operand's layout, and its normal form.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gemmsmith/layout.hpp"
#include "support/format.hpp"

namespace gemmsmith::detail {

#define PACKING_FUNCTION constexpr
#include "numerics/packing.h"
#undef PACKING_FUNCTION

/// No kernel gains from a stricter alignment, so none is recorded.
inline constexpr int max_alignment = 16;

/// What an error is about. It is spelt only when there is one.
struct Subject {
  std::string_view name;
  std::string_view operation = "matmul";
};

/// Throws unless the extent is from 0 to 2^56.
void check_extent(const Subject& name, std::int64_t extent);

/// Throws unless every offset into the operand fits in 64 bits, with room to spare.
void check_span(const Subject& name, const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch);

/// Throws unless each element of a non-empty operand has a place of its own, and 4-bit lines start whole bytes.
void check_writable(const Subject& name, const Layout& layout, std::int64_t rows, std::int64_t columns,
                    const Batch& batch);

/// Validates a layout and brings it to the normal form that Geometry describes.
Layout normal_layout(const Subject& name, Layout layout, std::int64_t rows, std::int64_t columns, const Batch& batch,
                     int default_alignment);

/// The alignment, from 1 to max_alignment, that a stride of `elements` preserves.
int stride_alignment(std::int64_t elements, DType type);

/// The distance in elements, or in entries of an array of pointers, to matrix number `index`. The last batch
/// dimension counts fastest.
std::int64_t batch_offset(const Batch& batch, const BatchStrides& strides, std::int64_t index);

/// The strides of matrices of `elements` that lie one after another.
BatchStrides dense_strides(const Batch& batch, std::int64_t elements);

/// The layout of one tight matrix in the tiles of `packing`, which follow each other down the columns.
Layout packed_layout(DType type, std::uint64_t packing, std::int64_t rows);

/// How many elements one packed matrix spans.
std::int64_t packed_elements(const Layout& layout, std::int64_t rows, std::int64_t columns);

constexpr Layout transposed(const Layout& layout) { return layout.transposed(); }

/// Every field of a normal layout, without spaces or semicolons.
std::string describe(const Layout& layout, const Batch& batch);

/// `layout` with matrices of `elements` one after another, in the dimensions that `original` does not broadcast.
inline Layout batched_like(const Layout& original, Layout layout, std::int64_t elements, const Batch& batch) {
  for (std::size_t dimension = max_batch_rank; dimension-- > 0;) {
    if (batch[dimension] <= 1 || original.batch_strides[dimension] == 0) continue;
    layout.batch_strides[dimension] = elements;
    elements *= batch[dimension];
  }
  layout.conjugate = original.conjugate;
  return layout;
}

}  // namespace gemmsmith::detail

template <>
struct fmt::formatter<gemmsmith::detail::Subject> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const gemmsmith::detail::Subject& subject, format_context& context) {
    const std::string text = gemmsmith::detail::concat(subject.operation, ": ", subject.name);
    // NOLINTNEXTLINE(modernize-use-ranges): fmt 9 has no C++20 iterator.
    return std::copy(text.begin(), text.end(), context.out());
  }
};
