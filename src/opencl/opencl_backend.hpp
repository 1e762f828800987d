// The OpenCL back end.
#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "opencl/runtime/hardware.hpp"

namespace gemmsmith::detail::opencl {

/// Throws Status::unavailable unless list_devices() has one of that number.
Handle device_at(int index);

/// `context` is retained, or made if it is null. `hardware` may claim less than the device has.
std::unique_ptr<Backend> make_backend(Handle context, Handle device, const Hardware& hardware);

}  // namespace gemmsmith::detail::opencl
