#include "tune/search/elements.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "numerics/host_formats.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail {
namespace {

std::uint64_t encode(DType type, double number) {
  if (type == DType::f64) return std::bit_cast<std::uint64_t>(number);
  if (type == DType::f32) return bits_of_float(static_cast<float>(number));
  if (is_integer(type)) return static_cast<std::uint64_t>(std::llround(number));
  return encode_float(static_cast<int>(type), static_cast<float>(number));
}

double decode(DType type, std::uint64_t code) {
  const auto word = static_cast<unsigned>(code);
  if (type == DType::f64) return std::bit_cast<double>(code);
  if (type == DType::f32) return float_of_bits(word);
  if (type == DType::s64) return static_cast<double>(static_cast<std::int64_t>(code));
  if (is_integer(type)) return decode_integer(static_cast<int>(type), word);
  return decode_float(static_cast<int>(type), word);
}

std::uint64_t low_bits(std::uint64_t code, std::size_t bits) { return code << (64 - bits) >> (64 - bits); }

}  // namespace

// Both work on 64-bit words, which no element straddles.
static_assert(std::endian::native == std::endian::little);

std::vector<std::byte> encode_numbers(DType type, std::span<const double> numbers) {
  const DType part = part_of(type);
  const auto bits = static_cast<std::size_t>(facts(part).bits);
  std::vector<std::uint64_t> words(numbers.size() * bits / 64 + 1);
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    words[index * bits / 64] |= low_bits(encode(part, numbers[index]), bits) << (index * bits % 64);
  }
  const auto bytes = std::as_bytes(std::span(words)).first(numbers.size() * bits / 8);
  return {bytes.begin(), bytes.end()};
}

std::vector<double> decode_numbers(DType type, std::span<const std::byte> bytes) {
  const DType part = part_of(type);
  const auto bits = static_cast<std::size_t>(facts(part).bits);
  std::vector<std::uint64_t> words(bytes.size() / 8 + 1);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  std::vector<double> numbers(bytes.size() * 8 / bits);
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    numbers[index] = decode(part, low_bits(words[index * bits / 64] >> (index * bits % 64), bits));
  }
  return numbers;
}

double epsilon_of(DType type) {
  const auto holds = [part = part_of(type)](double number) { return decode(part, encode(part, number)) == number; };
  double epsilon = 1;
  while (epsilon > 0x1p-52 && holds(1 + epsilon / 2)) epsilon /= 2;
  return epsilon;
}

}  // namespace gemmsmith::detail
