#include "cuda/hopper/tensor_map.hpp"

#include <array>
#include <bit>

#include "core/task.hpp"
#include "core/types.hpp"
#include "cuda/driver.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr int granule = 16;
constexpr std::int64_t max_stride_bytes = std::int64_t{1} << 40;

MapType map_type(const MappedOperand& operand) {
  if (operand.rounds_to_tf32) return MapType::tfloat32;
  return bytes_of(operand.layout.type) == 2 ? MapType::uint16 : MapType::uint32;
}

}  // namespace

bool is_mappable(const Layout& layout) {
  return layout.column_stride == 1 && layout.alignment == granule && layout.row_stride >= 0 &&
         layout.row_stride < max_stride_bytes / bytes_of(layout.type) &&
         stride_alignment(layout.row_stride, layout.type) == granule;
}

void encode(const MappedOperand& operand, TensorMap& map, BatchCoordinates& coordinates) {
  constexpr std::size_t rank = 2 + mapped_batch_rank;
  const std::int64_t element = bytes_of(operand.layout.type);
  const auto* base = static_cast<const std::byte*>(operand.data);
  std::array<std::uint64_t, rank> extents{static_cast<std::uint64_t>(operand.columns),
                                          static_cast<std::uint64_t>(operand.rows)};
  std::array<std::uint64_t, rank - 1> strides{static_cast<std::uint64_t>(operand.layout.row_stride * element)};
  for (std::size_t dimension = 0; dimension < mapped_batch_rank; ++dimension) {
    const std::int64_t stride = operand.layout.batch_strides[max_batch_rank - 1 - dimension] * element;
    const std::int64_t extent = stride == 0 ? 1 : operand.batch[max_batch_rank - 1 - dimension];
    extents[2 + dimension] = static_cast<std::uint64_t>(extent);
    strides[1 + dimension] = static_cast<std::uint64_t>(std::abs(stride));
    coordinates.first[dimension] = stride < 0 ? static_cast<int>(extent - 1) : 0;
    coordinates.direction[dimension] = static_cast<int>(stride > 0) - static_cast<int>(stride < 0);
    base += coordinates.first[dimension] * stride;
  }
  const std::array<unsigned, rank> box{static_cast<unsigned>(operand.box_columns),
                                       static_cast<unsigned>(operand.box_rows), 1, 1, 1};
  const std::array<unsigned, rank> every_element{1, 1, 1, 1, 1};
  const auto swizzle =
      static_cast<Swizzle>(std::countr_zero(static_cast<unsigned>(operand.box_columns * element / granule)));
  driver().encode_tensor_map(&map, map_type(operand), rank, base, extents.data(), strides.data(), box.data(),
                             every_element.data(), /*interleave*/ 0, swizzle, L2Promotion::bytes256,
                             /*fill with zeros*/ 0);
}

}  // namespace gemmsmith::detail::cuda::hopper
