// Numbers in a user's file.
#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

#include "workload/refuse.hpp"

namespace gemmsmith::workload {

/// `name` is for messages.
template <class Number>
Number number_of(std::string_view name, std::string_view text) {
  if (text.empty()) refuse("{} is missing", name);
  Number value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) refuse("{} is {:.40}, which overflows 64 bits", name, text);
  if (error != std::errc{} || stop != text.data() + text.size()) {
    refuse("{} is '{:.40}', which is no {}number", name, text, std::is_integral_v<Number> ? "whole " : "");
  }
  return value;
}

inline std::int64_t size_of(std::string_view name, std::string_view text) {
  const auto size = number_of<std::int64_t>(name, text);
  if (size < 0) refuse("{} is {}; sizes must not be negative", name, size);
  return size;
}

inline std::int64_t elements_of(std::int64_t rows, std::int64_t columns) {
  std::int64_t elements = 0;
  if (__builtin_mul_overflow(rows, columns, &elements)) refuse("a matrix of {}x{} overflows 64 bits", rows, columns);
  return elements;
}

}  // namespace gemmsmith::workload
