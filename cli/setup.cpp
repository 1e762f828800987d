#include "cli/setup.hpp"

#include <unistd.h>

#include <algorithm>

#include "gemmsmith/tuning.hpp"
#include "gemmsmith/weights.hpp"
#include "workload/random.hpp"
#include "workload/refuse.hpp"

namespace gemmsmith::cli {

using workload::refuse;

namespace {

/// A record file names the kind of device. A tuning file names its model, with underscores for spaces and signs.
bool is_recorded_on(const workload::Entry& entry, const Device& device, std::string_view model) {
  const auto matches = [](char recorded, char own) { return recorded == own || recorded == '_'; };
  return !entry.device.empty() &&
         (device.name().starts_with(entry.device) || std::ranges::equal(entry.device, model, matches));
}

}  // namespace

Device open_device(const Options& options) {
  if (!options.device.empty()) return Device::open(options.device);
  try {
    return Device::cuda();
  } catch (const Error& error) {
    fmt::print(stderr, "gemmsmith: using the CPU, because {}\n", error.what());
    return Device::cpu();
  }
}

std::string title_of(const Device& device) {
  return fmt::format("{} ({})", device.name(), device.properties().front().second);
}

void use_tuning_file(const Options& options, const std::string& path) {
  const auto place = [](const std::string& name) { return weakly_canonical(std::filesystem::absolute(name)); };
  for (const std::string& output : {options.json, options.plot, options.d_file}) {
    if (!output.empty() && place(output) == place(path)) refuse("{} is the tuning file; write to another", output);
  }
  if (path != tuning_file()) set_tuning_file(path);
}

std::vector<workload::Entry> load_workload(const Options& options, const Device& device) {
  std::vector<workload::Entry> entries;
  if (!options.workload.empty()) {
    entries = workload::read(options.workload);
  } else if (options.random_problems != 0) {
    const bool is_cpu = device.kind() == Device::Kind::cpu;
    entries =
        workload::draw_random({options.random_problems, options.seed, is_cpu ? 1e9 : 1e11, !is_cpu, options.problem});
  } else if (std::ranges::all_of(options.problem, [](const auto& cell) { return cell.second.empty(); })) {
    refuse("name a workload file, or give -m, -n and -k, or --random");
  } else {
    entries.push_back(workload::entry_of(options.problem));
    entries.back().origin = "the command line";
  }
  const std::string model = device.properties().front().second;
  for (workload::Entry& entry : entries) {
    Numerics& numerics = entry.problem.numerics;
    if (!options.reproducibility.empty()) numerics.reproducibility = parse<Reproducibility>(options.reproducibility);
    if (!options.accumulation.empty()) numerics.accumulation = parse<Accumulation>(options.accumulation);
    entry.problem.b_is_constant |= options.b_is_constant;
    // A recorded count of processors holds only for that kind of device, and options overrule it.
    const bool keeps_processors =
        options.threads == 0 && options.limits.processors == 0 && is_recorded_on(entry, device, model);
    if (!keeps_processors) entry.limits.processors = options.limits.processors;
    entry.limits.workspace_bytes = std::min(entry.limits.workspace_bytes, options.limits.workspace_bytes);
    try {
      if (entry.packs_b) entry.problem.b = best_layouts(device, entry.problem, Weights::packed).b;
      explain(device, entry.problem, entry.limits);
    } catch (const Error& error) {
      refuse("{}: {}", entry.origin, error.what());
    }
  }
  return entries;
}

void check_fits_in_memory(const workload::Entry& entry) {
  const Problem& problem = entry.problem;
  const auto bytes = [&](const Layout& layout, std::int64_t rows, std::int64_t columns) {
    double span = static_cast<double>(rows) * std::abs(static_cast<double>(layout.row_stride));
    span = std::max(span, static_cast<double>(columns) * std::abs(static_cast<double>(layout.column_stride)));
    if (layout.packing != 0) span = static_cast<double>(rows) * static_cast<double>(columns);
    span += static_cast<double>(problem.batch[0] - 1) * std::abs(static_cast<double>(layout.batch_strides[0]));
    return span * bits_of(layout.type) / 8;
  };
  // The inputs are held on the host and on the device, and D also as each side computed it.
  const double needed = 2 * (bytes(problem.a, problem.a_stored_rows.value_or(problem.m), problem.k) +
                             (problem.epilogue.gate ? 2 : 1) * bytes(problem.b, problem.k, problem.n)) +
                        5 * bytes(problem.d, problem.m, problem.n);
  const double present = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (needed > present) {
    refuse("{}: checking {} takes {:.0f} GiB of memory, but the host has {:.0f}", entry.origin,
           workload::label_of(problem), needed / 0x1p30, present / 0x1p30);
  }
}

}  // namespace gemmsmith::cli
