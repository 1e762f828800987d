// Measures what planning and tuning cost the host: planning_costs [DEVICE]
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <vector>

#include "bench/tools/host_costs.hpp"

namespace {

using namespace gemmsmith;
using namespace gemmsmith::bench;

double resident_mebibytes() {
  double size = 0;
  double pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 0x1p20;
}

/// The median, which leaves out the few plans that compile.
void time_plans(const char* title, const Device& device, const std::vector<Problem>& problems) {
  std::vector<double> times;
  times.reserve(problems.size());
  for (const Problem& problem : problems) times.push_back(seconds_of([&] { const Plan plan(device, problem); }));
  std::ranges::sort(times);
  fmt::print("{}: {:.2f} us\n", title, times[times.size() / 2] * 1e6);
}

/// Repeats the file's one result for other values of m and n.
void lengthen(const std::string& path, int lines) {
  std::string line;
  for (std::ifstream file(path); !line.starts_with("m=");) std::getline(file, line);
  std::ofstream file(path, std::ios::app);
  for (int index = 1; index < lines; ++index) {
    file << fmt::format("m={};n={}{}\n", index % 200 + 1, 9001 + index / 200, line.substr(line.find(";k=")));
  }
}

void measure(const Device& device, const std::string& path) {
  std::vector<Problem> problems;
  problems.reserve(10'000);
  for (std::int64_t index = 0; index < 10'000; ++index) {
    problems.push_back(linear_layer(device, 1 + index * 37 % 4001, 64 * (1 + index % 97), 64 * (1 + index % 89)));
  }
  time_plans("a new shape", device, problems);

  for (std::int64_t extent = 1; extent <= 8192; ++extent) {
    const Plan by_m(device, linear_layer(device, extent, 4096, 4096));
    const Plan by_k(device, linear_layer(device, 4096, 4096, extent));
    if (extent % 4096 == 0) fmt::print("memory with m and k swept to {}: {:.1f} MiB\n", extent, resident_mebibytes());
  }

  set_tuning_file(path);
  const Plan tuned(device, linear_layer(device, 512, 256, 256), {.tune = true});
  lengthen(path, 20'000);
  fmt::print("loading 20,000 results: {:.1f} ms\n", seconds_of([&] { set_tuning_file(path); }) * 1e3);
  time_plans("a new shape, with those results loaded", device, problems);
  problems.clear();
  for (std::int64_t m = 257; m < 1024; m += 2) problems.push_back(linear_layer(device, m, 256, 256));
  time_plans("a new m beside a tuned one", device, problems);

  set_tuning_file("");
  set_tuning_options({.milliseconds = 20, .warmup_milliseconds = 0, .compile_milliseconds = 0});
  for (std::int64_t index = 1; index <= 200; ++index) {
    const Plan plan(device, linear_layer(device, 64 + index, 256, 256), {.tune = true});
    if (index % 50 == 0) fmt::print("memory after {} tuned shapes: {:.1f} MiB\n", index, resident_mebibytes());
  }
}

}  // namespace

int main(int count, char** arguments) try {
  const std::filesystem::path path = std::filesystem::temp_directory_path() / fmt::format("planning-{}.txt", getpid());
  measure(Device::open(count > 1 ? arguments[1] : "cpu"), path);
  std::filesystem::remove(path);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
