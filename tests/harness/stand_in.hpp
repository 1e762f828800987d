// The AVX-512 and AMX kernels over software versions of their instructions, which any CPU can run.
#pragma once

#include "cpu/kernel_set.hpp"
#include "gemmsmith/device.hpp"

namespace gemmsmith::test {

extern const detail::cpu::KernelSet avx512_stand_in;
extern const detail::cpu::KernelSet amx_stand_in;

/// A CPU that has both, and the portable kernels.
Device stand_in_device();

}  // namespace gemmsmith::test
