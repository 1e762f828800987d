// Summaries of noisy samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace gemmsmith::cli {

/// A median, and its 95% confidence interval.
struct Estimate {
  double median = 0;
  double low = 0;
  double high = 0;
};

/// The interval comes from order statistics, so it assumes no distribution.
inline Estimate estimate(std::vector<double> samples) {
  std::ranges::sort(samples);
  const std::size_t count = samples.size();
  const double outside = (static_cast<double>(count) - 1.96 * std::sqrt(static_cast<double>(count))) / 2;
  const auto low = static_cast<std::size_t>(std::max(outside - 0.5, 0.0));
  return {(samples[(count - 1) / 2] + samples[count / 2]) / 2, samples[low], samples[count - 1 - low]};
}

inline double geometric_mean(std::span<const double> values) {
  double logarithms = 0;
  for (const double value : values) logarithms += std::log(value);
  return std::exp(logarithms / static_cast<double>(values.size()));
}

}  // namespace gemmsmith::cli
