// What the adapters share that copy A or B into the workspace, in a type and layout that a fast family accepts.
#pragma once

#include "cuda/adapters/input_copies.hpp"
#include "cuda/catalog.hpp"

namespace gemmsmith::detail::cuda {

struct CopySettings {
  CopyForm a;
  CopyForm b;
  int max_blocks;
  /// If the copies lose a bit, a flag skips the inner product, and a fallback multiplies the originals.
  bool has_fallback = false;
};

/// The copies, then the inner product, then the fallback if there is one.
std::unique_ptr<Kernel> make_copying_kernel(Gpu& gpu, const Task& task, const CopySettings& settings,
                                            std::unique_ptr<Kernel> inner, std::unique_ptr<Kernel> fallback = nullptr);

/// The task with the copies in the place of A and B.
Task task_of_copies(const Task& task, const CopySettings& settings);

/// An adapter's own workspace for these copies.
std::size_t copy_workspace_bytes(const Task& task, const CopySettings& settings);

/// Appends `own` around each inner candidate for the copies of `task`.
void wrap_copies(Request request, const Task& task, const CopySettings& settings, const Candidate& own,
                 Candidates& candidates);

}  // namespace gemmsmith::detail::cuda
