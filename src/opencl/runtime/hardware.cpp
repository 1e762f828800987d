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
  const auto number = [&](cl_device_info query) { return ask<unsigned>(info, device, query); };
  const auto wide = [&](cl_device_info query) { return ask<std::uint64_t>(info, device, query); };
  const auto bytes = [&](cl_device_info query) { return static_cast<std::int64_t>(wide(query)); };
  const std::string extensions = concat(" ", ask_text(info, device, CL_DEVICE_EXTENSIONS), " ");
  const auto has = [&](const char* name) { return extensions.find(concat(" ", name, " ")) != std::string::npos; };
  auto* const platform = ask<Handle>(info, device, CL_DEVICE_PLATFORM);

  Hardware hardware{
      .name = ask_text(info, device, CL_DEVICE_NAME),
      .driver = ask_text(runtime().platform_info, platform, CL_PLATFORM_VERSION) + ", driver " +
                ask_text(info, device, CL_DRIVER_VERSION),
      .compute_units = static_cast<int>(number(CL_DEVICE_MAX_COMPUTE_UNITS)),
      .max_items =
          static_cast<int>(std::min<std::size_t>(ask<std::size_t>(info, device, CL_DEVICE_MAX_WORK_GROUP_SIZE), 1024)),
      .local_bytes = bytes(CL_DEVICE_LOCAL_MEM_SIZE),
      .memory_bytes = bytes(CL_DEVICE_GLOBAL_MEM_SIZE),
      .is_cpu = wide(CL_DEVICE_TYPE) == CL_DEVICE_TYPE_CPU && number(CL_DEVICE_LOCAL_MEM_TYPE) != CL_LOCAL,
      .is_integrated = number(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
      .has_f64 = has("cl_khr_fp64"),
      .rounds_division = (wide(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0};
  if (hardware.is_cpu && number(CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT) >= 8) hardware.vector_bytes = 32;
  if (has("cl_intel_subgroup_matrix_multiply_accumulate") && has("cl_intel_required_subgroup_size")) {
    // The instructions exist for the device's smallest sub-group only.
    const std::vector<std::size_t> sizes = ask_list<std::size_t>(info, device, CL_DEVICE_SUB_GROUP_SIZES_INTEL);
    const std::size_t least = sizes.empty() ? 0 : std::ranges::min(sizes);
    if (least == 8 || least == 16) hardware.matrix_lanes = static_cast<int>(least);
  }
  estimate_speed(hardware, number(CL_DEVICE_VENDOR_ID), number(CL_DEVICE_MAX_CLOCK_FREQUENCY));
  return hardware;
}

}  // namespace gemmsmith::detail::opencl
