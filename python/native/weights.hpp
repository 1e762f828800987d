#pragma once

#include "gemmsmith/weights.hpp"
#include "python/native/array.hpp"

namespace gemmsmith::python {

/// The arguments of gemmsmith::quantize(), from arrays. `zero_point` may be None.
struct QuantizeCall {
  QuantizeCall(nb::handle x, nb::handle values, nb::handle scale, nb::handle zero_point, nb::handle group);

  Array source;
  View from;
  View to;
  QuantizationOutputs outputs;
};

}  // namespace gemmsmith::python
