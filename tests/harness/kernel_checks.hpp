// Compares the kernels that a test picks by name with the reference.
#pragma once

#include <string>

#include "oracle/inputs.hpp"

namespace gemmsmith::test {

struct KernelChoice {
  std::string pattern = ".";  ///< A regular expression, which part of the name must match.
  bool includes_tuners = false;
  Limits limits{};
};

/// Returns how many it checked.
std::size_t check_kernels(const Device& device, const oracle::Inputs& inputs, const KernelChoice& choice);

}  // namespace gemmsmith::test
