#include "plan/plan_cache.hpp"

#include <algorithm>

namespace gemmsmith::detail {

std::shared_ptr<const Prepared> PlanCache::find(const Task& task, const Circumstances& circumstances) {
  const std::uint64_t hash = hash_of(task);
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : sets_[hash % sets]) {
    if (entry.hash == hash && entry.plan && entry.circumstances == circumstances && entry.plan->task == task) {
      entry.last_use = ++clock_;
      return entry.plan;
    }
  }
  return nullptr;
}

void PlanCache::insert(std::shared_ptr<const Prepared> plan, const Circumstances& circumstances) {
  // After the swap this holds the evicted plan, which is then freed outside the lock.
  Entry entry{.hash = hash_of(plan->task), .circumstances = circumstances, .plan = std::move(plan)};
  const std::scoped_lock lock(mutex_);
  entry.last_use = ++clock_;
  Set& set = sets_[entry.hash % sets];
  std::swap(entry, *std::ranges::min_element(set, {}, &Entry::last_use));
}

}  // namespace gemmsmith::detail
