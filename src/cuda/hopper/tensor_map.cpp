#include "cuda/hopper/tensor_map.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "cuda/runtime/driver.hpp"
#include "problem/task.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr int granule = 16;

MapType map_type(const MappedOperand& operand) {
  if (operand.rounds_to_tf32) return MapType::tfloat32;
  const int bytes = bytes_of(operand.layout.type);
  if (bytes == 1) return MapType::uint8;
  return bytes == 2 ? MapType::uint16 : MapType::uint32;
}

}  // namespace

void encode(const MappedOperand& operand, TensorMap& map, MappedBatch& batch) {
  constexpr std::size_t rank = 4;
  constexpr std::uint64_t low_half = std::uint64_t{1} << 32U;
  const std::int64_t element = bytes_of(operand.layout.type);
  const std::int64_t slide = operand.slide * element;
  batch.first = -std::min<std::int64_t>(operand.to_gates, 0);
  batch.to_gates = operand.to_gates;
  auto span = static_cast<std::uint64_t>(std::abs(operand.to_gates) + slide);
  for (std::size_t dimension = 0; dimension < max_batch_rank; ++dimension) {
    batch.strides[dimension] = operand.layout.batch_strides[dimension] * element;
    const std::int64_t reach = (operand.batch[dimension] - 1) * batch.strides[dimension];
    batch.first -= std::min<std::int64_t>(reach, 0);
    span += static_cast<std::uint64_t>(std::abs(reach));
  }
  const std::array<std::uint64_t, rank> extents{static_cast<std::uint64_t>(operand.columns),
                                                static_cast<std::uint64_t>(operand.rows),
                                                std::min(span, low_half - 1) / granule + 1, span / low_half + 1};
  const std::array<std::uint64_t, rank - 1> strides{static_cast<std::uint64_t>(operand.layout.row_stride * element),
                                                    granule, low_half};
  const std::array<unsigned, rank> box{static_cast<unsigned>(operand.box_columns),
                                       static_cast<unsigned>(operand.box_rows), 1, 1};
  const std::array<unsigned, rank> every_element{1, 1, 1, 1};
  const std::byte* const start = static_cast<const std::byte*>(operand.data) - batch.first - slide;
  const auto swizzle =
      static_cast<Swizzle>(std::countr_zero(static_cast<unsigned>(operand.box_columns * element / granule)));
  driver().encode_tensor_map(&map, map_type(operand), rank, start, extents.data(), strides.data(), box.data(),
                             every_element.data(), /*interleave*/ 0, swizzle,
                             operand.fetches_next_line ? L2Promotion::bytes256 : L2Promotion::bytes128,
                             /*fill with zeros*/ 0);
}

}  // namespace gemmsmith::detail::cuda::hopper
