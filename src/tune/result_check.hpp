// The numerical check that a candidate must pass before it can win.
#pragma once

#include <string>
#include <vector>

#include "core/backend.hpp"
#include "tune/trial_operands.hpp"

namespace gemmsmith::detail {

/// The general family's first, whatever the limit on workspace and the order of summation.
Candidate general_candidate(const Request& request);

/// Compares kernels with the back end's general one, both as they are timed and with an alpha and a beta.
class ResultCheck {
 public:
  ResultCheck(const Backend& backend, const Task& task, TrialOperands& operands, const Kernel& general);

  /// What is wrong with the kernel's results, or nothing.
  [[nodiscard]] std::string fault_of(const Kernel& kernel) const;

 private:
  struct Case {
    Scalar alpha;
    Scalar beta;
    std::vector<TrialOperands::Output> expected{};
  };

  [[nodiscard]] std::vector<TrialOperands::Output> result_of(const Kernel& kernel, const Case& one) const;

  const Backend& backend_;
  const Task& task_;
  TrialOperands& operands_;
  std::vector<Case> cases_;
};

}  // namespace gemmsmith::detail
