#include "tune/search/search.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <thread>

#include "support/log.hpp"
#include "tune/search/parallel_build.hpp"
#include "tune/search/race.hpp"
#include "tune/search/result_check.hpp"

namespace gemmsmith::detail {
namespace {

constexpr std::size_t max_trials = 256;
/// No cost model is so wrong that a candidate with this many times the lowest estimate wins.
constexpr double max_estimate_ratio = 6;

/// The chain of families that a candidate passes through.
std::vector<const Family*> route_of(const Candidate& candidate) {
  std::vector<const Family*> route;
  for (const Candidate* link = &candidate; link != nullptr; link = link->inner.get()) route.push_back(link->family);
  return route;
}

/// The untuned choice, then the others by estimate. Estimates compare better within a route than between routes, so
/// the two best of each route move forward, and a route's many others fall back.
Candidates shortlist(const Request& request, const Candidate& untuned) {
  Candidates candidates = request.candidates();
  std::ranges::stable_sort(candidates, {}, &Candidate::seconds);
  std::map<std::vector<const Family*>, int> seen;
  std::multimap<double, const Candidate*> by_promise;
  const std::string untuned_name = untuned.name();
  for (const Candidate& candidate : candidates) {
    if (candidate.seconds > max_estimate_ratio * untuned.seconds) break;
    const int place = seen[route_of(candidate)]++;
    if (candidate.seconds == untuned.seconds && candidate.name() == untuned_name) continue;
    by_promise.emplace(candidate.seconds * (place < 2 ? 0.7 : 1 + 0.005 * place), &candidate);
  }
  Candidates leading{untuned};
  for (const auto& [promise, candidate] : by_promise) {
    if (leading.size() < max_trials) leading.push_back(*candidate);
  }
  return leading;
}

/// The shortlist, after the general kernel if results are checked.
Candidates wanted_for(const Request& request, const Candidate& untuned, const TuningOptions& options) {
  Candidates wanted = shortlist(request, untuned);
  if (options.checks_results) wanted.insert(wanted.begin(), general_candidate(request));
  return wanted;
}

/// Those up to the untuned choice are built however long it takes.
auto build_wanted(const Task& task, const Candidates& wanted, const TuningOptions& options, double seconds) {
  std::vector<BuildOrder> orders;
  orders.reserve(wanted.size());
  for (const Candidate& candidate : wanted) orders.push_back({&task, &candidate});
  return build_in_parallel(orders, options.checks_results ? 2 : 1, seconds);
}

/// The candidates that were built, the untuned one first, and the general kernel that they are checked against.
struct Field {
  Candidates candidates;
  std::vector<std::shared_ptr<Kernel>> kernels;
  std::shared_ptr<Kernel> general;
  std::size_t workspace_bytes = 0;

  Field(const Request& request, const Candidate& untuned, const TuningOptions& options) {
    const Candidates wanted = wanted_for(request, untuned, options);
    const std::size_t first = options.checks_results ? 1 : 0;
    auto built = build_wanted(request.task, wanted, options, 0);
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      if (!built[index] && index <= first) fail(Status::device_error, wanted[index].name(), " failed to build");
      if (!built[index]) continue;
      workspace_bytes = std::max(workspace_bytes, wanted[index].workspace_bytes);
      if (index < first) {
        general = std::move(built[index]);
      } else {
        candidates.push_back(wanted[index]);
        kernels.push_back(std::move(built[index]));
      }
    }
  }

  /// For when the untuned choice is wrong: however slow, this one is right.
  void enter_general(const Request& request) {
    const Candidate candidate = general_candidate(request);
    if (request.required_order != varying_order && candidate.order != request.required_order) return;
    candidates.insert(candidates.begin() + 1, candidate);
    kernels.insert(kernels.begin() + 1, general);
  }
};

std::vector<Entrant> entrants_of(const Backend& backend, const Task& task, const Field& field,
                                 const TrialOperands& operands) {
  std::vector<Entrant> entrants;
  entrants.reserve(field.kernels.size());
  for (std::size_t index = 0; index < field.kernels.size(); ++index) {
    entrants.push_back({field.candidates[index].name(), [&, kernel = field.kernels[index].get()](std::size_t set) {
                          const Arguments& arguments = operands.arguments(set);
                          backend.launch(kernel, task, arguments, arguments.stream);
                        }});
  }
  return entrants;
}

/// The process that is searching. Unlike a mutex, it is free in a child that is forked meanwhile.
std::atomic<pid_t> searcher{0};

}  // namespace

SearchTurn::SearchTurn() {
  while (searcher.exchange(getpid()) == getpid()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
}
SearchTurn::~SearchTurn() { searcher = 0; }

void compile_leaders(const Request& request, const Candidate& untuned) {
  const Stopwatch watch;
  const TuningOptions options = tuning_options();
  build_wanted(request.task, wanted_for(request, untuned, options), options, options.compile_milliseconds / 1e3);
  log(Level::plans, "built the candidates for ", describe(request.task), " in ", watch.seconds(), " s");
}

Winner search(const Backend& backend, const Request& request, const Candidate& untuned, const ScratchSource& source) {
  const Stopwatch watch;
  const Task& task = request.task;
  const TuningOptions options = tuning_options();
  Field field(request, untuned, options);

  const std::unique_ptr<TrialQueue> queue = backend.make_trial_queue();
  TrialOperands operands(task, *queue, source, options.rotating_mebibytes, field.workspace_bytes);
  std::optional<Referee> check;
  if (field.general)
    check.emplace(backend, task, operands, *field.general, general_candidate(request).seconds, *field.kernels[0]);
  const auto is_right = [&](std::size_t index) {
    const std::string fault = check ? check->fault_of(*field.kernels[index]) : "";
    if (!fault.empty()) warn(field.candidates[index].name(), " is rejected for ", describe(task), ": ", fault);
    return fault.empty();
  };
  const bool untuned_is_right = is_right(0);
  if (!untuned_is_right) field.enter_general(request);

  Race race(*queue, operands.sets(), entrants_of(backend, task, field, operands), options);
  const std::vector<std::size_t> standings = race.standings();
  const auto leader = std::ranges::find_if(
      standings, [&](std::size_t index) { return index == 0 ? untuned_is_right : is_right(index); });
  if (leader == standings.end()) fail(Status::device_error, "no candidate that was timed passes the numerical check");
  Winner winner{untuned, race.seconds_of(0), race.seconds_of(0)};
  if (*leader != 0) {
    const Race::Duel duel = race.duel(*leader);
    winner.seconds = winner.untuned_seconds = duel.untuned_seconds;
    // The leader's check may have cast doubt on the untuned choice.
    if (duel.is_clear_win || !untuned_is_right || (check && check->has_lost_trust() && !is_right(0)))
      winner = {field.candidates[*leader], duel.seconds, duel.untuned_seconds};
  }
  log(Level::plans, "tuned ", describe(task), " in ", watch.seconds(), " s; ", standings.size(), " of ",
      field.kernels.size(), " candidates were timed on ", operands.sets(), " operand sets");
  return winner;
}

}  // namespace gemmsmith::detail
