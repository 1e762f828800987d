// What the OpenCL test bed and peer share.
#pragma once

#include "gemmsmith/device.hpp"
#include "opencl/runtime/library.hpp"

namespace gemmsmith::cli {

/// A new queue for a device that has its context to itself.
detail::opencl::Owned make_opencl_queue(const Device& device);

}  // namespace gemmsmith::cli
