#include "cuda/hopper/tensor_map.hpp"

#include <array>
#include <bit>

#include "core/task.hpp"
#include "core/types.hpp"
#include "cuda/driver.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr int granule = 16;

MapType map_type(const MappedOperand& operand) {
  if (operand.rounds_to_tf32) return MapType::tfloat32;
  return bytes_of(operand.layout.type) == 2 ? MapType::uint16 : MapType::uint32;
}

}  // namespace

TensorMap encode(const MappedOperand& operand) {
  constexpr std::size_t rank = 4;
  constexpr std::uint64_t low_half = std::uint64_t{1} << 32U;
  constexpr std::uint64_t high_halves = std::uint64_t{1} << 25U;  // Addresses have at most 57 bits.
  const std::int64_t element = bytes_of(operand.layout.type);
  const auto* const base = std::bit_cast<const std::byte*>(first_mapped_address);
  const std::array<std::uint64_t, rank> extents{static_cast<std::uint64_t>(operand.columns),
                                                static_cast<std::uint64_t>(operand.rows), low_half / granule,
                                                high_halves};
  const std::array<std::uint64_t, rank - 1> strides{static_cast<std::uint64_t>(operand.layout.row_stride * element),
                                                    granule, low_half};
  const std::array<unsigned, rank> box{static_cast<unsigned>(operand.box_columns),
                                       static_cast<unsigned>(operand.box_rows), 1, 1};
  const std::array<unsigned, rank> every_element{1, 1, 1, 1};
  TensorMap map{};
  const auto swizzle =
      static_cast<Swizzle>(std::countr_zero(static_cast<unsigned>(operand.box_columns * element / granule)));
  driver().encode_tensor_map(&map, map_type(operand), rank, base, extents.data(), strides.data(), box.data(),
                             every_element.data(), /*interleave*/ 0, swizzle, L2Promotion::bytes256,
                             /*fill with zeros*/ 0);
  return map;
}

}  // namespace gemmsmith::detail::cuda::hopper
