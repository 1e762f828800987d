// What a task may have beyond a strided product. Each family declares the features that it has heard of, and is asked
// about no task with another.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace gemmsmith::detail {

enum class Feature : std::uint8_t {
  pointer_arrays,
  packing,
  quantization,   ///< Scales, zero points or group sums of A or B.
  epilogue,       ///< A bias, post-ops, D's scale or zero point, or a choice of overflow or rounding.
  extra_outputs,  ///< The pre-activation, amax, or the sums of A's rows or B's columns.
  triangle,
  mirror,
  tensor_scales,
  groups,
  gather,  ///< A's rows, or B's columns, are read through an index.
  gate,
  gate_gradient,
  output_scale,
  // Only adapters make tasks with these.
  pieces,
  skip_flag,
};

class Features {
 public:
  constexpr Features(std::initializer_list<Feature> features = {}) {
    for (const Feature feature : features) add(feature);
  }

  constexpr void add(Feature feature, bool is_present = true) { bits_ |= is_present ? bit(feature) : 0; }
  [[nodiscard]] constexpr Features with(const Features& others) const {
    Features both = *this;
    both.bits_ |= others.bits_;
    return both;
  }

  /// Names one of these that `supported` lacks, as a family's reason for rejecting a task. Empty if it lacks none.
  [[nodiscard]] std::string_view beyond(const Features& supported) const;

 private:
  static constexpr unsigned bit(Feature feature) { return 1U << static_cast<unsigned>(feature); }

  unsigned bits_ = 0;
};

/// The formula that every device computes. A feature that is added later does not join it.
inline constexpr Features formula_features{Feature::quantization, Feature::epilogue, Feature::extra_outputs};
/// What a kernel's epilogue can take one element at a time, beyond that formula.
inline constexpr Features elementwise_features{Feature::tensor_scales, Feature::gate_gradient};
/// That formula, on operands in any kind of layout.
inline constexpr Features dense_features = formula_features.with({Feature::pointer_arrays, Feature::packing});

}  // namespace gemmsmith::detail
