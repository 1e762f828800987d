#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/setup.hpp"

namespace gemmsmith::cli {
namespace {

void print(const Explanation& explanation, std::size_t shown) {
  const auto& candidates = explanation.candidates;
  fmt::print("  {:>11}  {:>10}  kernel\n", "estimate us", "workspace");
  for (std::size_t index = 0; index < std::min(shown, candidates.size()); ++index) {
    const Explanation::Candidate& candidate = candidates[index];
    const std::string_view note = index == 0 ? "  (chosen)" : candidate.tuning_only ? "  (only by tuning)" : "";
    fmt::print("  {:>11.2f}  {:>10}  {}{}\n", candidate.estimated_seconds * 1e6, candidate.workspace_bytes,
               candidate.kernel, note);
  }
  if (candidates.size() > shown) fmt::print("  and {} more, which --show lists\n", candidates.size() - shown);
  for (const auto& [family, reason] : explanation.rejections) fmt::print("  not {}: {}\n", family, reason);
}

Json json_of(const Problem& problem, const Explanation& explanation) {
  Json object = cli::json_of(problem);
  object["kernel"] = explanation.candidates.empty() ? Json() : Json(explanation.candidates.front().kernel);
  object["candidates"] = object["rejections"] = Json::array();
  for (const Explanation::Candidate& candidate : explanation.candidates) {
    object["candidates"].push_back({{"kernel", candidate.kernel},
                                    {"estimated_us", candidate.estimated_seconds * 1e6},
                                    {"workspace_bytes", candidate.workspace_bytes},
                                    {"tuning_only", candidate.tuning_only}});
  }
  for (const auto& [family, reason] : explanation.rejections)
    object["rejections"].push_back({{"family", family}, {"reason", reason}});
  return object;
}

}  // namespace

int explain(const Options& options) {
  check_writable(options.json, options.workload);
  const Device device = open_device(options);
  Json results = Json::array();
  for (const workload::Entry& entry : load_workload(options, device)) {
    const Explanation explanation = gemmsmith::explain(device, entry.problem, options.limits);
    fmt::print("{} on {}\n", workload::label_of(entry.problem), device.name());
    print(explanation, options.shown);
    if (!options.json.empty()) results.push_back(json_of(entry.problem, explanation));
  }
  write_json(options.json, results);
  return 0;
}

}  // namespace gemmsmith::cli
