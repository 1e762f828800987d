#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "oracle/device_fixture.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::cli {
namespace {

/// Returns the problem's JSON object, whose "faults" lists what was wrong.
Json verify_problem(const Options& options, const Device& device, const workload::Entry& entry, std::size_t number,
                    std::size_t total) {
  const std::string label = workload::label_of(entry.problem);
  std::vector<Explanation::Candidate> candidates = gemmsmith::explain(device, entry.problem, options.limits).candidates;
  std::erase_if(candidates,
                [&](const auto& candidate) { return candidate.kernel.find(options.kernel) == std::string::npos; });
  if (candidates.empty())
    workload::refuse("{}: no candidate for {} has '{}' in its name", entry.origin, label, options.kernel);
  show_progress(number, total, fmt::format("{}: building {} kernels", label, candidates.size()));
  const std::vector<Plan> plans = oracle::plan_each(device, entry.problem, candidates, options.limits);

  double worst_error = 0;
  Json faults = Json::array();
  for (const oracle::Data data : {oracle::Data::random, oracle::Data::small_integers}) {
    const oracle::Spread spread = data == oracle::Data::random ? oracle::Spread::balanced : oracle::Spread::skewed;
    oracle::DeviceFixture fixture(device, oracle::Inputs(entry.problem, entry.alpha, entry.beta, data, 1, spread));
    for (const Plan& plan : plans) {
      show_progress(number, total, fmt::format("{}: {}", label, plan.kernel()));
      const oracle::Verdict verdict = fixture.check(plan);
      worst_error = std::max(worst_error, verdict.error);
      if (verdict.is_right()) continue;
      print_line(fmt::format("WRONG: {} on {}: {}", plan.kernel(), label, verdict.fault));
      faults.push_back({{"kernel", plan.kernel()}, {"fault", verdict.fault}});
    }
  }
  print_line(fmt::format("[{}/{}] {:<40} {:>4} kernels, largest error {:.1e}: {}", number + 1, total, label,
                         plans.size(), worst_error, faults.empty() ? "ok" : "WRONG"));
  Json object = json_of(entry.problem);
  object.update({{"kernel", plans.front().kernel()},
                 {"kernels_checked", plans.size()},
                 {"error", worst_error},
                 {"faults", faults}});
  return object;
}

}  // namespace

int verify(const Options& options) {
  check_writable(options.json, options.workload);
  const Device device = open_device(options);
  const std::vector<workload::Entry> entries = load_workload(options, device);
  for (const workload::Entry& entry : entries) check_fits_in_memory(entry);
  print_line(
      fmt::format("Checking every kernel of {} on random data, and exactly on small integers", title_of(device)));
  Json results = Json::array();
  std::size_t wrong = 0;
  for (const workload::Entry& entry : entries) {
    results.push_back(verify_problem(options, device, entry, results.size(), entries.size()));
    if (!results.back()["faults"].empty()) ++wrong;
  }
  write_json(options.json, results);
  print_line(fmt::format("{} passed, {} failed", entries.size() - wrong, wrong));
  return wrong == 0 ? 0 : exit_wrong_result;
}

}  // namespace gemmsmith::cli
