// What every CUDA kernel family and adapter has.
#pragma once

#include <vector>

#include "backend/family.hpp"
#include "cuda/common/costs.hpp"
#include "cuda/runtime/gpu.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {

class CudaFamily : public Family {
 public:
  explicit CudaFamily(Gpu& gpu) : gpu_(gpu) {}

  /// What build() would load for this family's own part of a candidate. It lets tests compile without a GPU.
  [[nodiscard]] virtual std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const = 0;

  /// The estimate of that part under other coefficients, by which they are fitted. A candidate takes the sum of that
  /// and of its inner one's, as many times as it repeats both.
  [[nodiscard]] virtual double own_seconds(const Task& task, const Configuration& configuration,
                                           const Costs& costs) const = 0;
  [[nodiscard]] virtual double repeats(const Task& /*task*/, const Configuration& /*configuration*/) const { return 1; }

 protected:
  [[nodiscard]] Gpu& gpu() const { return gpu_; }
  [[nodiscard]] const Hardware& hardware() const { return gpu_.hardware(); }
  /// For a kernel whose blocks loop over its work. Only a grid no larger than the caller's cap is sure to keep to it.
  [[nodiscard]] int max_blocks(const Request& request) const {
    return request.limits.processors < hardware().multiprocessors ? request.limits.processors : 1 << 20;
  }
  /// For an adapter whose pass has no choices. Its configuration is max_blocks().
  void list_around_subproblem(const Request& request, std::size_t workspace_bytes, Candidates& candidates) const {
    const Candidate own{.family = this,
                        .configuration = Configuration(max_blocks(request)),
                        .seconds = own_seconds(request.task, {}, h100_costs),
                        .workspace_bytes = workspace_bytes};
    for (const Candidate& inner : request.delegate(subproblem(request.task, own), workspace_bytes))
      candidates.push_back(own.around(inner));
  }

 private:
  Gpu& gpu_;
};

}  // namespace gemmsmith::detail::cuda
