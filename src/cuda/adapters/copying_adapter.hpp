// What the adapters share that copy A or B into the workspace, in a type and layout that a fast family accepts.
#pragma once

#include "cuda/adapters/operand_copy.hpp"
#include "cuda/catalog.hpp"

namespace gemmsmith::detail::cuda {

struct CopySettings {
  CopyForm a;
  CopyForm b;
  int max_blocks;
};

class CopyingAdapter : public CudaFamily {
 public:
  using CudaFamily::CudaFamily;

  [[nodiscard]] Task subproblem(const Task& task, const Candidate& candidate) const override;
  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override;
  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override;

 protected:
  /// Lists the candidates that start with these copies.
  void wrap(Request request, CopyForm a, CopyForm b, bool tuning_only, Candidates& candidates) const;
};

}  // namespace gemmsmith::detail::cuda
