#include "oracle/groups.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

namespace gemmsmith::oracle {
namespace {

using IndexLimits = std::numeric_limits<std::int32_t>;

/// The sizes of the groups, in any unit.
std::vector<double> shares_for(Spread spread, std::size_t groups, std::mt19937_64& engine) {
  std::vector<double> shares(groups);
  std::uniform_real_distribution<double> uniform(0.7, 1.3);
  std::ranges::generate(shares, [&] { return uniform(engine); });
  for (std::size_t group = 0; group < groups && spread == Spread::skewed; ++group)
    shares[group] *= group % 3 == 1 ? 0 : 1 / static_cast<double>(1 + group * group);
  if (spread == Spread::all_in_one) std::fill(shares.begin() + 1, shares.end(), 0);
  std::ranges::shuffle(shares, engine);
  return shares;
}

}  // namespace

std::int64_t grouped_extent(const Problem& problem) {
  return problem.grouping == Grouping::m ? problem.m : problem.grouping == Grouping::n ? problem.n : problem.k;
}

std::vector<std::int32_t> draw_group_ends(const Problem& problem, Spread spread, std::uint64_t seed) {
  const auto groups = static_cast<std::size_t>(problem.batch[0]);
  if (problem.grouping == Grouping::none || groups == 0) return {};
  std::mt19937_64 engine(seed);
  std::vector<double> shares = shares_for(spread, groups, engine);
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  const auto extent = static_cast<std::int32_t>(grouped_extent(problem));
  const std::int32_t filled = spread == Spread::skewed ? extent - (extent + 8) / 9 : extent;
  std::vector<std::int32_t> ends(groups);
  std::ranges::transform(shares, ends.begin(), [&](double share) {
    return static_cast<std::int32_t>(std::lround(share / shares.back() * filled));
  });
  if (spread == Spread::skewed && groups > 2) {
    // The last group to have two lines gives all but one of them to the group after it, or to none.
    for (std::size_t group = groups - 1; group > 0; --group) {
      if (ends[group] - ends[group - 1] < 2 || ends[group] - ends[group - 1] > filled / 2) continue;
      ends[group] = ends[group - 1] + 1;
      break;
    }
  }
  if (spread == Spread::malformed) {
    ends.front() = seed % 2 == 0 ? -3 : IndexLimits::min();
    if (groups > 2) ends[2] = ends[1] / 2;
    ends.back() = seed % 4 < 2 ? IndexLimits::max() : extent + 1;
    if (groups > 4) std::swap(ends[groups - 2], ends.back());
  }
  return ends;
}

std::vector<std::int32_t> draw_row_indices(const Problem& problem, Spread spread, std::uint64_t seed) {
  if (!problem.a_stored_rows || problem.m == 0) return {};
  std::mt19937_64 engine(~seed);
  const auto stored = static_cast<std::int32_t>(*problem.a_stored_rows);
  std::uniform_int_distribution<std::int32_t> any_row(0, stored - 1);
  std::vector<std::int32_t> indices(static_cast<std::size_t>(problem.m));
  std::ranges::generate(indices, [&] { return any_row(engine); });
  const std::array outside{-1, stored, IndexLimits::min(), IndexLimits::max()};
  for (std::size_t row = 0; row < indices.size() && spread == Spread::malformed; row += 3)
    indices[row] = outside[row % outside.size()];
  return indices;
}

std::vector<Slice> slices_of(std::span<const std::int32_t> ends, std::int64_t extent) {
  std::vector<Slice> slices;
  for (const std::int64_t end : ends) {
    const std::int64_t first = slices.empty() ? 0 : slices.back().end;
    slices.push_back({first, std::max(first, std::min(end, extent))});
  }
  return slices;
}

}  // namespace gemmsmith::oracle
