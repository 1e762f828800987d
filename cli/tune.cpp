#include <chrono>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "cli/bench/statistics.hpp"
#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "gemmsmith/gemmsmith.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

int compile_only(const Options& options, const Device& device, const std::vector<workload::Entry>& entries) {
  const bool compiles = device.kind() != Device::Kind::cpu;
  if (compiles && cache_dir().empty()) workload::refuse("no folder would keep the kernels; set GEMMSMITH_CACHE_DIR");
  const auto start = Clock::now();
  show_progress(0, 1, fmt::format("compiling the kernels of {} problems", entries.size()));
  // Problems with the same limits, which is usually all of them, are compiled together.
  std::map<std::pair<int, std::size_t>, std::vector<Problem>> groups;
  for (const workload::Entry& entry : entries) {
    groups[{entry.limits.processors, entry.limits.workspace_bytes}].push_back(entry.problem);
  }
  for (const auto& [limits, problems] : groups) precompile(device, problems, {limits.second, limits.first});
  Json results = Json::array();
  for (const workload::Entry& entry : entries) {
    Json& object = results.emplace_back(json_of(entry.problem));
    object["kernel"] = gemmsmith::explain(device, entry.problem, entry.limits).kernel;
  }
  write_json(options.json, results);
  print_line(compiles ? fmt::format("The kernels of {} problems are in {}, after {:.1f} s", entries.size(), cache_dir(),
                                    seconds_since(start))
                      : "The CPU's kernels are built into the library, so there is nothing to compile");
  return 0;
}

/// Opens the file that the results go to, and returns its path.
std::string open_tuning_file(const Options& options) {
  const char* const variable = secure_getenv("GEMMSMITH_TUNING_FILE");
  std::string path = options.tuning_file;
  if (path.empty()) path = variable == nullptr || *variable == '\0' ? "gemmsmith-tuning.txt" : variable;
  check_writable(path, {});
  use_tuning_file(options, path);
  return path;
}

/// Without a workload, the tuning file's own problems are measured, so that the results of an earlier release are
/// renewed.
Options with_default_workload(Options options) {
  const auto is_given = [](const auto& cell) { return !cell.second.empty(); };
  if (options.workload.empty() && options.random_problems == 0 && std::ranges::none_of(options.problem, is_given))
    options.workload = options.tuning_file;
  return options;
}

/// Prints the problem's row, and returns its JSON object.
Json tune_problem(const Device& device, const workload::Entry& entry, const std::string& number) {
  const auto start = Clock::now();
  Explanation choice = gemmsmith::explain(device, entry.problem, entry.limits);
  const bool is_kept = choice.timing.has_value();
  if (!is_kept) {
    const Plan plan(device, entry.problem, {.limits = entry.limits, .tune = true});
    choice = gemmsmith::explain(device, entry.problem, entry.limits);
  }
  const double spent = seconds_since(start);
  Json object = json_of(entry.problem);
  object.update({{"kernel", choice.kernel}, {"us", nullptr}, {"untuned_us", nullptr}, {"gain", nullptr}});
  object.update({{"was_in_file", is_kept}, {"tuning_seconds", spent}});
  std::string figures = fmt::format("{:>29}", "not tuned");
  if (choice.timing) {
    const auto [seconds, untuned] = *choice.timing;
    const double gain = seconds > 0 ? untuned / seconds : 1;
    object.update({{"us", seconds * 1e6}, {"untuned_us", untuned * 1e6}, {"gain", gain}});
    figures = fmt::format("{:>11.2f} {:>11.2f} {:>5.2f}", untuned * 1e6, seconds * 1e6, gain);
  }
  print_line(fmt::format("{:>9} {:<38} {} {:>7}  {}", number, workload::label_of(entry.problem), figures,
                         is_kept ? "kept" : fmt::format("{:.1f} s", spent), choice.kernel));
  return object;
}

}  // namespace

int tune(const Options& options) {
  check_writable(options.json, options.workload);
  const Device device = open_device(options);
  const std::vector<workload::Entry> entries = load_workload(with_default_workload(options), device);
  if (options.compiles_only) return compile_only(options, device, entries);
  const std::string path = open_tuning_file(options);
  print_line(fmt::format("Tuning {} problem{} on {} into {}", entries.size(), entries.size() == 1 ? "" : "s",
                         title_of(device), path));
  print_line(fmt::format("{:>9} {:<38} {:>11} {:>11} {:>5} {:>7}  kernel", "", "problem", "untuned us", "tuned us",
                         "gain", "took"));
  Json results = Json::array();
  std::vector<double> gains;
  std::size_t kept = 0;
  for (const workload::Entry& entry : entries) {
    show_progress(results.size(), entries.size(), workload::label_of(entry.problem));
    const Json object = tune_problem(device, entry, fmt::format("{}/{}", results.size() + 1, entries.size()));
    if (!object["gain"].is_null()) gains.push_back(object["gain"]);
    if (object["was_in_file"]) ++kept;
    results.push_back(object);
  }
  write_json(options.json, results);
  print_line(fmt::format("{} tuned, {} already in the file, {} not tuned", gains.size() - kept, kept,
                         entries.size() - gains.size()));
  if (gains.empty()) workload::refuse("no problem could be tuned, so {} gained no result", path);
  print_line(fmt::format("gain: geometric mean {:.3f}, best {:.3f}", geometric_mean(gains), std::ranges::max(gains)));
  print_line(fmt::format("Set GEMMSMITH_TUNING_FILE={} for programs to use the results", path));
  return 0;
}

}  // namespace gemmsmith::cli
