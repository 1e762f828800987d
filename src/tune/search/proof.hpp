// Checks kernels on first use, for the families that could not be tested on real hardware.
#pragma once

#include <cstdint>
#include <unordered_set>

#include "backend/backend.hpp"
#include "support/lock.hpp"

namespace gemmsmith::detail {

class Proofs {
 public:
  /// Does nothing unless a family of the candidate needs proof, and none like it has been given. If the kernel differs
  /// from the general one on a corner of the product, withdraws that family and throws.
  void require(const Backend& backend, const Task& task, const Candidate& candidate, const Kernel& kernel);

 private:
  ForkSafeMutex mutex_;
  std::unordered_set<std::uint64_t> given_;
};

}  // namespace gemmsmith::detail
