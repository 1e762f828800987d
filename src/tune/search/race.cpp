#include "tune/search/race.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/log.hpp"

namespace gemmsmith::detail {
namespace {

/// Short timings make rounds in which all see the same clock speed and the same neighbours.
constexpr double sample_seconds = 4e-4;
constexpr std::size_t max_leaders = 16;
constexpr int heats = 3;
/// A first timing this many times the best is not explained by noise.
constexpr double hopeless_ratio = 1.5;
constexpr double least_gain = 1.005;

// Shares of the budget. The heats have the rest.
constexpr double screening_share = 0.45;
constexpr double duel_share = 0.2;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Without the slowest third: a disturbance only ever adds time.
double trimmed_mean(std::vector<double> values) {
  std::ranges::sort(values);
  values.resize(values.size() - (values.size() + 1) / 3);
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

Race::Race(TrialQueue& queue, std::size_t sets, std::vector<Entrant> entrants, const TuningOptions& options)
    : queue_(queue), sets_(sets), max_rounds_(std::max((options.samples - 1) / (heats + 1), 1)) {
  for (Entrant& entrant : entrants) lanes_.push_back({std::move(entrant)});
  const TrialQueue::Sampler probe = queue.sampler(lanes_.front().entrant.launch, sets, 1);
  double once = probe();
  while (watch_.seconds() < options.warmup_milliseconds / 1e3) once = std::min(once, probe());
  calls_ = static_cast<std::size_t>(sample_seconds / std::max(once, 1e-8)) + 1;
  budget_ = options.milliseconds != 0 ? options.milliseconds / 1e3 : std::clamp(50 * once, queue.usual_seconds(), 60.0);
  watch_ = {};
}

TrialQueue::Sampler& Race::sampler_of(std::size_t entrant) {
  Lane& lane = lanes_[entrant];
  if (!lane.sampler) lane.sampler = queue_.sampler(lane.entrant.launch, sets_, calls_);
  return lane.sampler;
}

std::vector<std::size_t> Race::screen() {
  std::vector<std::size_t> order;
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    if (index > 1 && watch_.seconds() > screening_share * budget_) break;
    Lane& lane = lanes_[index];
    try {
      lane.seconds = sampler_of(index)();
    } catch (const Error& error) {
      if (index == 0) throw;
      warn(lane.entrant.name, " failed in a trial, and is dropped: ", error.what());
      continue;
    }
    log(Level::trials, "trial of ", lane.entrant.name, ": ", lane.seconds * 1e6, " us");
    const auto time_of = [&](std::size_t entrant) { return seconds_of(entrant); };
    order.insert(std::ranges::upper_bound(order, lane.seconds, {}, time_of), index);
    if (order.size() > max_leaders) lanes_[order[max_leaders]].sampler = nullptr;  // It may hold a large graph.
  }
  return order;
}

std::vector<std::vector<double>> Race::interleave(const std::vector<std::size_t>& field, int min_rounds, double until) {
  std::vector<std::vector<double>> samples(field.size());
  std::vector<std::size_t> places(field.size());
  std::iota(places.begin(), places.end(), 0);
  double round_seconds = 0;
  for (const std::size_t entrant : field) round_seconds += seconds_of(entrant) * static_cast<double>(calls_);
  for (int round = 0; round < min_rounds || (round < max_rounds_ && watch_.seconds() + round_seconds < until);
       ++round) {
    std::ranges::shuffle(places, engine_);
    for (const std::size_t place : places) samples[place].push_back(std::max(sampler_of(field[place])(), 1e-12));
  }
  return samples;
}

std::vector<std::size_t> Race::standings() {
  std::vector<std::size_t> order = screen();
  const auto in_reach = std::ranges::count_if(
      order, [&](std::size_t entrant) { return seconds_of(entrant) <= hopeless_ratio * seconds_of(order.front()); });
  std::size_t leaders = std::min(static_cast<std::size_t>(in_reach), max_leaders);
  // Each timing as a share of the median of its round. That cancels drift, so earlier heats still count.
  std::vector<std::vector<double>> shares(lanes_.size());
  for (int heat = 0; heat < heats && leaders > 1; ++heat, leaders = std::max<std::size_t>(leaders / 2, 2)) {
    const double now = watch_.seconds();
    const std::vector<std::size_t> field(order.begin(), order.begin() + static_cast<std::ptrdiff_t>(leaders));
    const auto samples = interleave(field, 0, now + ((1 - duel_share) * budget_ - now) / (heats - heat));
    if (samples.front().empty()) continue;
    for (std::size_t round = 0; round < samples.front().size(); ++round) {
      std::vector<double> times(leaders);
      std::ranges::transform(samples, times.begin(), [&](const std::vector<double>& own) { return own[round]; });
      const double pace = median(times);
      for (std::size_t place = 0; place < leaders; ++place) shares[field[place]].push_back(times[place] / pace);
    }
    for (std::size_t place = 0; place < leaders; ++place) {
      Lane& lane = lanes_[field[place]];
      lane.seconds = median(samples[place]);
      log(Level::trials, "heat ", heat + 1, " of ", lane.entrant.name, ": ", lane.seconds * 1e6, " us, the median of ",
          samples[place].size());
    }
    std::ranges::sort(std::span(order).first(leaders), {},
                      [&](std::size_t entrant) { return trimmed_mean(shares[entrant]); });
  }
  return order;
}

Race::Duel Race::duel(std::size_t challenger) {
  constexpr int min_rounds = 5;
  const auto samples = interleave({0, challenger}, min_rounds, watch_.seconds() + duel_share * budget_);
  std::vector<double> gains(samples[0].size());
  std::ranges::transform(samples[0], samples[1], gains.begin(), std::divides());
  // A sign test: an equal kernel wins this many of the rounds about one time in ten.
  const auto rounds = static_cast<double>(gains.size());
  const auto wins = static_cast<double>(std::ranges::count_if(gains, [](double gain) { return gain > 1; }));
  const double gain = median(gains);
  const bool is_clear_win = wins >= std::min(rounds, (rounds + 1.28 * std::sqrt(rounds)) / 2) && gain >= least_gain;
  log(Level::trials, "duel of ", lanes_[challenger].entrant.name, ": ", gain, " times the untuned speed, ahead in ",
      wins, " of ", rounds, " rounds");
  const double untuned = median(samples[0]);
  return {untuned / gain, untuned, is_clear_win};
}

}  // namespace gemmsmith::detail
