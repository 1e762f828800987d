// For kernels that take a batch one matrix at a time.
#pragma once

#include "backend/family.hpp"

namespace gemmsmith::detail::cuda {

/// Memory that lies this many elements on, or as many entries of an array of pointers.
template <class AnyMemory>
auto* moved_by(AnyMemory memory, const Layout& layout, std::int64_t elements) {
  return address(memory) + elements * (layout.pointer_array ? int{sizeof(void*)} : bytes_of(layout.type));
}

/// The auxiliary operands stay those of the whole batch.
inline Arguments arguments_of_matrix(const Geometry& geometry, Arguments arguments, std::int64_t index) {
  const auto move = [&](auto& memory, const Layout& layout) {
    memory = moved_by(memory, layout, batch_offset(geometry.batch, layout.batch_strides, index));
  };
  move(arguments.a, geometry.a);
  move(arguments.b, geometry.b);
  if (arguments.beta != 0.0) move(arguments.c, geometry.c);
  move(arguments.d, geometry.d);
  return arguments;
}

}  // namespace gemmsmith::detail::cuda
