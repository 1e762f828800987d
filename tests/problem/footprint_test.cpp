// The overlap tests against counting bytes.
#include "problem/footprint.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace gemmsmith::detail {
namespace {

Footprint random_footprint(std::minstd_rand& engine) {
  const auto draw = [&](int least, int most) {
    return std::uniform_int_distribution<std::int64_t>(least, most)(engine);
  };
  return {{.type = draw(0, 1) == 0 ? DType::f32 : DType::f16,
           .row_stride = draw(-12, 12),
           .column_stride = draw(-4, 4),
           .batch_strides = {draw(-40, 40)}},
          draw(1, 4),
          draw(1, 4),
          draw(1, 3)};
}

std::multiset<std::int64_t> bytes_in(const Footprint& footprint, std::int64_t start) {
  const auto& [layout, rows, columns, batch] = footprint;
  const std::int64_t size = bits_of(layout.type) / 8;
  std::multiset<std::int64_t> bytes;
  for (std::int64_t index = 0; index < batch[0] * rows * columns; ++index) {
    const std::int64_t offset = index / columns / rows * layout.batch_strides[0] +
                                index / columns % rows * layout.row_stride + index % columns * layout.column_stride;
    for (std::int64_t byte = 0; byte < size; ++byte) bytes.insert(start + offset * size + byte);
  }
  return bytes;
}

TEST(Footprint, AgreesWithCountingBytes) {
  std::minstd_rand engine(7);
  for (int trial = 0; trial < 5000; ++trial) {
    const Footprint first = random_footprint(engine);
    const Footprint second = random_footprint(engine);
    const std::int64_t distance = 4 * std::uniform_int_distribution<std::int64_t>(-30, 30)(engine);
    const auto own = bytes_in(first, 0);
    const bool shares =
        std::ranges::any_of(bytes_in(second, distance), [&](std::int64_t byte) { return own.contains(byte); });
    ASSERT_EQ(bounds_meet(bounds_of(first), bounds_of(second), distance) && overlap(first, second, distance), shares)
        << trial;
    ASSERT_EQ(overlaps_itself(first), std::ranges::adjacent_find(own) != own.end()) << trial;
  }
}

}  // namespace
}  // namespace gemmsmith::detail
