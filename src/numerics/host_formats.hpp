// The shared number formats, for the host. Every function is private to the file that includes this one, so files built
// for different instruction sets never share a copy.
#pragma once

namespace gemmsmith::detail {

#define FORMAT_FUNCTION [[maybe_unused, gnu::always_inline]] static inline
FORMAT_FUNCTION unsigned bits_of_float(float value) { return __builtin_bit_cast(unsigned, value); }
FORMAT_FUNCTION float float_of_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
#include "numerics/formats.h"
#undef FORMAT_FUNCTION

}  // namespace gemmsmith::detail
