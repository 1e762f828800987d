#include "cuda/common/lead.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/common/alignment.hpp"
#include "cuda/common/group_sizes.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// From its first element to the end of its last. 0 unless the product reads most of that, and part of every page.
std::int64_t dense_bytes(const Layout& layout, std::int64_t rows, std::int64_t columns, const Batch& batch) {
  if (layout.pointer_array || layout.packing != 0) return 0;
  const BatchStrides& strides = layout.batch_strides;
  std::array<std::pair<std::int64_t, std::int64_t>, 6> dimensions{{{layout.column_stride, columns},
                                                                   {layout.row_stride, rows},
                                                                   {strides[0], batch[0]},
                                                                   {strides[1], batch[1]},
                                                                   {strides[2], batch[2]},
                                                                   {strides[3], batch[3]}}};
  std::ranges::sort(dimensions);
  std::int64_t elements = 1;
  std::int64_t span = 1;
  for (const auto& [stride, count] : dimensions) {
    if (stride == 0 || count == 1) continue;
    if (stride < 0 || stride - span > cache_line_bytes) return 0;
    elements *= count;
    span += (count - 1) * stride;
  }
  return span - elements <= elements / 4 ? span * facts(layout.type).bits / 8 : 0;
}

}  // namespace

bool has_lead(const Geometry& geometry) {
  constexpr double most_bytes = 5e6;
  return geometry.k != 0 && geometry.grouping == Grouping::none &&
         geometry.a_stored_rows + geometry.b_stored_columns == 0 && input_bytes(geometry) <= most_bytes;
}

Lead lead_for(const Hardware& hardware, const Geometry& geometry, const Arguments& arguments, int blocks) {
  if (!hardware.features.has_pdl || !has_lead(geometry)) return {};
  const std::int64_t of_a = dense_bytes(geometry.a, geometry.m, geometry.k, geometry.batch);
  const std::int64_t of_b = dense_bytes(geometry.b, geometry.k, geometry.n, geometry.batch);
  const int takers = std::min(blocks, hardware.multiprocessors);
  const auto input = [&](const std::byte* first, std::int64_t whole_bytes) {
    const auto skipped = static_cast<std::int64_t>(-std::bit_cast<std::uintptr_t>(first) % max_alignment);
    const std::int64_t bytes = std::max<std::int64_t>(whole_bytes - skipped, 0) / max_alignment * max_alignment;
    return Lead::Input{first + skipped, static_cast<unsigned>(bytes),
                       static_cast<unsigned>(round_up(divide_up(bytes, takers), cache_line_bytes))};
  };
  return {{input(address(arguments.a), of_a), input(address(arguments.b), of_b)}, static_cast<unsigned>(takers)};
}

}  // namespace gemmsmith::detail::cuda
