// Writes the macros by which the Hopper kernel issues WGMMA. An instruction names each of its registers, which no
// template can do.
#pragma once

#include <string>

#include "cuda/runtime/kernel_source.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// WGMMA(accumulators, first, a, b, adds) puts the product of `a` and `b` into the registers from accumulators[first]
/// on, or adds it to them if the constant `adds` is 1. `b` is a descriptor, and so is `a` unless it is in four
/// registers.
///
/// A kernel whose widths vary also has WGMMA_GROUP(accumulators, a, b, choice, barrier, parity), which waits for a
/// stage and adds its product as one group. `a` and `b` are Descriptors, and `choice` counts the steps from the least
/// width.
std::string define_wgmma(const KernelSource& source);

}  // namespace gemmsmith::detail::cuda::hopper
