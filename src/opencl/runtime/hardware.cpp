#include "opencl/runtime/hardware.hpp"

#include <algorithm>

namespace gemmsmith::detail::opencl {
namespace {

constexpr unsigned nvidia = 0x10DE;
constexpr unsigned intel = 0x8086;

void estimate_speed(Hardware& hardware, unsigned vendor, unsigned megahertz) {
  // Intel counts vector engines, of which a work-group has a whole Xe core's.
  const bool counts_engines = vendor == intel && !hardware.is_cpu;
  if (counts_engines) hardware.units_per_core = hardware.matrix_lanes == 16 ? 8 : 16;
  const int lanes = hardware.is_cpu ? hardware.vector_bytes / 2 : vendor == nvidia || counts_engines ? 128 : 64;
  hardware.core_multiply_adds_per_second = lanes * 1e6 * std::max(megahertz, 500U);
  const double cores = std::max(hardware.compute_units / hardware.units_per_core, 1);
  const double balanced = cores * hardware.core_multiply_adds_per_second / 10;
  hardware.bytes_per_second = hardware.is_integrated ? std::min(balanced, 6e10) : balanced;
}

}  // namespace

Hardware query_hardware(Handle device) {
  const auto& info = runtime().device_info;
  const auto number = [&](Query query) { return ask<unsigned>(info, device, query); };
  const auto wide = [&](Query query) { return ask<std::uint64_t>(info, device, query); };
  const auto bytes = [&](Query query) { return static_cast<std::int64_t>(wide(query)); };
  const std::string extensions = concat(" ", ask_text(info, device, Query::extensions), " ");
  const auto has = [&](const char* name) { return extensions.find(concat(" ", name, " ")) != std::string::npos; };
  auto* const platform = ask<Handle>(info, device, Query::device_platform);

  Hardware hardware{
      .name = ask_text(info, device, Query::device_name),
      .driver = ask_text(runtime().platform_info, platform, Query::platform_version) + ", driver " +
                ask_text(info, device, Query::driver_version),
      .compute_units = static_cast<int>(number(Query::compute_units)),
      .max_items = static_cast<int>(std::min<std::size_t>(ask<std::size_t>(info, device, Query::max_group_size), 1024)),
      .local_bytes = bytes(Query::local_bytes),
      .memory_bytes = bytes(Query::memory_bytes),
      .is_cpu = wide(Query::device_type) == cpu_device && number(Query::local_memory_type) != dedicated_local_memory,
      .is_integrated = number(Query::has_unified_memory) != 0,
      .has_f64 = has("cl_khr_fp64"),
      .rounds_division = (wide(Query::float_abilities) & correctly_rounded_division) != 0};
  if (hardware.is_cpu && number(Query::float_vector_width) >= 8) hardware.vector_bytes = 32;
  if (has("cl_intel_subgroup_matrix_multiply_accumulate") && has("cl_intel_required_subgroup_size")) {
    // The instructions exist for the device's smallest sub-group only.
    const std::vector<std::size_t> sizes = ask_list<std::size_t>(info, device, Query::intel_sub_group_sizes);
    const std::size_t least = sizes.empty() ? 0 : std::ranges::min(sizes);
    if (least == 8 || least == 16) hardware.matrix_lanes = static_cast<int>(least);
  }
  estimate_speed(hardware, number(Query::device_vendor), number(Query::clock_megahertz));
  return hardware;
}

}  // namespace gemmsmith::detail::opencl
