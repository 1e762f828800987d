// All that listing and estimating kernels need to know of a device, so both work without one.
#pragma once

#include <cstdint>
#include <string>

#include "opencl/runtime/library.hpp"

namespace gemmsmith::detail::opencl {

struct Hardware {
  std::string name{};
  std::string driver{};  ///< The versions of the platform and the driver.
  int compute_units = 1;
  int max_items = 256;  ///< In a work-group.
  std::int64_t local_bytes = 32 << 10;
  std::int64_t memory_bytes = 0;
  /// The work-items of a group run one after another, and local memory is ordinary memory.
  bool is_cpu = false;
  bool is_integrated = false;  ///< It shares the host's memory, and the host's bandwidth.
  bool has_f64 = false;
  bool rounds_division = false;
  int vector_bytes = 16;  ///< The widest that is worth using.
  int matrix_lanes = 0;   ///< The sub-group size of Intel's matrix instructions, or 0 without them.

  // The cost model's machine. OpenCL tells neither how wide a compute unit is, nor how fast the memory.
  int units_per_core = 1;  ///< A work-group runs on one core.
  double core_multiply_adds_per_second = 1e11;
  double bytes_per_second = 1e11;

  /// Source that goes ahead of every program. Tests put stand-ins for instructions there.
  std::string preamble{};
};

Hardware query_hardware(Handle device);

}  // namespace gemmsmith::detail::opencl
