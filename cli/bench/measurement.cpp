#include "cli/bench/measurement.hpp"

#include <fmt/core.h>

#include <chrono>
#include <numeric>
#include <random>

namespace gemmsmith::cli {
namespace {

/// Short samples make pairs that see the same clock speed and the same neighbours.
constexpr double sample_seconds = 2e-3;
constexpr std::size_t min_rounds = 7;
constexpr std::size_t max_rounds = 2000;

Call call_of(const Plan& plan) {
  return [plan](const Operands& operands, const Stream& stream) { plan.run(operands, stream); };
}

/// Times calls on one fixture.
struct Race {
  const Timer& timer;
  const oracle::DeviceFixture& fixture;

  /// The samples of each call, taken in rounds of shuffled order for about `seconds`.
  [[nodiscard]] std::vector<std::vector<double>> interleave(std::span<const Call> calls, double seconds) const {
    std::vector<Sampler> samplers;
    samplers.reserve(calls.size());
    for (const Call& call : calls) {
      const Sampler probe = timer.sampler(fixture, call, 1);
      const double first = probe();
      const double once = std::max(first < sample_seconds ? std::min(probe(), probe()) : first, 1e-8);
      samplers.push_back(timer.sampler(fixture, call, static_cast<std::size_t>(sample_seconds / once) + 1));
    }
    std::vector<std::vector<double>> samples(calls.size());
    std::vector<std::size_t> order(calls.size());
    std::iota(order.begin(), order.end(), 0);
    std::minstd_rand engine(std::random_device{}());
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    for (std::size_t round = 0;
         round < min_rounds || (round < max_rounds && std::chrono::steady_clock::now() < deadline); ++round) {
      std::ranges::shuffle(order, engine);
      for (const std::size_t index : order) samples[index].push_back(std::max(samplers[index](), 1e-12));
    }
    return samples;
  }

