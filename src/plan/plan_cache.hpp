// The most recently used plans of one device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "plan/prepared.hpp"
#include "support/lock.hpp"

namespace gemmsmith::detail {

/// Set-associative, so its size is fixed and a miss costs no more than a hit. Evicting a plan frees only host memory:
/// compiled modules belong to the back end, because a captured graph may still hold them.
class PlanCache {
 public:
  static constexpr std::size_t ways = 8;
  static constexpr std::size_t sets = 512;

  /// Everything besides the task that the choice of a kernel depends on.
  struct Circumstances {
    Limits limits;
    int catalog_revision = 0;
    unsigned tuning_revision = 0;
    double tolerance = 0;  ///< How far away in m a tuning result may be, which tells the ways of planning apart.

    bool operator==(const Circumstances&) const = default;
  };

  [[nodiscard]] std::shared_ptr<const Prepared> find(const Task& task, const Circumstances& circumstances);
  void insert(std::shared_ptr<const Prepared> plan, const Circumstances& circumstances);

 private:
  struct Entry {
    std::uint64_t hash = 0;
    std::uint64_t last_use = 0;
    Circumstances circumstances{};
    std::shared_ptr<const Prepared> plan{};
  };
  using Set = std::array<Entry, ways>;

  ForkSafeMutex mutex_;
  std::uint64_t clock_ = 0;
  std::vector<Set> sets_ = std::vector<Set>(sets);
};

}  // namespace gemmsmith::detail
