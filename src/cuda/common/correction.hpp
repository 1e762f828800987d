// What the cost models miss, learned from the same timings: a small network turns the traits of a launch into a factor
// on its estimate.
#pragma once

#include <array>

#include "cuda/common/traits.hpp"

namespace gemmsmith::detail::cuda {

/// bench/cost_model/fit_corrections.py has the same network, and writes the weights in the order of these members.
struct Correction {
  template <std::size_t Inputs, std::size_t Outputs>
  struct Layer {
    std::array<std::array<float, Outputs>, Inputs> weights;
    std::array<float, Outputs> biases;
  };

  Layer<Traits::capacity, 48> first;
  Layer<48, 24> second;
  std::array<float, 24> last_weights;
  float last_bias;

  /// Between a half and two, however unlike the fitted launches this one is.
  [[nodiscard]] double factor(const Traits& traits) const;
};

enum CorrectedKernel : unsigned char {
  hopper_kernel,
  multistage_kernel,
  direct_kernel,
  outer_kernel,
  ordinary_hopper_kernel
};
using Corrections = std::array<Correction, 5>;  ///< Indexed by CorrectedKernel.

const Corrections& h100_corrections();

}  // namespace gemmsmith::detail::cuda
