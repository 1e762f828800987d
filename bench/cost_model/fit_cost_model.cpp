// Fits the CUDA cost models to the output of time_candidates on an H100, and writes the coefficients into their header.
// Every fifth problem is held out, to show how the fit does on others. It also writes what fit_corrections.py reads.
//
//     fit_cost_model timings.txt src/cuda/common/costs.hpp traits.txt [ROUNDS [ONLY]]
//
// With ONLY, the number of a CorrectedKernel, it changes no coefficient that a timing of another kernel depends on.
#include <fmt/format.h>
#include <fmt/os.h>
#include <fmt/ranges.h>

#include <bit>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <regex>
#include <sstream>

#include "backend/staging_adapter.hpp"
#include "bench/cost_model/problems.hpp"
#include "cuda/common/corrected_family.hpp"

namespace {

using namespace gemmsmith;
using namespace gemmsmith::detail;
using namespace gemmsmith::detail::cuda;
using Coefficients = std::array<double, sizeof(Costs) / sizeof(double)>;

/// One family's part of a candidate.
struct Link {
  const CudaFamily* family;
  Task task;
  Configuration configuration;
  double repeats;
};

struct Timing {
  std::string kernel;
  double seconds;
  std::vector<Link> links{};
  double estimate = 0;

  [[nodiscard]] const CorrectedFamily* corrected_family() const {
    return dynamic_cast<const CorrectedFamily*>(links.back().family);
  }
  /// The number of its correction, or else -1.
  [[nodiscard]] int correction() const {
    return corrected_family() == nullptr ? -1 : int{corrected_family()->kernel_for(links.back().task)};
  }

  void update(const Costs& costs) {
    estimate = 0;
    for (const Link& link : links)
      estimate += link.repeats * link.family->own_seconds(link.task, link.configuration, costs);
  }
};

struct Contest {
  std::uint64_t number;
  std::string label;
  std::vector<Timing> timings{};  ///< The fastest first.

  [[nodiscard]] const Timing& choice() const { return *std::ranges::min_element(timings, {}, &Timing::estimate); }
  [[nodiscard]] double share_of_best() const { return timings.front().seconds / choice().seconds; }

