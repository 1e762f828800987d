#pragma once

#include "python/native/array.hpp"

namespace gemmsmith::python {

/// Makes every Replayer record anew, because planning may now choose other kernels. The caller holds the GIL.
void forget_recordings();

}  // namespace gemmsmith::python
