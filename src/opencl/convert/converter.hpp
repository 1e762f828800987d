// Repacks and quantises on the device.
#pragma once

#include <memory>

#include "backend/staging_adapter.hpp"
#include "opencl/runtime/context.hpp"
#include "problem/conversion.hpp"

namespace gemmsmith::detail::opencl {

KernelSource converter_source(const Conversion& conversion, const Hardware& hardware);
std::unique_ptr<Kernel> make_converter(Context& context, const Conversion& conversion);
Quantizer load_quantizer(Context& context, const Conversion& planned);

}  // namespace gemmsmith::detail::opencl
