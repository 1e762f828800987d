// Chooses a kernel for a problem from one device's catalog.
#pragma once

#include <memory>
#include <string>

#include "core/backend.hpp"
#include "gemmsmith/plan.hpp"
#include "plan/plan_cache.hpp"
#include "plan/prepared.hpp"

namespace gemmsmith::detail {

class Planner {
 public:
  explicit Planner(const Backend& backend) : backend_(backend) {}

  [[nodiscard]] std::shared_ptr<const Prepared> plan(const Problem& problem, const PlanOptions& options);
  [[nodiscard]] Explanation explain(const Problem& problem, const Limits& limits) const;

 private:
  [[nodiscard]] Request request_for(const Task& task, const Limits& limits, bool is_exhaustive) const;
  [[nodiscard]] Limits resolve(const Limits& limits) const;
  [[nodiscard]] SummationOrder invariant_order(const Task& task) const;
  [[nodiscard]] std::shared_ptr<const Prepared> plan_by_estimate(const Task& task, const Limits& limits) const;
  [[nodiscard]] std::shared_ptr<const Prepared> plan_by_name(const Task& task, const Limits& limits,
                                                             const std::string& name) const;

  const Backend& backend_;
  PlanCache cache_;
};

}  // namespace gemmsmith::detail
