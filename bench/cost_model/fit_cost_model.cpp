// Fits the Hopper cost model to timings, and shows which variants an untuned plan gains most from.
//
//     gemmsmith bench bench/cost_model/training.csv --every-kernel --json timings.json     (on an H100)
//     fit_cost_model bench/cost_model/training.csv timings.json
#include <fmt/format.h>

#include <bit>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <regex>
#include <set>

#include "cuda/catalog.hpp"
#include "cuda/hopper/cost_model.hpp"
#include "support/fail.hpp"
#include "workload/workload.hpp"

namespace {

using namespace gemmsmith;
using namespace gemmsmith::detail;
using namespace gemmsmith::detail::cuda;
using hopper::Costs;
using Coefficients = std::array<double, sizeof(Costs) / sizeof(double)>;

struct Timing {
  std::string kernel;
  std::string variant;
  bool tuning_only;
  Task task;
  hopper::Settings settings;
  Schedule schedule;
  double seconds;

  [[nodiscard]] double estimate(const Costs& costs) const {
    return estimate_seconds(h100, task, settings, schedule, costs);
  }
};

struct Sweep {
  std::string label;
  std::vector<Timing> timings;  ///< The fastest first.
};

Sweep sweep_of(workload::Entry entry, const nlohmann::json& record, Families families) {
  Problem& problem = entry.problem;
  if (entry.packs_b) problem.b = packed_layout(problem.b.type, weight_packing(bits_of(problem.b.type)), problem.k);
  std::map<std::string, double> measured;
  for (const auto& kernel : record.at("kernels")) measured[kernel.at("kernel")] = kernel.at("us").get<double>() / 1e6;

  const Task task = normalise(problem, max_alignment);
  Sweep sweep{workload::label_of(problem), {}};
  for (const Candidate& candidate :
       Request{
           .task = task, .limits = {.processors = h100.multiprocessors}, .is_exhaustive = true, .families = families}
           .candidates()) {
    const bool is_swapped = candidate.family->name() == "swap";
    const Candidate& own = is_swapped ? *candidate.inner : candidate;
    if (own.family->name() != "hopper" || !measured.contains(candidate.name())) continue;
    const Task own_task = is_swapped ? transposed(task) : task;
    const auto settings = own.configuration.as<hopper::Settings>();
    sweep.timings.push_back(
        {candidate.name(),
         concat("method ", int{settings.shape.method}, ": ",
                std::regex_replace(own.name(), std::regex("-(stages|split|streamk|band|hilbert|lead)[0-9]*"), "")),
         candidate.tuning_only, own_task, settings, make_schedule(own_task, settings), measured[candidate.name()]});
  }
  std::ranges::sort(sweep.timings, {}, &Timing::seconds);
  std::erase_if(sweep.timings,
                [slow = 2.5 * sweep.timings.at(0).seconds](const Timing& timing) { return timing.seconds > slow; });
  return sweep;
}

/// The error of the estimates, most of it near the top of each ranking, plus the time lost by following them.
double loss_of(const std::vector<Sweep>& sweeps, const Costs& costs) {
  double loss = 0;
  // A coefficient that the timings say little about stays near its present value.
  for (std::size_t index = 0; index < std::tuple_size_v<Coefficients>; ++index) {
    loss +=
        0.003 *
        std::pow(std::log(std::bit_cast<Coefficients>(costs)[index] / std::bit_cast<Coefficients>(Costs{})[index]), 2);
  }
  for (const Sweep& sweep : sweeps) {
    const double best = sweep.timings.front().seconds;
    double weights = 0;
    double errors = 0;
    double squares = 0;
    double chances = 0;
    double regret = 0;
    for (const Timing& timing : sweep.timings) {
      const double estimate = timing.estimate(costs);
      const double error = 2 * (estimate - timing.seconds) / (estimate + timing.seconds);
      const double nearness = best / timing.seconds;
      const double weight = nearness * nearness * nearness * nearness;
      const double chance = std::pow(best / estimate, 40);
      weights += weight;
      errors += weight * error;
      squares += weight * error * error;
      chances += chance;
      regret += chance * (1 - nearness);
    }
    // An error that all candidates share changes no choice, so it counts little.
    loss += squares / weights - 0.8 * (errors / weights) * (errors / weights) + 0.2 * regret / chances;
  }
  return loss / static_cast<double>(sweeps.size());
}

Costs fit(const std::vector<Sweep>& sweeps) {
  std::mt19937 engine(1);
  std::normal_distribution<double> normal;
  auto best = std::bit_cast<Coefficients>(Costs{});
  double least = loss_of(sweeps, Costs{});
  for (int trial = 0; trial < 8000; ++trial) {
    Coefficients changed = best;
    const double spread = std::pow(0.3, 1 + trial % 4);
    for (int change = 0; change <= trial % 3; ++change)
      changed[engine() % changed.size()] *= std::exp(spread * normal(engine));
    if (const double loss = loss_of(sweeps, std::bit_cast<Costs>(changed)); loss < least) {
      least = loss;
      best = changed;
    }
  }
  fmt::print("loss {:.5f}, from {:.5f}, with Costs{{{:.3g}}}\n", least, loss_of(sweeps, Costs{}),
             fmt::join(best, ", "));
  return std::bit_cast<Costs>(best);
}

/// The geometric mean of the speed of the model's choice among `allowed` timings, over that of the fastest kernel.
template <class Predicate>
double share_with(const std::vector<Sweep>& sweeps, const Costs& costs, Predicate allowed, bool prints = false) {
  double logarithms = 0;
  for (const Sweep& sweep : sweeps) {
    const auto chosen = std::ranges::min_element(
        sweep.timings, {}, [&](const Timing& timing) { return allowed(timing) ? timing.estimate(costs) : 1e9; });
    const double share = allowed(*chosen) ? sweep.timings.front().seconds / chosen->seconds : 0.3;
    if (prints)
      fmt::print("{:<36} {:.3f} {}, not {}\n", sweep.label, share, chosen->kernel, sweep.timings.front().kernel);
    logarithms += std::log(share);
  }
  return std::exp(logarithms / static_cast<double>(sweeps.size()));
}

void suggest_variants(const std::vector<Sweep>& sweeps, const Costs& costs) {
  std::set<std::string> others;
  for (const Sweep& sweep : sweeps) {
    for (const Timing& timing : sweep.timings) others.insert(timing.variant);
  }
  for (std::set<std::string> kept; kept.size() < 26;) {
    const auto share_adding = [&](const std::string& variant) {
      return share_with(sweeps, costs, [&](const Timing& timing) {
        return timing.variant == variant || kept.contains(timing.variant);
      });
    };
    const std::string next = std::ranges::max(others, {}, share_adding);
    fmt::print("with {:<40} {:.3f}\n", next, share_adding(next));
    kept.insert(others.extract(next));
  }
}

}  // namespace

int main(int count, char** arguments) try {
  Gpu gpu(nullptr, h100);
  const auto families = make_catalog(gpu);
  std::vector<Sweep> sweeps;
  for (int index = 1; index + 1 < count; index += 2) {
    const std::vector<workload::Entry> entries = workload::read(arguments[index]);
    auto entry = entries.begin();
    for (const auto& record : nlohmann::json::parse(std::ifstream(arguments[index + 1]))) {
      if (entry != entries.end()) sweeps.push_back(sweep_of(*entry++, record, families));
    }
  }
  const auto is_untuned = [](const Timing& timing) { return !timing.tuning_only; };
  fmt::print("the untuned choice reaches {:.3f} of the fastest kernel\n",
             share_with(sweeps, Costs{}, is_untuned, true));
  const Costs costs = fit(sweeps);
  fmt::print("with those costs it would reach {:.3f}\n", share_with(sweeps, costs, is_untuned));
  suggest_variants(sweeps, costs);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
