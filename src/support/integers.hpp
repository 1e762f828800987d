// Integer helpers.
#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

namespace gemmsmith::detail {

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) { return divide_up(value, step) * step; }

/// With the sign. A larger integer may have been rounded on its way into a double.
inline constexpr int bits_exact_in_double = 54;

inline bool is_whole(double value, int bits = bits_exact_in_double) {
  return value == std::floor(value) && std::abs(value) < std::ldexp(1.0, bits - 1);
}

/// Folds one more value into a hash. The same in every build, so the result may be stored.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  const std::uint64_t product = (hash ^ value) * 0x9E3779B97F4A7C15U;
  return product ^ (product >> 32U);
}

constexpr std::uint64_t hash_bytes(std::string_view bytes) {
  std::uint64_t hash = bytes.size();
  for (const char byte : bytes) hash = mix(hash, static_cast<unsigned char>(byte));
  return hash;
}

}  // namespace gemmsmith::detail
