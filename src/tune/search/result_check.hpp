// The numerical check that a candidate must pass before it can win.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "backend/staging_adapter.hpp"
#include "tune/search/trial_operands.hpp"

namespace gemmsmith::detail {

/// Compares kernels with one that is trusted, both as they are timed and with an alpha and a beta.
class ResultCheck {
 public:
  /// `task` may be a corner of the one that the operands and kernels were made for.
  ResultCheck(const Backend& backend, const Task& task, TrialOperands& operands, const Kernel& trusted);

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
  Task task_;
  TrialOperands& operands_;
  std::vector<Case> cases_;
};

/// Checks the candidates of a search against the general kernel. If that is slow, it vouches for the untuned kernel on
/// a corner of the product, which then stands in for it until a candidate disagrees.
class Referee {
 public:
  Referee(const Backend& backend, const Task& task, TrialOperands& operands, const Kernel& general,
          double general_seconds, const Kernel& untuned);

  [[nodiscard]] std::string fault_of(const Kernel& kernel);
  /// Whether the untuned kernel stood in, and was contradicted.
  [[nodiscard]] bool has_lost_trust() const { return has_lost_trust_; }

 private:
  const Backend& backend_;
  const Task& task_;
  TrialOperands& operands_;
  const Kernel& general_;
  const Kernel* stand_in_ = nullptr;
  bool has_lost_trust_ = false;
  std::optional<ResultCheck> check_;
};

}  // namespace gemmsmith::detail
