// The check that kernels make of themselves if they have never run on real hardware.
#pragma once

#include "cpu/isa.hpp"

namespace gemmsmith::detail::cpu {

/// Whether each kind of product kernel in the set gives the portable kernels' bits, on data whose sums are exact.
bool agrees_with_portable(const InstructionSet::Facts& facts);

}  // namespace gemmsmith::detail::cpu
