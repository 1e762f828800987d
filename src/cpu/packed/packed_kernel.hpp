// Spreads a blocked product over threads.
#pragma once

#include <memory>

#include "cpu/cpu_kernel.hpp"
#include "cpu/packed/shared_panels.hpp"

namespace gemmsmith::detail::cpu {

struct PackedSettings {
  Blocking blocking;
  bool is_swapped;
  JobGrid grid{};  ///< Each matrix of the batch is cut into these jobs.
  /// Above 1, k is split too. Each part leaves its accumulators in the workspace, and they are added in the order of k.
  int depth_parts = 1;
  bool shares_panels = false;  ///< If not, each job packs its own operands.

  bool operator==(const PackedSettings&) const = default;
};

std::unique_ptr<RegionKernel> make_packed_kernel(const Task& task, const PackedSettings& settings,
                                                 const ElementwiseKernels& elementwise);

}  // namespace gemmsmith::detail::cpu
