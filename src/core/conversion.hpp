// A call of repack() or quantize(), already checked.
#pragma once

#include <cstdint>
#include <optional>

#include "core/formula.hpp"
#include "gemmsmith/device.hpp"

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
  std::optional<Side> scale{};
  std::optional<Side> zero_point{};
  Memory scales{};
  Memory zero_points{};
  /// Scratch of `range_count` Ranges, one for each scale. Its strides are zero where the scale's are.
  Layout range_layout{};
  Memory ranges{};
  std::int64_t range_count = 0;
};

}  // namespace gemmsmith::detail
