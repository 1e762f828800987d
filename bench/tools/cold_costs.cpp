// Measures the stalls of a process that meets a problem for the first time: cold_costs [DEVICE]
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "bench/tools/host_costs.hpp"

namespace {

using namespace gemmsmith;
using namespace gemmsmith::bench;

/// Each figure comes from a new process, which has loaded no kernel and has never run the compiler.
void time_in_new_process(const char* title, const char* device_name, std::int64_t extent, const PlanOptions& options) {
  std::fflush(stdout);
  if (fork() == 0) {
    const Device device = Device::open(device_name);
    const Problem problem = linear_layer(device, extent, extent, extent);
    std::string kernel;
    const double seconds = seconds_of([&] { kernel = Plan(device, problem, options).kernel(); });
    fmt::print("{}, {}^3: {:.1f} ms ({})\n", title, extent, seconds * 1e3, kernel);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): the child's work is done.
  }
  int status = 0;
  if (wait(&status) < 0 || status != 0) throw std::runtime_error(fmt::format("{} failed\n", title));
}

}  // namespace

int main(int count, char** arguments) try {
  const char* const device = count > 1 ? arguments[1] : "cpu";
  const bool is_cpu = std::string_view(device) == "cpu";
  const std::filesystem::path cache = std::filesystem::temp_directory_path() / fmt::format("cold-{}", getpid());
  set_cache_dir(cache.string());
  if (!is_cpu) {
    time_in_new_process("planning and compiling", device, 256, {});
    time_in_new_process("planning and compiling", device, 8192, {});
    time_in_new_process("planning and loading from the disk cache", device, 8192, {});
  }
  for (const std::int64_t extent : {is_cpu ? 200 : 1024, is_cpu ? 750 : 4096}) {
    std::filesystem::remove_all(cache);
    time_in_new_process("tuning with an empty kernel cache", device, extent, {.tune = true});
  }
  std::filesystem::remove_all(cache);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
