// The families that have many configurations with close estimates, and so need a correction to choose well.
#pragma once

#include "cuda/common/correction.hpp"
#include "cuda/common/cuda_family.hpp"

namespace gemmsmith::detail::cuda {

class CorrectedFamily : public CudaFamily {
 public:
  CorrectedFamily(Gpu& gpu, CorrectedKernel kernel) : CudaFamily(gpu), kernel_(kernel) {}

  void list(const Request& request, Candidates& candidates) const final;

  [[nodiscard]] double own_seconds(const Task& task, const Configuration& configuration,
                                   const Costs& costs) const final {
    return estimate(task, configuration, costs, nullptr);
  }
  /// Before the correction. Adds the launch's own to `traits`, unless that is null.
  [[nodiscard]] virtual double estimate(const Task& task, const Configuration& configuration, const Costs& costs,
                                        Traits* traits) const = 0;
  /// What is sure to take longer than `hopeless_seconds` need be listed only for the tuner.
  virtual void list_uncorrected(const Request& request, double hopeless_seconds, Candidates& candidates) const = 0;
  [[nodiscard]] virtual CorrectedKernel kernel_for(const Task& /*task*/) const { return kernel_; }

 private:
  CorrectedKernel kernel_;
};

}  // namespace gemmsmith::detail::cuda
