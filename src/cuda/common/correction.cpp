#include "cuda/common/correction.hpp"

#include <bit>
#include <cmath>
#include <numeric>

namespace gemmsmith::detail::cuda {
namespace {

/// Left to itself, the compiler vectorises along the inputs, which takes five times as long.
using Lanes = float __attribute__((vector_size(16)));

/// With the rectifier that follows it.
template <std::size_t Inputs, std::size_t Outputs>
std::array<float, Outputs> through(const Correction::Layer<Inputs, Outputs>& layer,
                                   const std::array<float, Inputs>& inputs) {
  using Sums = std::array<Lanes, Outputs * sizeof(float) / sizeof(Lanes)>;
  auto sums = std::bit_cast<Sums>(layer.biases);
#pragma GCC unroll 2
  for (std::size_t input = 0; input < Inputs; ++input) {
    const auto weights = std::bit_cast<Sums>(layer.weights[input]);
#pragma GCC unroll 12
    for (std::size_t index = 0; index < sums.size(); ++index) sums[index] += inputs[input] * weights[index];
  }
  for (Lanes& sum : sums) sum = sum > 0 ? sum : 0;
  return std::bit_cast<std::array<float, Outputs>>(sums);
}

}  // namespace

double Correction::factor(const Traits& traits) const {
  const auto hidden = through(second, through(first, traits.values()));
  const float unbounded = std::inner_product(hidden.begin(), hidden.end(), last_weights.begin(), last_bias);
  return std::exp2(unbounded / (1 + std::abs(unbounded)));
}

const Corrections& h100_corrections() {
  static constexpr auto corrections = std::bit_cast<Corrections>(std::to_array({
#include "cuda/common/corrections.inc"
  }));
  return corrections;
}

}  // namespace gemmsmith::detail::cuda
