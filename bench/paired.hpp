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

/// For each loop, the seconds of one call in each round.
inline std::vector<std::vector<double>> interleave(const std::vector<Loop>& loops, int calls, int rounds) {
  std::vector<std::vector<double>> samples(loops.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t index = 0; index < loops.size(); ++index) {
      if (calls > 1) {
        // The threads of the contender before stop spinning in this pause.
        if (num_threads() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(2));
        loops[index](calls / 4 + 1);
      }
      const auto start = std::chrono::steady_clock::now();
      loops[index](calls);
      samples[index].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls);
    }
  }
  return samples;
}

inline double speed_over(const std::vector<double>& ours, std::vector<double> theirs) {
  std::ranges::transform(theirs, ours, theirs.begin(), std::divides());
  return cli::estimate(theirs).median;
}

}  // namespace gemmsmith::bench
