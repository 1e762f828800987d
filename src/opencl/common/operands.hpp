// Operands as kernels receive them.
#pragma once

#include <algorithm>

#include "gemmsmith/device.hpp"
#include "gemmsmith/layout.hpp"

namespace gemmsmith::detail::opencl {

#include "opencl/common/device/parameters.h"

inline Strided strided(const Layout& layout, std::size_t offset = 0) {
  Strided result{static_cast<long>(offset), layout.row_stride, layout.column_stride, {}, layout.conjugate ? 1 : 0};
  std::ranges::copy(layout.batch_strides, result.batch_strides);
  return result;
}

inline Extents extents_of(const Batch& batch) { return {batch.count(), {batch[0], batch[1], batch[2], batch[3]}}; }

}  // namespace gemmsmith::detail::opencl
