// The learned corrections of the CUDA cost models.
#include "cuda/common/correction.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "cuda/catalog.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail;
using namespace detail::cuda;

template <class Layer>
std::vector<double> rectified_outputs(const Layer& layer, const std::vector<double>& inputs) {
  std::vector<double> outputs(layer.biases.begin(), layer.biases.end());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    for (std::size_t input = 0; input < inputs.size(); ++input)
      outputs[output] += inputs[input] * layer.weights[input][output];
    outputs[output] = std::max(outputs[output], 0.0);
  }
  return outputs;
}

Traits traits_of_cube(std::int64_t side) {
  return {h100, normalise(Form{.a = DType::bf16}.tight(side, side, side), max_alignment)};
}

TEST(Corrections, AreTheNetworkThatWasFitted) {
  Traits traits = traits_of_cube(1000);
  traits.add_sizes(8.5, 0.7, 0.9, 0.2);
  for (const Correction& correction : h100_corrections()) {
    const std::vector<double> hidden = rectified_outputs(
        correction.second, rectified_outputs(correction.first, {traits.values().begin(), traits.values().end()}));
    double sum = correction.last_bias;
    for (std::size_t index = 0; index < hidden.size(); ++index) sum += hidden[index] * correction.last_weights[index];
    EXPECT_NEAR(correction.factor(traits), std::exp2(sum / (1 + std::abs(sum))), 1e-4);
  }
}

TEST(Corrections, AtMostHalveOrDoubleAnEstimate) {
  for (const double size : {0.0, 1e-30, 1e30}) {
    Traits traits = traits_of_cube(1 << 20);
    traits.add_sizes(size, size, size, size, size, size);
    for (const Correction& correction : h100_corrections()) {
      EXPECT_GE(correction.factor(traits), 0.5);
      EXPECT_LE(correction.factor(traits), 2);
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
