// Chooses what a launch prefetches while the kernel before it ends.
#pragma once

#include "backend/family.hpp"
#include "cuda/common/device/lead.hpp"
#include "cuda/runtime/hardware.hpp"

namespace gemmsmith::detail::cuda {

/// Only small inputs are prefetched, or the first loads would queue behind them.
bool has_lead(const Geometry& geometry);

/// Takes each input whole, unless it is packed, runs backwards, has wide gaps or lies behind an array of pointers.
Lead lead_for(const Hardware& hardware, const Geometry& geometry, const Arguments& arguments, int blocks);

}  // namespace gemmsmith::detail::cuda
