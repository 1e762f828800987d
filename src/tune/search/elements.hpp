// Elements of any type as doubles. A complex element is two numbers.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gemmsmith/layout.hpp"

namespace gemmsmith::detail {

/// There is an even count of numbers, and the type can hold their range.
std::vector<std::byte> encode_numbers(DType type, std::span<const double> numbers);
std::vector<double> decode_numbers(DType type, std::span<const std::byte> bytes);

/// The distance from 1 to the next larger number of a floating-point type.
double epsilon_of(DType type);

}  // namespace gemmsmith::detail
