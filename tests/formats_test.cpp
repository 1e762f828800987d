// The library's conversions against the reference's, which follow the formats' definitions.
#include "core/formats.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "oracle/numbers.hpp"

namespace gemmsmith::test {
namespace {

double defined_value(DType type, unsigned code) {
  const auto stored = static_cast<std::uint16_t>(code);
  return oracle::decode(type, reinterpret_cast<const std::byte*>(&stored)).real();
}

void expect_every_code(DType type, float (*decode)(unsigned), unsigned (*encode)(float)) {
  for (unsigned code = 0; code < 0x10000; ++code) {
    const auto value = static_cast<float>(defined_value(type, code));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(decode(code)) && std::isnan(decode(encode(decode(code))))) << code;
      continue;
    }
    ASSERT_EQ(decode(code), value) << code;
    ASSERT_EQ(encode(value), code);
    if (std::isinf(value)) continue;
    const auto tie =
        static_cast<float>(value + std::copysign(oracle::format_of(type).spacing(std::abs(value)) / 2, value));
    ASSERT_EQ(encode(tie), code + code % 2);
    ASSERT_EQ(encode(std::nextafter(tie, value)), code);
    ASSERT_EQ(encode(std::nextafter(tie, 2 * tie)), code + 1);
    ASSERT_EQ(oracle::rounded(type, tie).real(), defined_value(type, code + code % 2));
  }
}

TEST(Formats, TheReferenceKnowsTheLandmarks) {
  EXPECT_EQ(defined_value(DType::f16, 0x3C00), 1);
  EXPECT_EQ(defined_value(DType::f16, 0xFBFF), -65504);
  EXPECT_EQ(defined_value(DType::f16, 0x0001), 0x1p-24);
  EXPECT_EQ(defined_value(DType::bf16, 0x4049), 3.140625);
}

TEST(Formats, EveryCodeOfF16) { expect_every_code(DType::f16, detail::decode_f16, detail::encode_f16); }
TEST(Formats, EveryCodeOfBf16) { expect_every_code(DType::bf16, detail::decode_bf16, detail::encode_bf16); }

}  // namespace
}  // namespace gemmsmith::test
