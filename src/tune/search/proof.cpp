#include "tune/search/proof.hpp"

#include <algorithm>

#include "support/integers.hpp"
#include "tune/search/result_check.hpp"

namespace gemmsmith::detail {
namespace {

const Family* unproven_family(const Candidate& candidate) {
  if (candidate.family->needs_proof()) return candidate.family;
  return candidate.inner ? unproven_family(*candidate.inner) : nullptr;
}

/// Of what decides the main loop's code. The epilogue is shared with proven families.
std::uint64_t likeness_of(const Task& task, const Candidate& candidate) {
  std::uint64_t hash = hash_bytes(candidate.name());
  const auto add = [&](const Layout& layout) {
    hash = mix(hash, 2 * static_cast<std::uint64_t>(layout.type) + (layout.column_stride == 1 ? 1 : 0));
  };
  for (const Layout& layout : {task.a, task.b, task.d}) add(layout);
  for (const Auxiliary& auxiliary : task.formula.auxiliaries) add(auxiliary.layout);
  return mix(hash, task.b.packing);
}

}  // namespace

void Proofs::require(const Backend& backend, const Task& task, const Candidate& candidate, const Kernel& kernel) {
  const Family* const family = unproven_family(candidate);
  if (family == nullptr || task.multiply_adds() == 0) return;
  const std::uint64_t likeness = likeness_of(task, candidate);
  if (const std::scoped_lock lock(mutex_); given_.contains(likeness)) return;

  Task corner = task;
  corner.m = std::min<std::int64_t>(task.m, 264);
  corner.n = std::min<std::int64_t>(task.n, 264);
  corner.k = std::min<std::int64_t>(task.k, 520);
  const Candidate general =
      general_candidate({task, {.processors = backend.processors(0)}, false, varying_order, backend.families()});
  const std::unique_ptr<TrialQueue> queue = backend.make_trial_queue();
  const ScratchSource source = [&](std::size_t bytes) -> std::shared_ptr<void> {
    return {backend.allocate(bytes), [&](void* memory) { backend.release(memory); }};
  };
  TrialOperands operands(corner, *queue, source, 0, std::max(candidate.workspace_bytes, general.workspace_bytes));
  const std::string fault =
      ResultCheck(backend, corner, operands, *general.family->build(task, general)).fault_of(kernel);
  if (!fault.empty()) {
    family->withdraw();
    fail(Status::device_error, candidate.name(),
         " is wrong on this device, so its family is no longer offered: ", fault);
  }
  // A product of less than a tile proves little for the next.
  if (std::min({task.m, task.n, task.k}) < 8 && task.multiply_adds() < 1e6) return;
  const std::scoped_lock lock(mutex_);
  given_.insert(likeness);
}

}  // namespace gemmsmith::detail
