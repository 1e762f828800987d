#include "cuda/common/corrected_family.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

namespace gemmsmith::detail::cuda {
namespace {

// Planning must be quick, so only a family's first few untuned candidates are corrected, and none that is far behind.
constexpr std::size_t most_leaders = 8;

struct Scope {
  double reach;              ///< How many times the best estimate is still worth correcting.
  double longest_seconds;    ///< The fit saw hardly any longer launch, and the model alone chooses better there.
  std::int64_t short_k = 0;  ///< Up to this k, a long batch is corrected too: it behaves as a shorter one does.
};

constexpr double endless = std::numeric_limits<double>::infinity();
/// Indexed by CorrectedKernel. The outer kernel has a single candidate, whose estimate may be twice too high.
constexpr auto scopes =
    std::to_array<Scope>({{1.3, endless}, {1.3, 8e-4, 256}, {1.3, 8e-4}, {2, 8e-4}, {1.3, endless}});

struct Leader {
  Candidate* candidate = nullptr;
  double seconds = endless;
};

/// Those that an untuned plan could choose and that have the lowest estimates, in order.
template <std::size_t Count>
std::array<Leader, Count> leaders_of(const Request& request, std::span<Candidate> candidates) {
  std::array<Leader, Count> leaders{};
  for (Candidate& candidate : candidates) {
    const auto place = std::ranges::upper_bound(leaders, candidate.seconds, {}, &Leader::seconds);
    if (place == leaders.end() || candidate.tuning_only || !request.admits(candidate)) continue;
    std::shift_right(place, leaders.end(), 1);
    *place = {&candidate, candidate.seconds};
  }
  return leaders;
}

}  // namespace

void CorrectedFamily::list(const Request& request, Candidates& candidates) const {
  const Task& task = request.task;
  const CorrectedKernel kernel = kernel_for(task);
  const auto [reach, longest_seconds, short_k] = scopes[kernel];
  const std::size_t others = candidates.size();
  const double hopeless_seconds = reach * leaders_of<1>(request, candidates).front().seconds;
  list_uncorrected(request, hopeless_seconds, candidates);
  const std::span own = std::span(candidates).subspan(others);
  // What the models miss on other architectures is unknown.
  if (own.empty() || hardware().capability != h100.capability || task.multiply_adds() == 0) return;

  auto all_leaders = leaders_of<most_leaders>(request, own);
  const double too_slow = std::min(hopeless_seconds, reach * all_leaders.front().seconds);
  const std::span leaders(all_leaders.begin(), std::ranges::lower_bound(all_leaders, too_slow, {}, &Leader::seconds));
  const bool is_more_of_the_same = task.batch.count() > 1 && task.k <= short_k;
  if (leaders.empty() || (leaders.front().seconds > longest_seconds && !is_more_of_the_same)) return;
  const Traits of_product(hardware(), task);
  double largest_factor = 1;
  for (auto& [candidate, seconds] : leaders) {
    Traits traits = of_product;
    seconds = estimate(task, candidate->configuration, h100_costs, &traits);
    const double factor = h100_corrections()[kernel].factor(traits);
    seconds *= factor;
    largest_factor = std::max(largest_factor, factor);
  }
  // The rest must not overtake them for having escaped a correction.
  for (Candidate& candidate : own) candidate.seconds *= largest_factor;
  for (const auto& [candidate, seconds] : leaders) candidate->seconds = seconds;
}

}  // namespace gemmsmith::detail::cuda
