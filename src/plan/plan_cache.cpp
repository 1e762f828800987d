#include "plan/plan_cache.hpp"

#include <algorithm>

namespace gemmsmith::detail {
namespace {

void fetch(const void* start, std::size_t bytes) {
  constexpr std::size_t cache_line = 64;
  for (std::size_t offset = 0; offset < bytes; offset += cache_line)
    __builtin_prefetch(static_cast<const std::byte*>(start) + offset, 1);
}

}  // namespace

std::shared_ptr<const Prepared> PlanCache::find(const Task& task, const Circumstances& circumstances) {
  const std::uint64_t hash = hash_of(task);
  const std::scoped_lock lock(mutex_);
  Set& set = sets_[hash % sets];
  for (Entry& entry : set) {
    if (entry.hash == hash && entry.plan && entry.circumstances == circumstances && entry.plan->task == task) {
      entry.last_use = ++clock_;
      return entry.plan;
    }
  }
  // The plan that is about to be evicted has long left the core's caches, and waiting for it is a quarter of planning.
  if (const Prepared* const oldest = std::ranges::min_element(set, {}, &Entry::last_use)->plan.get()) {
    fetch(oldest, sizeof(Prepared));
    fetch(oldest->kernel.get(), sizeof(Task));  // Most kernels keep one.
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
