// The library's conversions against the reference's, which follow the formats' definitions.
#include "numerics/host_formats.hpp"

#include <gtest/gtest.h>

#include <array>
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

TEST(Formats, TheReferenceKnowsTheLandmarksOfTheSmallFormats) {
  using enum DType;
  for (const auto& [type, code, value] : std::vector<std::tuple<DType, unsigned, double>>{{e4m3, 0x7E, 448},
                                                                                          {e4m3, 1, 0x1p-9},
                                                                                          {e5m2, 0xFB, -57344},
                                                                                          {e5m2, 0x7C, INFINITY},
                                                                                          {e4m3fnuz, 0x7F, 240},
                                                                                          {e4m3fnuz, 0x40, 1},
                                                                                          {e5m2fnuz, 0x7F, 57344},
                                                                                          {e5m2fnuz, 1, 0x1p-17},
                                                                                          {e8m0, 127, 1},
                                                                                          {e8m0, 0, 0x1p-127},
                                                                                          {s4, 8, -8},
                                                                                          {u4, 15, 15}}) {
    EXPECT_EQ(defined_value(type, code), value) << name_of(type);
  }
  for (const auto& [type, code] :
       {std::pair{e4m3, 0x7FU}, {e5m2, 0x7DU}, {e4m3fnuz, 0x80U}, {e5m2fnuz, 0x80U}, {e8m0, 0xFFU}}) {
    EXPECT_TRUE(std::isnan(defined_value(type, code))) << name_of(type);
  }
  for (unsigned code = 0; code < 8; ++code) {
    EXPECT_EQ(defined_value(e2m1, code), (std::array<double, 8>{0, 0.5, 1, 1.5, 2, 3, 4, 6})[code]);
    EXPECT_EQ(defined_value(e3m0, code + 8), -(std::array<double, 8>{0, 0.25, 0.5, 1, 2, 4, 8, 16})[code]);
  }
  for (const auto& [type, value, stored] : std::vector<std::tuple<DType, double, double>>{{e4m3, 464, 448},
                                                                                          {e5m2, 61440, INFINITY},
                                                                                          {e2m1, 2.5, 2},
                                                                                          {e2m1, 3.5, 4},
                                                                                          {e2m1, -INFINITY, -6},
                                                                                          {e2m1, NAN, 6},
                                                                                          {e3m0, 0.125, 0},
                                                                                          {e3m0, 0.375, 0.5},
                                                                                          {e3m0, 3, 4},
                                                                                          {e3m0, 6, 8},
                                                                                          {s8, 126.5, 126},
                                                                                          {u4, -1, 0}}) {
    EXPECT_EQ(oracle::rounded(type, value).real(), stored) << name_of(type) << " " << value;
  }
  EXPECT_TRUE(std::isnan(oracle::rounded(e4m3, 465).real()));
}

TEST(Formats, RandomBitsArePhilox) {
  EXPECT_EQ(detail::random_bits(0, 0, 0, 0), 0x6627E8D5U);  // The first of its authors' test vectors.
}

}  // namespace
}  // namespace gemmsmith::test
