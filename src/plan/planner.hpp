// Chooses a kernel for a problem from one device's catalog: by name, else from the cache, else from a tuning result,
// else by tuning if asked to, else by estimate.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "backend/backend.hpp"
#include "gemmsmith/matmul.hpp"
#include "gemmsmith/plan.hpp"
#include "plan/plan_cache.hpp"
#include "plan/prepared.hpp"
#include "support/once_map.hpp"
#include "tune/search/proof.hpp"
#include "tune/store/results.hpp"

namespace gemmsmith::detail {

class Planner {
 public:
  explicit Planner(const Backend& backend) : backend_(backend) {}

  /// The tuner takes its operands from `allocator`, if that has functions.
  [[nodiscard]] std::shared_ptr<const Prepared> plan(const Problem& problem, const PlanOptions& options,
                                                     const Allocator& allocator = {});
  [[nodiscard]] Explanation explain(const Problem& problem, const Limits& limits) const;
  void precompile(std::span<const Problem> problems, const Limits& limits) const;

 private:
  // The factor in m within which a tuning result serves a plan. A plan that tunes does so if it finds none.
  static constexpr double exact_tolerance = 0;
  static constexpr double online_tolerance = 1.25;
  static constexpr double untuned_tolerance = 2;

  /// What the tuning results say about a task.
  struct TunedChoice {
    std::optional<Candidate> candidate{};
    std::optional<TuningResult> result{};
    std::string miss{};  ///< Why a result that exists does not apply.

    [[nodiscard]] std::string reason() const;
  };

  [[nodiscard]] Request request_for(const Task& task, const Limits& limits, bool is_exhaustive) const;
  [[nodiscard]] Limits resolve(const Limits& limits) const;
  [[nodiscard]] SummationOrder invariant_order(const Task& task) const;
  /// Throws with the general family's reason, if even that rejects the task.
  void check_support(const Task& task) const;
  [[nodiscard]] std::shared_ptr<const Prepared> prepare(const Task& task, const Candidate& candidate) const;
  [[nodiscard]] std::optional<Candidate> find_candidate(Request request, const std::string& name) const;
  /// Never empty.
  [[nodiscard]] Candidates untuned_candidates(const Task& task, const Limits& limits) const;
  [[nodiscard]] TunedChoice look_up_tuned(const TuningKey& key, double tolerance) const;
  [[nodiscard]] TunedChoice tune(const TuningKey& key, double tolerance, void* stream,
                                 const Allocator& allocator) const;
  [[nodiscard]] std::shared_ptr<const Prepared> plan_by_tuning(const TuningKey& key, TunedChoice tuned) const;
  [[nodiscard]] std::shared_ptr<const Prepared> plan_by_estimate(const Task& task, const Limits& limits) const;
  [[nodiscard]] std::shared_ptr<const Prepared> plan_by_name(const Task& task, const Limits& limits,
                                                             const std::string& name) const;

  const Backend& backend_;
  PlanCache cache_;
  mutable Proofs proofs_;
  mutable OnceMap<std::string, Candidate> namesakes_;
  mutable std::set<std::string> failed_searches_;  ///< Their keys. A SearchTurn guards it.
};

}  // namespace gemmsmith::detail
