// Times CPU calls in short interleaved rounds, so that each pair of samples sees the same machine.
#pragma once

#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#include "cli/bench/statistics.hpp"
#include "gemmsmith/settings.hpp"

namespace gemmsmith::bench {

using Loop = std::function<void(int calls)>;

template <class Call>
Loop loop_of(Call call) {
  return [call](int calls) mutable {
    for (int done = 0; done < calls; ++done) call();
  };
}

inline double seconds_of_one(const Loop& loop, int calls) {
  const auto start = std::chrono::steady_clock::now();
  loop(calls);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

/// For each loop, the seconds of one call in each round. A sample is as many calls as last `sample_seconds`, or one.
inline std::vector<std::vector<double>> interleave(const std::vector<Loop>& loops, double sample_seconds, int rounds) {
  std::vector<std::vector<double>> samples(loops.size());
  std::vector<int> calls(loops.size(), 1);
  for (int round = -3; round < rounds; ++round) {
    for (std::size_t index = 0; index < loops.size(); ++index) {
      if (sample_seconds != 0) {
        // The threads of the contender before stop spinning in this pause.
        if (num_threads() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(2));
        loops[index](calls[index] / 4 + 1);
      }
      const double seconds = seconds_of_one(loops[index], calls[index]);
      if (round < 0) {
        calls[index] = static_cast<int>(sample_seconds / seconds) + 1;
      } else {
        samples[index].push_back(seconds);
      }
    }
  }
  return samples;
}

inline double speed_over(const std::vector<double>& ours, std::vector<double> theirs) {
  std::ranges::transform(theirs, ours, theirs.begin(), std::divides());
  return cli::estimate(theirs).median;
}

}  // namespace gemmsmith::bench
