#include "cli/bench/report.hpp"

#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>

namespace gemmsmith::cli {
namespace {

double teraflops_of(const Measurement& measurement) {
  return operations_of(measurement.problem) / measurement.seconds / 1e12;
}

struct Series {
  std::vector<double> ratios;
  std::vector<const Problem*> problems;

  void add(const Measurement& measurement, double ratio) {
    ratios.push_back(ratio);
    problems.push_back(&measurement.problem);
  }

  void print(std::string_view title) const {
    if (ratios.empty()) return;
    const auto worst = std::ranges::min_element(ratios);
    print_line(fmt::format("{}: geometric mean {:.3f} over {} rows, worst {:.3f} ({})", title, geometric_mean(ratios),
                           ratios.size(), *worst,
                           workload::label_of(*problems[static_cast<std::size_t>(worst - ratios.begin())])));
  }
};

Json json_of(const PeerResult& peer) {
  Json object{{"peer", peer.name},
              {"peer_us", peer.seconds * 1e6},
              {"ratio", peer.ratio.median},
              {"ratio_low", peer.ratio.low},
              {"ratio_high", peer.ratio.high},
              {"peer_error", peer.error},
              {"distance_to_peer", peer.distance}};
  if (peer.untuned_ratio) object["untuned_ratio"] = *peer.untuned_ratio;
  return object;
}

Json json_of(const Measurement& measurement) {
  Json object = cli::json_of(measurement.problem);
  object.update(
      {{"kernel", measurement.kernel}, {"error", measurement.verdict.error}, {"us", nullptr}, {"peer_us", nullptr}});
  if (!measurement.verdict.is_right()) {
    object["fault"] = measurement.verdict.fault;
    return object;
  }
  object.update({{"us", measurement.seconds * 1e6},
                 {"tflops", teraflops_of(measurement)},
                 {"floor_us", measurement.floor_seconds * 1e6},
                 {"samples", measurement.samples}});
  if (!measurement.peers.empty()) object.update(json_of(measurement.peers.front()));
  for (const PeerResult& peer : measurement.peers) object["peers"].push_back(json_of(peer));
  if (measurement.kernels.empty()) return object;
  object["planned_share"] = measurement.planned_share;
  if (measurement.untuned_share) object["untuned_share"] = *measurement.untuned_share;
  for (const auto& [candidate, seconds] : measurement.kernels) {
    object["kernels"].push_back(
        {{"kernel", candidate.kernel}, {"us", seconds * 1e6}, {"estimated_us", candidate.estimated_seconds * 1e6}});
  }
  return object;
}

}  // namespace

std::string table_header() {
  return fmt::format("{:<38} {:>10} {:>8} {:>5} {:>10} {:>5} {:<11} {:>7} {:>7}  {}", "problem", "us", "TFLOP/s",
                     "floor", "peer us", "ratio", " (95%)", "error", "vs peer", "kernel");
}

std::string table_row(const Measurement& measurement) {
  const std::string label = workload::label_of(measurement.problem);
  if (!measurement.verdict.is_right())
    return fmt::format("{:<38} WRONG: {}: {}", label, measurement.kernel, measurement.verdict.fault);
  std::string comparison = fmt::format("{:>10} {:>5} {:<11}", "-", "-", "");
  const double share = measurement.floor_seconds / measurement.seconds;
  const std::string floor = share == 0 ? "-" : fmt::format("{:.0f}%", 100 * share);
  std::string distance = "-";
  if (!measurement.peers.empty()) {
    const PeerResult& peer = measurement.peers.front();
    comparison = fmt::format("{:>10.2f} {:>5.2f} {:<11}", peer.seconds * 1e6, peer.ratio.median,
                             fmt::format("{:.2f}-{:.2f}", peer.ratio.low, peer.ratio.high));
    distance = fmt::format("{:.1e}", peer.distance);
  }
  return fmt::format("{:<38} {:>10.2f} {:>8.4g} {:>5} {} {:>7.1e} {:>7}  {}", label, measurement.seconds * 1e6,
                     teraflops_of(measurement), floor, comparison, measurement.verdict.error, distance,
                     measurement.kernel);
}

void print_worst_rows(std::span<const Measurement> measurements) {
  std::multimap<double, const Measurement*> by_ratio;
  for (const Measurement& measurement : measurements) {
    if (measurement.verdict.is_right() && !measurement.peers.empty())
      by_ratio.emplace(measurement.peers.front().ratio.median, &measurement);
  }
  if (by_ratio.empty()) return;
  print_line("The worst rows:");
  int printed = 0;
  for (auto row = by_ratio.begin(); row != by_ratio.end() && printed < 10; ++row, ++printed)
    print_line(fmt::format("{:>7} {}", "", table_row(*row->second)));
}

void print_summary(std::span<const Measurement> measurements) {
  Series fastest;
  Series planned;
  Series untuned;
  std::map<std::string, Series> by_peer;
  std::map<std::string, Series> untuned_by_peer;
  for (const Measurement& measurement : measurements) {
    if (!measurement.verdict.is_right()) continue;
    if (!measurement.peers.empty()) fastest.add(measurement, measurement.peers.front().ratio.median);
    for (const PeerResult& peer : measurement.peers) {
      by_peer[peer.name].add(measurement, peer.ratio.median);
      if (peer.untuned_ratio) untuned_by_peer[peer.name].add(measurement, *peer.untuned_ratio);
    }
    if (measurement.kernels.empty()) continue;
    planned.add(measurement, measurement.planned_share);
    if (const auto share = measurement.untuned_share) untuned.add(measurement, *share);
  }
  for (const auto& [name, series] : by_peer) series.print("speed over " + name);
  for (const auto& [name, series] : untuned_by_peer) series.print("untuned speed over " + name);
  if (by_peer.size() > 1) fastest.print("speed over the fastest peer of each row");
  planned.print("the planner's choice over the fastest kernel");
  untuned.print("the untuned choice over the fastest kernel");
}

Json json_of(std::span<const Measurement> measurements) {
  Json list = Json::array();
  for (const Measurement& measurement : measurements) list.push_back(json_of(measurement));
  return list;
}

}  // namespace gemmsmith::cli