  /// The time of each call. Those far from the best are timed only once, and the leaders race.
  [[nodiscard]] std::vector<double> survey(std::span<const Call> calls, double seconds) const {
    constexpr std::size_t max_leaders = 10;
    std::vector<double> times;
    times.reserve(calls.size());
    const double first = std::max(timer.sampler(fixture, calls.front(), 1)(), 1e-8);
    for (const Call& call : calls)
      times.push_back(timer.sampler(fixture, call, static_cast<std::size_t>(sample_seconds / 8 / first) + 1)());
    std::vector<std::size_t> leaders(calls.size());
    std::iota(leaders.begin(), leaders.end(), 0);
    std::ranges::sort(leaders, {}, [&](std::size_t index) { return times[index]; });
    leaders.resize(std::min(leaders.size(), max_leaders));
    std::vector<Call> finalists;
    finalists.reserve(leaders.size());
    for (const std::size_t index : leaders) finalists.push_back(calls[index]);
    const auto samples = interleave(finalists, seconds);
    // A race heats the device, so its times are brought to the scale of the single ones.
    std::vector<double> medians;
    std::vector<double> scales;
    for (std::size_t place = 0; place < leaders.size(); ++place) {
      medians.push_back(estimate(samples[place]).median);
      scales.push_back(times[leaders[place]] / medians.back());
    }
    for (std::size_t place = 0; place < leaders.size(); ++place)
      times[leaders[place]] = medians[place] * estimate(scales).median;
    return times;
  }
};

std::size_t fastest(const std::vector<double>& times) {
  return static_cast<std::size_t>(std::ranges::min_element(times) - times.begin());
}

/// Times every candidate, records them, and returns the fastest.
Plan search(const Bench& bench, oracle::DeviceFixture& fixture, Measurement& result) {
  const auto candidates = gemmsmith::explain(bench.device, result.problem, bench.options.limits).candidates;
  const std::vector<Plan> plans = oracle::plan_each(bench.device, result.problem, candidates, bench.options.limits);
  std::vector<Call> calls;
  for (const Plan& plan : plans) {
    fixture.reserve_workspace(plan.workspace_bytes());
    calls.push_back(call_of(plan));
  }
  const std::vector<double> times = Race{*bench.timer, fixture}.survey(calls, bench.options.seconds / 2);
  for (std::size_t index = 0; index < times.size(); ++index)
    result.kernels.push_back({candidates[index], times[index]});
  return plans[fastest(times)];
}

/// What the planner would take if no tuning result were known.
Plan untuned_plan(const Bench& bench, const Problem& problem) {
  const Limits& limits = bench.options.limits;
  const std::string first = gemmsmith::explain(bench.device, problem, limits).candidates.front().kernel;
  return {bench.device, problem, {.limits = limits, .kernel = first}};
}

oracle::HostOperand result_of(const Call& call, oracle::DeviceFixture& fixture) {
  fixture.restore_d();
  call(fixture.operands(), {});
  return fixture.read_d();
}

bool has_narrow_weights(const Problem& problem) { return bits_of(problem.b.type) <= 8 && bits_of(problem.a.type) > 8; }

/// The same product with weights in the type of the activations.
Problem with_plain_weights(Problem problem) {
  problem.b = Layout::column_major(problem.a.type, problem.k, {problem.k * problem.n});
  problem.numerics.math = Math::strict;
  problem.b_quantization = {};
  return problem;
}

/// No peer decompresses weights, so each multiplies plain ones of the same shape, in operands of its own.
void add_on_plain_weights(const Bench& bench, const Peer& peer, Measurement& result, std::vector<Call>& contenders) {
  const Problem problem = with_plain_weights(result.problem);
  const std::vector<Call> calls = peer.calls_for(problem);
  if (calls.empty()) return;
  const auto fixture =
      std::make_shared<oracle::DeviceFixture>(bench.device, oracle::Inputs(problem), bench.timer->sets_for(problem));
  const Call& call =
      calls[calls.size() == 1 ? 0 : fastest(Race{*bench.timer, *fixture}.survey(calls, bench.options.seconds / 4))];
  result.peers.push_back({.name = fmt::format("{} in {}", peer.name(), name_of(problem.a.type)),
                          .error = fixture->judge(result_of(call, *fixture)).error,
                          .distance = std::nan("")});
  contenders.emplace_back(
      [=, next = std::make_shared<std::size_t>()](const Operands& /*operands*/, const Stream& stream) {
        call(fixture->operands((*next)++ % fixture->sets()), stream);
      });
}

/// Checks our result against the reference and the peers, and returns the calls of those that take part.
std::vector<Call> check(const Bench& bench, const Plan& plan, oracle::DeviceFixture& fixture, Measurement& result) {
  const oracle::HostOperand ours = result_of(call_of(plan), fixture);
  result.verdict = fixture.judge(ours);
  std::vector<Call> contenders;
  for (const auto& peer : bench.peers) {
    const std::vector<Call> calls = peer->calls_for(result.problem);
    if (calls.empty() && has_narrow_weights(result.problem)) add_on_plain_weights(bench, *peer, result, contenders);
    if (calls.empty() || !result.verdict.is_right()) continue;
    const Call& call =
        calls[calls.size() == 1 ? 0 : fastest(Race{*bench.timer, fixture}.survey(calls, bench.options.seconds / 4))];
    const oracle::HostOperand theirs = result_of(call, fixture);
    const double distance = ours.relative_distance(theirs);
    const double error = distance == 0 ? result.verdict.error : fixture.judge(theirs).error;
    // The reference covers a sample of a large D, and this covers the rest.
    if (distance > 4 * (error + result.verdict.error) + 1e-15) {
      result.verdict.fault =
          fmt::format("D differs from that of {} by {:.1e}, far more than rounding explains", peer->name(), distance);
    }
    result.peers.push_back({.name = peer->name(), .error = error, .distance = distance});
    contenders.push_back(call);
  }
  return contenders;
}

Estimate ratio_of(std::vector<double> theirs, const std::vector<double>& ours) {
  std::ranges::transform(theirs, ours, theirs.begin(), std::divides());
  return estimate(theirs);
}

}  // namespace

Measurement Bench::measure(const workload::Entry& entry) const {
  Measurement result{.problem = entry.problem, .floor_seconds = timer->floor_seconds(entry.problem)};
  const Plan plan(device, entry.problem, {.limits = options.limits, .kernel = options.kernel, .tune = options.tunes});
  oracle::DeviceFixture fixture(device, oracle::Inputs(entry.problem, entry.alpha, entry.beta),
                                timer->sets_for(entry.problem));
  fixture.reserve_workspace(plan.workspace_bytes());
  result.kernel = plan.kernel();
  std::vector<Call> contenders = check(*this, plan, fixture, result);
  if (!result.verdict.is_right()) return result;

  const std::size_t own = contenders.size();
  contenders.push_back(call_of(plan));
  const auto enter = [&](const Plan& other) {
    if (other.kernel() == plan.kernel()) return own;
    if (const oracle::Verdict verdict = fixture.check(other); !verdict.is_right()) {
      result.kernel = other.kernel();
      result.verdict = verdict;
    }
    contenders.push_back(call_of(other));
    return contenders.size() - 1;
  };
  const std::size_t untuned = options.tunes ? enter(untuned_plan(*this, entry.problem)) : own;
  const std::size_t best = options.every_kernel ? enter(search(*this, fixture, result)) : own;
  if (!result.verdict.is_right()) return result;

  const auto samples = Race{*timer, fixture}.interleave(contenders, options.seconds);
  result.seconds = estimate(samples[own]).median;
  result.samples = samples[own].size();
  result.planned_share = ratio_of(samples[best], samples[own]).median;
  if (options.tunes) result.untuned_share = ratio_of(samples[best], samples[untuned]).median;
  for (std::size_t index = 0; index < own; ++index) {
    result.peers[index].seconds = estimate(samples[index]).median;
    result.peers[index].ratio = ratio_of(samples[index], samples[own]);
    if (options.tunes) result.peers[index].untuned_ratio = ratio_of(samples[index], samples[untuned]).median;
  }
  std::ranges::sort(result.peers, {}, [](const PeerResult& peer) { return peer.ratio.median; });
  return result;
}

}  // namespace gemmsmith::cli
