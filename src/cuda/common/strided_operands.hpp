// Describes operands to kernels.
#pragma once

#include "backend/family.hpp"
#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

inline BatchExtents extents_of(const Batch& batch) {
  return {{batch[0], batch[1], batch[2], batch[3]}, batch.count() == batch[0]};
}

inline Strided strided(ConstMemory memory, const Layout& layout) {
  const BatchStrides& strides = layout.batch_strides;
  return {
      .data = const_cast<std::byte*>(address(memory)),  // NOLINT(*-const-cast): one struct serves inputs and outputs.
      .row_stride = layout.row_stride,
      .column_stride = layout.column_stride,
      .batch_strides = {strides[0], strides[1], strides[2], strides[3]},
      .conjugate = layout.conjugate,
      .is_pointer_array = layout.pointer_array};
}

inline SkipFlagArgument skip_flag_of(const Arguments& arguments) {
  return {arguments.skip_flag.bytes, arguments.skip_flag.skips_if_raised};
}

inline ScalarParts parts_of(Scalar scalar) {
  return {scalar.real(), scalar.imag(), static_cast<float>(scalar.real()), static_cast<float>(scalar.imag())};
}

inline StridedProduct strided_product(const Geometry& geometry, const Arguments& arguments) {
  return {.m = geometry.m,
          .n = geometry.n,
          .k = geometry.k,
          .matrices = geometry.batch.count(),
          .batch = extents_of(geometry.batch),
          .a = strided(arguments.a, geometry.a),
          .b = strided(arguments.b, geometry.b),
          .c = strided(arguments.c, geometry.c),
          .d = strided(arguments.d, geometry.d),
          .alpha = parts_of(arguments.alpha),
          .beta = parts_of(arguments.beta)};
}

}  // namespace gemmsmith::detail::cuda
