// Spreads a blocked product over threads.
#pragma once

#include <memory>

#include "backend/family.hpp"
#include "cpu/packed/blocked_product.hpp"

namespace gemmsmith::detail::cpu {

struct PackedSettings {
  Blocking blocking;
  bool is_swapped;
  int threads = 1;
  // Each matrix of the batch is cut into this grid of jobs. A job packs its own operands, so none waits for another.
  int row_parts = 1;
  int column_parts = 1;
  int depth_parts = 1;  ///< Above 1, each leaves its sums in the workspace, and they are added in the order of k.
};

std::unique_ptr<Kernel> make_packed_kernel(const Task& task, const PackedSettings& settings, const LineKernels& lines);

}  // namespace gemmsmith::detail::cpu
