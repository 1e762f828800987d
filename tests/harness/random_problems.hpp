// Valid problems, drawn at random.
#pragma once

#include <cstdint>

#include "tests/harness/conformance.hpp"

namespace gemmsmith::test {

/// `kind` seeds all that a GPU compiles into its kernels: types, directions, alignment, the tables' shapes and the
/// epilogue. `instance` seeds the rest: extents, padding, scalars and limits.
Case draw_case(const Device& device, std::uint64_t kind, std::uint64_t instance);

}  // namespace gemmsmith::test
