#include <fmt/core.h>

#include "cli/commands.hpp"
#include "gemmsmith/gemmsmith.hpp"

namespace gemmsmith::cli {
namespace {

void print_device(const Device& device) {
  fmt::print("\n{}\n", device.name());
  for (const auto& [label, value] : device.properties()) fmt::print("  {:<16} {}\n", label, value);
}

void print_numbered_devices(std::string_view kind) {
  for (int index = 0;; ++index) {
    try {
      print_device(Device::open(fmt::format("{}:{}", kind, index)));
    } catch (const Error& error) {
      if (index == 0) fmt::print("\n{}\n  unavailable: {}\n", kind, error.what());
      return;
    }
  }
}

}  // namespace

int info(const Options& options) {
  fmt::print("gemmsmith {}\n", version());
  fmt::print("  {:<16} {}\n", "kernel cache", cache_dir().empty() ? "in memory only" : cache_dir());
  fmt::print("  {:<16} {}\n", "tuning file", tuning_file().empty() ? "none" : tuning_file());
  fmt::print("  {:<16} 2^56 elements or bytes in an operand, {} batch dimensions\n", "limits", max_batch_rank);
  if (options.device.empty()) {
    print_device(Device::cpu());
    print_numbered_devices("cuda");
    print_numbered_devices("opencl");
  } else {
    print_device(Device::open(options.device));
  }
  return 0;
}

}  // namespace gemmsmith::cli
