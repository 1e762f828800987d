// Checks and times one problem, beside the peers.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/bench/peers/peer.hpp"
#include "cli/bench/statistics.hpp"
#include "cli/commands.hpp"

namespace gemmsmith::cli {

struct PeerResult {
  std::string name;
  double seconds = 0;
  Estimate ratio{};                       ///< The peer's time over ours, sample by sample.
  double error = 0;                       ///< The peer's own, against the reference.
  double distance = 0;                    ///< Between the whole of its D and ours.
  std::optional<double> untuned_ratio{};  ///< With --tune: its time over that of our untuned choice.
};

struct KernelTime {
  Explanation::Candidate candidate;
  double seconds = 0;
};

struct Measurement {
  Problem problem;
  std::string kernel{};
  oracle::Verdict verdict{};  ///< Nothing is timed unless it is right.
  double seconds = 0;
  double floor_seconds = 0;
  std::size_t samples = 0;
  /// The peers that can compute the problem, the fastest first.
  std::vector<PeerResult> peers{};
  /// With --every-kernel: each candidate in the planner's order, and the share of the fastest one's speed that `kernel`
  /// has. With --tune too, the share that the untuned choice has.
  std::vector<KernelTime> kernels{};
  double planned_share = 0;
  std::optional<double> untuned_share{};
};

struct Bench {
  const Options& options;
  Device device;
  std::unique_ptr<Timer> timer;
  std::vector<std::unique_ptr<Peer>> peers;

  [[nodiscard]] Measurement measure(const workload::Entry& entry) const;
};

}  // namespace gemmsmith::cli
