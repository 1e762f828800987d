// What the tools that time planning share.
#pragma once

#include <chrono>
#include <cstdint>

#include "gemmsmith/gemmsmith.hpp"

namespace gemmsmith::bench {

template <class Action>
double seconds_of(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline Problem linear_layer(const Device& device, std::int64_t m, std::int64_t n, std::int64_t k) {
  const DType type = device.kind() == Device::Kind::cuda ? DType::bf16 : DType::f32;
  return {.m = m,
          .n = n,
          .k = k,
          .a = Layout::row_major(type, k),
          .b = Layout::column_major(type, k),
          .d = Layout::row_major(type, n)};
}

}  // namespace gemmsmith::bench
