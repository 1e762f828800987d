// The numbers by which a launch is described to a correction of its estimate.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "cuda/runtime/hardware.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda {

/// A change to what is added, or to its order, needs a new fit of the corrections.
class Traits {
 public:
  static constexpr std::size_t capacity = 56;

  /// Starts with those of the product itself.
  Traits(const Hardware& hardware, const Task& task);

  /// Sizes and ratios, which must be positive. Their logarithms are kept.
  template <class... Numbers>
  void add_sizes(Numbers... sizes) {
    (add(logarithm(static_cast<float>(sizes))), ...);
  }
  template <class... Flags>
  void add_flags(Flags... flags) {
    (add(flags ? 1.0F : 0.0F), ...);
  }

  /// Zeros follow those that were added.
  [[nodiscard]] const std::array<float, capacity>& values() const { return values_; }

 private:
  /// To base 2, and within 0.01. The library's would take longer than the estimate itself.
  static float logarithm(float value) {
    const auto bits = std::bit_cast<std::int32_t>(value);
    const float fraction = static_cast<float>(bits & 0x7FFFFF) * 0x1p-23F;
    return static_cast<float>((bits >> 23) - 127) + fraction * (1.346F - 0.346F * fraction);
  }
  void add(float value) { values_.at(count_++) = value; }

  std::array<float, capacity> values_{};
  std::size_t count_ = 0;
};

}  // namespace gemmsmith::detail::cuda
