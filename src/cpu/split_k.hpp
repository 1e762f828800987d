// A deep product with a small D, whose k is split between threads.
#pragma once

#include "cpu/epilogue/tile_epilogue.hpp"

namespace gemmsmith::detail::cpu {

/// How many parts of k are worth a thread each, or 1.
int split_k_parts(const Task& task, int threads);

std::size_t split_k_workspace_bytes(const Task& task, int parts);

class SplitK {
 public:
  SplitK(const KernelContext& context, const Geometry& geometry, const Arguments& arguments, int parts)
      : context_(context), geometry_(geometry), arguments_(arguments), parts_(parts) {}

  /// Where a part leaves A * B: tight rows of the compute type, in the workspace.
  [[nodiscard]] Matrix partial_sums(std::int64_t matrix, std::int64_t part) const;

  /// Adds the parts in the order of k, and applies the epilogue.
  void reduce() const;

 private:
  const KernelContext& context_;
  const Geometry& geometry_;
  const Arguments& arguments_;
  int parts_;
};

}  // namespace gemmsmith::detail::cpu
