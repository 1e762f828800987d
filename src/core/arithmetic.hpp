// Integer helpers.
#pragma once

#include <cstdint>
#include <string_view>

namespace gemmsmith::detail {

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) { return divide_up(value, step) * step; }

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
