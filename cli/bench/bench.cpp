#include <nlohmann/json.hpp>

#include "cli/bench/report.hpp"
#include "cli/setup.hpp"
#include "gemmsmith/settings.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::cli {
namespace {

std::unique_ptr<Peer> load_peer(const std::string& name, const Device& device, int threads) {
  const bool is_cublas = name == "cublas" || name == "cublas-best";
  const std::string_view kind = is_cublas ? "cuda" : name == "clblast" ? "opencl" : "cpu";
  if (!device.name().starts_with(kind)) {
    workload::refuse("the peer '{}' does not run on {}; use --device {}", name, device.name(), kind);
  }
  if (is_cublas) return load_cublas(device, name == "cublas" ? 1 : 8);
  return kind == "opencl" ? load_clblast(device) : load_blas(name, threads);
}

std::unique_ptr<Timer> make_timer(const Device& device, int threads) {
  if (device.kind() == Device::Kind::cpu) return make_cpu_timer(threads);
  return device.kind() == Device::Kind::cuda ? make_cuda_timer(device) : make_opencl_timer(device);
}

}  // namespace

int bench(const Options& options) {
  check_writable(options.json, options.workload);
  check_writable(options.plot, options.workload);
  if (!options.plot.empty() && options.plot == options.json) workload::refuse("--json and --plot name the same file");
  const Device device = open_device(options);
  const std::vector<workload::Entry> entries = load_workload(options, device);
  for (const workload::Entry& entry : entries) check_fits_in_memory(entry);
  const bool is_cpu = device.kind() == Device::Kind::cpu;
  const int threads = options.limits.processors == 0 ? num_threads() : options.limits.processors;
  Bench bench{options, device, make_timer(device, threads), {}};
  for (const std::string& name : options.peers) bench.peers.push_back(load_peer(name, device, threads));

  const std::string title =
      title_of(device) + (is_cpu ? fmt::format(", {} thread{}", threads, threads == 1 ? "" : "s") : "");
  print_line(fmt::format("{} problem{} on {}", entries.size(), entries.size() == 1 ? "" : "s", title));
  print_line(fmt::format("{:>7} {}", "", table_header()));
  std::vector<Measurement> results;
  for (const workload::Entry& entry : entries) {
    show_progress(results.size(), entries.size(), workload::label_of(entry.problem));
    results.push_back(bench.measure(entry));
    print_line(
        fmt::format("{:>7} {}", fmt::format("{}/{}", results.size(), entries.size()), table_row(results.back())));
    // Saved as they come, so that an interrupt loses none.
    if (std::filesystem::is_regular_file(options.json) || results.size() == entries.size() ||
        !std::filesystem::exists(options.json)) {
      write_json(options.json, json_of(results));
    }
  }
  if (options.random_problems != 0) print_worst_rows(results);
  print_summary(results);
  const auto is_alone = [](const Measurement& one) { return one.verdict.is_right() && one.peers.empty(); };
  if (const auto alone = std::ranges::count_if(results, is_alone); alone != 0 && !options.peers.empty()) {
    print_line(fmt::format("no peer takes the types, layouts or epilogue of {} of {} rows", alone, results.size()));
  }
  if (!options.plot.empty()) write_file(options.plot, {plot_of(results, title)});
  const bool is_right = std::ranges::all_of(results, [](const Measurement& one) { return one.verdict.is_right(); });
  return is_right ? 0 : exit_wrong_result;
}

}  // namespace gemmsmith::cli