  /// What a choice by slightly noisy estimates loses, and how far the estimates are off.
  [[nodiscard]] double loss() const {
    double weights = 0;
    double regret = 0;
    double error = 0;
    for (const Timing& timing : timings) {
      const double miss = std::log(timing.estimate / timing.seconds);
      const double lost = std::log(timing.seconds / timings.front().seconds);
      const double weight = std::exp(-24 * (miss + lost));
      weights += weight;
      regret += weight * (lost + 2 * lost * lost);
      error += std::sqrt(miss * miss + 0.0025);
    }
    return regret / weights + 0.5 * error / static_cast<double>(timings.size());
  }
};

Timing timing_of(Task task, const Candidate& candidate, double seconds) {
  Timing timing{candidate.name(), seconds};
  double repeats = 1;
  for (const Candidate* link = &candidate; link != nullptr; link = link->inner.get()) {
    if (const auto* const family = dynamic_cast<const CudaFamily*>(link->family)) {
      repeats *= family->repeats(task, link->configuration);
      timing.links.push_back({family, task, link->configuration, repeats});
    }
    task = link->family->subproblem(task, *link);
  }
  return timing;
}

std::vector<Contest> read_contests(const char* path, Families families) {
  std::map<std::uint64_t, std::map<std::string, double>> measured;
  std::ifstream file(path);
  std::string kernel;
  double microseconds = 0;
  for (std::uint64_t number = 0; file >> number >> kernel >> microseconds;)
    measured[number][kernel] = microseconds / 1e6;
  if (measured.empty()) throw std::invalid_argument(fmt::format("{} holds no timings", path));

  std::vector<Contest> contests;
  for (const auto& [number, times] : measured) {
    const Task task = normalise(bench::ProblemDrawer(number).draw(), max_alignment);
    Contest contest{number, fmt::format("{} {}", number, describe(task))};
    for (const Candidate& candidate : bench::all_candidates(task, h100, families)) {
      // A staging adapter's estimate holds more than its chain of families does.
      if (candidate.tuning_only || dynamic_cast<const StagingAdapter*>(candidate.family) != nullptr) continue;
      if (const auto found = times.find(candidate.name()); found != times.end())
        contest.timings.push_back(timing_of(task, candidate, found->second));
    }
    std::ranges::sort(contest.timings, {}, &Timing::seconds);
    if (!contest.timings.empty()) contests.push_back(std::move(contest));
  }
  return contests;
}

/// The timings whose estimates depend on a coefficient. Estimating only those again makes fitting much quicker.
std::vector<Timing*> dependents_of(std::size_t index, std::vector<Contest>& contests) {
  auto changed = std::bit_cast<Coefficients>(h100_costs);
  changed[index] *= 2;
  std::vector<Timing*> dependents;
  for (Contest& contest : contests) {
    for (Timing& timing : contest.timings) {
      Timing other = timing;
      other.update(std::bit_cast<Costs>(changed));
      timing.update(h100_costs);
      if (other.estimate != timing.estimate) dependents.push_back(&timing);
    }
  }
  return dependents;
}

/// Coordinate descent. A coefficient that the timings say little about stays near where it was.
Costs fit(std::vector<Contest>& contests, int rounds, std::optional<int> only) {
  const auto start = std::bit_cast<Coefficients>(h100_costs);
  const auto loss = [&](const Coefficients& coefficients) {
    double total = 0;
    for (std::size_t index = 0; index < start.size(); ++index)
      total += 0.3 * std::pow(std::log(coefficients[index] / start[index]), 2);
    for (const Contest& contest : contests) total += contest.loss();
    return total;
  };
  std::vector<std::vector<Timing*>> dependents(start.size());
  for (std::size_t index = 0; index < start.size(); ++index) dependents[index] = dependents_of(index, contests);
  Coefficients best = start;
  Coefficients steps;
  steps.fill(0.25);
  double least = loss(best);
  for (std::size_t turn = 0; turn < static_cast<std::size_t>(rounds) * best.size(); ++turn) {
    const std::size_t index = turn % best.size();
    if (only && !std::ranges::all_of(dependents[index], [&](const Timing* one) { return one->correction() == *only; }))
      continue;
    Coefficients trial = best;
    trial[index] *= std::exp(steps[index]);
    std::vector<double> before;
    for (Timing* const timing : dependents[index]) {
      before.push_back(timing->estimate);
      timing->update(std::bit_cast<Costs>(trial));
    }
    if (const double found = loss(trial); found < least) {
      std::tie(best, least) = std::pair(trial, found);
      steps[index] *= 1.4;
    } else {
      for (std::size_t place = 0; place < before.size(); ++place) dependents[index][place]->estimate = before[place];
      steps[index] *= -0.7;
    }
  }
  return std::bit_cast<Costs>(best);
}

void report(std::string_view title, std::vector<Contest>& contests, const Costs& costs, std::size_t worst_listed) {
  std::multimap<double, const Contest*> by_share;
  double logarithms = 0;
  for (Contest& contest : contests) {
    for (Timing& timing : contest.timings) timing.update(costs);
    logarithms += std::log(by_share.emplace(contest.share_of_best(), &contest)->first);
  }
  fmt::print("{}: on {} problems the choice has {:.3f} of the best kernel's speed, and {} are under 0.8\n", title,
             contests.size(), std::exp(logarithms / static_cast<double>(contests.size())),
             std::distance(by_share.begin(), by_share.lower_bound(0.8)));
  for (const auto& [share, contest] : by_share) {
    if (worst_listed-- == 0) break;
    fmt::print("  {:.2f} {}\n", share, contest->label);
    for (const Timing* const timing : {&contest->choice(), &contest->timings.front()})
      fmt::print("       {} takes {:.1f} us, estimated at {:.1f}\n", timing->kernel, 1e6 * timing->seconds,
                 1e6 * timing->estimate);
  }
}

/// The header's first numbers outside comments are the coefficients, in their order.
void write_header(const char* path, const Costs& costs) {
  std::stringstream file;
  file << std::ifstream(path).rdbuf();
  std::string rest = file.str();
  std::string text;
  const std::regex token(R"(//.*|([={,] ?)[0-9][0-9.e+-]*)");
  for (const double coefficient : std::bit_cast<Coefficients>(costs)) {
    for (bool is_number = false; !is_number;) {
      std::smatch match;
      if (!std::regex_search(rest, match, token))
        throw std::invalid_argument(fmt::format("{} has too few numbers", path));
      is_number = match[1].matched;
      text += match.prefix().str() + (is_number ? fmt::format("{}{:.4g}", match.str(1), coefficient) : match.str());
      rest = match.suffix();
    }
  }
  std::ofstream(path) << text << rest;
}

/// A line for each timing: its problem's number, the kernel, its microseconds, their estimate, the part of that which
/// is corrected, the correction's number or else -1, and the traits.
void write_traits(fmt::ostream& file, const std::vector<Contest>& contests, const Costs& costs) {
  for (const Contest& contest : contests) {
    for (const Timing& timing : contest.timings) {
      const Link& link = timing.links.back();
      const auto* const family = timing.corrected_family();
      Traits traits(h100, link.task);
      const double own = family == nullptr ? 0 : family->estimate(link.task, link.configuration, costs, &traits);
      file.print("{} {} {:.5g} {:.5g} {:.5g} {} {:.5g}\n", contest.number, timing.kernel, 1e6 * timing.seconds,
                 1e6 * timing.estimate, 1e6 * link.repeats * own, timing.correction(), fmt::join(traits.values(), " "));
    }
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 4) throw std::invalid_argument("usage: fit_cost_model TIMINGS HEADER TRAITS [ROUNDS [ONLY]]");
  Gpu gpu(nullptr, h100);
  const auto families = make_catalog(gpu);
  std::vector<Contest> fitted;
  std::vector<Contest> held_out;
  for (Contest& contest : read_contests(arguments[1], families))
    (contest.number % 5 == 0 ? held_out : fitted).push_back(std::move(contest));
  report("before", held_out, h100_costs, 0);
  const Costs costs = fit(fitted, count > 4 ? std::stoi(arguments[4]) : 30,
                          count > 5 ? std::optional(std::stoi(arguments[5])) : std::nullopt);
  report("fitted", fitted, costs, 25);
  report("held out", held_out, costs, 5);
  write_header(arguments[2], costs);
  fmt::ostream traits = fmt::output_file(arguments[3]);
  write_traits(traits, fitted, costs);
  write_traits(traits, held_out, costs);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
