#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "oracle/device_fixture.hpp"
#include "workload/hipblaslt.hpp"
#include "workload/tunableop.hpp"

namespace gemmsmith::cli {
namespace {

struct Report {
  Explanation explanation;  ///< With the chosen candidate first.
  /// For the first candidates, those that are shown.
  std::vector<std::vector<KernelResources>> resources{};
};

Report report_on(const Device& device, const workload::Entry& entry, std::size_t shown) {
  Report report{gemmsmith::explain(device, entry.problem, entry.limits)};
  auto& candidates = report.explanation.candidates;
  const auto chosen = std::ranges::find(candidates, report.explanation.kernel, &Explanation::Candidate::kernel);
  if (chosen != candidates.end()) std::rotate(candidates.begin(), chosen, chosen + 1);
  shown = std::min(shown, candidates.size());
  if (device.kind() != Device::Kind::cpu) {
    for (const Plan& plan :
         oracle::plan_each(device, entry.problem, std::span(candidates).first(shown), entry.limits)) {
      report.resources.push_back(plan.resources());
    }
  }
  report.resources.resize(shown);
  return report;
}

std::string text_of(const KernelResources& kernel) {
  std::string text = fmt::format("{}: {} blocks of {} threads, {} bytes of shared memory", kernel.name, kernel.blocks,
                                 kernel.threads, kernel.shared_bytes);
  if (kernel.registers) text += fmt::format(", {} registers", *kernel.registers);
  if (kernel.occupancy) text += fmt::format(", occupancy {:.0f}%", 100 * *kernel.occupancy);
  return text;
}

void print(const Report& report) {
  const auto& [explanation, resources] = report;
  const auto& candidates = explanation.candidates;
  fmt::print("  {:>11}  {:>10}  kernel\n", "estimate us", "workspace");
  for (std::size_t index = 0; index < resources.size(); ++index) {
    const Explanation::Candidate& candidate = candidates[index];
    const std::string note = index == 0              ? fmt::format("  (chosen: {})", explanation.reason)
                             : candidate.tuning_only ? "  (only by tuning)"
                                                     : "";
    fmt::print("  {:>11.2f}  {:>10}  {}{}\n", candidate.estimated_seconds * 1e6, candidate.workspace_bytes,
               candidate.kernel, note);
    for (const KernelResources& kernel : resources[index]) fmt::print("{:29}{}\n", "", text_of(kernel));
  }
  if (const std::size_t more = candidates.size() - resources.size(); more != 0) {
    fmt::print("  and {} more, which --show lists\n", more);
  }
  for (const auto& [family, reason] : explanation.rejections) fmt::print("  not {}: {}\n", family, reason);
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json json_of_report(const workload::Entry& entry, const Report& report) {
  const auto& [explanation, resources] = report;
  Json object = cli::json_of(entry.problem);
  object["kernel"] = explanation.candidates.empty() ? Json() : Json(explanation.kernel);
  object["reason"] = explanation.reason;
  object["tunableop"] = or_null(workload::tunableop_signature_of(entry));
  object["yaml"] = or_null(workload::yaml_line_of(entry));
  object["candidates"] = object["rejections"] = Json::array();
  for (const Explanation::Candidate& candidate : explanation.candidates) {
    object["candidates"].push_back({{"kernel", candidate.kernel},
                                    {"estimated_us", candidate.estimated_seconds * 1e6},
                                    {"workspace_bytes", candidate.workspace_bytes},
                                    {"tuning_only", candidate.tuning_only}});
  }
  for (std::size_t index = 0; index < resources.size(); ++index) {
    for (const KernelResources& kernel : resources[index]) {
      object["candidates"][index]["resources"].push_back({{"name", kernel.name},
                                                          {"blocks", kernel.blocks},
                                                          {"threads", kernel.threads},
                                                          {"shared_bytes", kernel.shared_bytes},
                                                          {"registers", or_null(kernel.registers)},
                                                          {"occupancy", or_null(kernel.occupancy)}});
    }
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
    const std::string label = workload::label_of(entry.problem);
    const Report report = report_on(device, entry, options.format.empty() ? options.shown : 0);
    if (options.format.empty()) {
      fmt::print("{} on {}\n", label, device.name());
      print(report);
    } else {
      const auto line = (options.format == "yaml" ? workload::yaml_line_of : workload::tunableop_signature_of)(entry);
      fmt::print("{}\n", line.value_or(fmt::format("# {} cannot be written in this format", label)));
    }
    if (!options.json.empty()) results.push_back(json_of_report(entry, report));
  }
  write_json(options.json, results);
  return 0;
}

}  // namespace gemmsmith::cli
