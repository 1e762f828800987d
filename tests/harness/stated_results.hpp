// For tests whose results can be stated outright, without the reference.
#pragma once

#include <functional>
#include <vector>

#include "oracle/inputs.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {

/// The first matrix, by row and column.
void fill(oracle::HostOperand& operand, const std::function<double(std::int64_t, std::int64_t)>& value);
void fill(oracle::HostOperand& operand, double value);

/// Every element of A is `a`, and every one of B is `b`.
oracle::Inputs constants(const Problem& problem, double a, double b);

class StatedResults : public OnEachDevice {
 protected:
  void SetUp() override;

  /// D from the untuned plan, or from each candidate.
  std::vector<oracle::HostOperand> results(const oracle::Inputs& inputs, bool of_every_kernel = true,
                                           std::uint64_t seed = 0);
  /// Looks at the first and the last element of each candidate's D.
  void expect_everywhere(const oracle::Inputs& inputs, double value, double tolerance = 0);
  void expect_reference(const oracle::Inputs& inputs);
};

}  // namespace gemmsmith::test
