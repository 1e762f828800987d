// The first OpenCL device, and disguises that let it run the kernels of other hardware.
#pragma once

#include <functional>

#include "api/device_state.hpp"
#include "opencl/opencl_backend.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {

class OnOpencl : public DeviceTest {
 protected:
  using Hardware = detail::opencl::Hardware;

  void SetUp() override { open("opencl"); }

  static Device disguised(const std::function<void(Hardware&)>& change) {
    void* const id = detail::opencl::device_at(0);
    Hardware hardware = detail::opencl::query_hardware(id);
    change(hardware);
    return detail::Access::make_device(detail::opencl::make_backend(nullptr, id, hardware));
  }

  static void make_gpu(Hardware& hardware) {
    hardware.is_cpu = hardware.is_integrated = false;
    hardware.compute_units = 6;
    hardware.vector_bytes = 16;
    hardware.local_bytes = std::min<std::int64_t>(hardware.local_bytes, 48 << 10);
  }
};

}  // namespace gemmsmith::test
