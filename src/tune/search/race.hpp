// Finds the fastest of many kernels with few timings, on a device whose speed drifts.
#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <vector>

#include "backend/trial_queue.hpp"
#include "gemmsmith/tuning.hpp"
#include "support/stopwatch.hpp"

namespace gemmsmith::detail {

struct Entrant {
  std::string name;
  TrialQueue::Launch launch;
};

class Race {
 public:
  /// The first entrant is the untuned choice, and the others follow in the order in which they deserve a trial.
  Race(TrialQueue& queue, std::size_t sets, std::vector<Entrant> entrants, const TuningOptions& options);

  /// The entrants that were timed, fastest first. Each is timed once, and then the leaders meet in interleaved rounds
  /// that drop the slower half.
  std::vector<std::size_t> standings();

  struct Duel {
    double seconds;
    double untuned_seconds;
    bool is_clear_win;
  };
  /// Times one entrant against the untuned choice afresh, so that the luck which made it the leader does not count.
  Duel duel(std::size_t challenger);

  [[nodiscard]] double seconds_of(std::size_t entrant) const { return lanes_[entrant].seconds; }

 private:
  struct Lane {
    Entrant entrant;
    TrialQueue::Sampler sampler{};
    double seconds = 0;
  };

  TrialQueue::Sampler& sampler_of(std::size_t entrant);
  std::vector<std::size_t> screen();
  /// The timings of each of `field`, taken in rounds of shuffled order until the race is `until` seconds old.
  std::vector<std::vector<double>> interleave(const std::vector<std::size_t>& field, int min_rounds, double until);

  TrialQueue& queue_;
  std::size_t sets_;
  std::vector<Lane> lanes_;
  int max_rounds_;
  std::size_t calls_ = 1;
  double budget_ = 0;
  Stopwatch watch_;
  std::minstd_rand engine_;
};

}  // namespace gemmsmith::detail
