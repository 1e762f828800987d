#include "opencl/runtime/library.hpp"

#include <algorithm>
#include <array>

#include "support/lock.hpp"

namespace gemmsmith::detail::opencl {
namespace {

/// From -1 down.
constexpr std::array failures{"DEVICE_NOT_FOUND",
                              "DEVICE_NOT_AVAILABLE",
                              "COMPILER_NOT_AVAILABLE",
                              "MEM_OBJECT_ALLOCATION_FAILURE",
                              "OUT_OF_RESOURCES",
                              "OUT_OF_HOST_MEMORY",
                              "PROFILING_INFO_NOT_AVAILABLE",
                              "MEM_COPY_OVERLAP",
                              "IMAGE_FORMAT_MISMATCH",
                              "IMAGE_FORMAT_NOT_SUPPORTED",
                              "BUILD_PROGRAM_FAILURE",
                              "MAP_FAILURE",
                              "MISALIGNED_SUB_BUFFER_OFFSET",
                              "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
                              "COMPILE_PROGRAM_FAILURE",
                              "LINKER_NOT_AVAILABLE",
                              "LINK_PROGRAM_FAILURE",
                              "DEVICE_PARTITION_FAILED",
                              "KERNEL_ARG_INFO_NOT_AVAILABLE"};
/// From -30 down, each after CL_INVALID_.
constexpr std::array invalid_things{"VALUE",           "DEVICE_TYPE",
                                    "PLATFORM",        "DEVICE",
                                    "CONTEXT",         "QUEUE_PROPERTIES",
                                    "COMMAND_QUEUE",   "HOST_PTR",
                                    "MEM_OBJECT",      "IMAGE_FORMAT_DESCRIPTOR",
                                    "IMAGE_SIZE",      "SAMPLER",
                                    "BINARY",          "BUILD_OPTIONS",
                                    "PROGRAM",         "PROGRAM_EXECUTABLE",
                                    "KERNEL_NAME",     "KERNEL_DEFINITION",
                                    "KERNEL",          "ARG_INDEX",
                                    "ARG_VALUE",       "ARG_SIZE",
                                    "KERNEL_ARGS",     "WORK_DIMENSION",
                                    "WORK_GROUP_SIZE", "WORK_ITEM_SIZE",
                                    "GLOBAL_OFFSET",   "EVENT_WAIT_LIST",
                                    "EVENT",           "OPERATION",
                                    "GL_OBJECT",       "BUFFER_SIZE",
                                    "MIP_LEVEL",       "GLOBAL_WORK_SIZE",
                                    "PROPERTY"};

}  // namespace

const Runtime& runtime() { return immortal<Runtime>(); }

std::string name_of_error(int code) {
  if (const auto index = static_cast<std::size_t>(-1 - code); index < failures.size())
    return concat("CL_", failures[index]);
  if (const auto index = static_cast<std::size_t>(-30 - code); index < invalid_things.size()) {
    return concat("CL_INVALID_", invalid_things[index]);
  }
  return "an error of the driver's own";
}

void fail_call(const char* name, int code, const std::string& details) {
  const bool lacks_memory =
      code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE;
  fail(lacks_memory ? Status::out_of_memory : Status::device_error, name, " failed with ", name_of_error(code), " (",
       code, ")", details);
}

std::vector<Handle> list_devices() {
  // Having none to list is an error for both calls.
  constexpr unsigned room = 64;
  std::array<Handle, room> platforms{};
  unsigned platform_count = 0;
  if (runtime().platforms.unchecked(room, platforms.data(), &platform_count) != CL_SUCCESS) return {};
  std::vector<Handle> devices;
  for (unsigned index = 0; index < std::min(platform_count, room); ++index) {
    std::array<Handle, room> own{};
    unsigned count = 0;
    if (runtime().devices.unchecked(platforms[index], CL_DEVICE_TYPE_ALL, room, own.data(), &count) != CL_SUCCESS)
      continue;
    devices.insert(devices.end(), own.begin(), own.begin() + std::min(count, room));
  }
  std::ranges::stable_partition(devices, [](Handle device) {
    return ask<std::uint64_t>(runtime().device_info, device, CL_DEVICE_TYPE) != CL_DEVICE_TYPE_CPU;
  });
  return devices;
}

}  // namespace gemmsmith::detail::opencl
