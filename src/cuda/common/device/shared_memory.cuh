// Instructions address shared memory by 32-bit offsets.
#pragma once

namespace gemmsmith::detail::cuda {

inline unsigned shared_address(const void* pointer) { return static_cast<unsigned>(__cvta_generic_to_shared(pointer)); }

}  // namespace gemmsmith::detail::cuda
