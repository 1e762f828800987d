// The host's side of a kernel that is told nothing but the product, and whose blocks loop over its work.
#pragma once

#include <algorithm>
#include <memory>

#include "cuda/common/formula_launch.hpp"

namespace gemmsmith::detail::cuda {

/// `Describe` is strided_product or any_layout_product. `Work` counts the blocks that a Geometry has work for.
template <auto Describe, class Work>
class OneLaunchKernel final : public Kernel {
 public:
  OneLaunchKernel(Gpu& gpu, const Task& task, const KernelSource& source, LaunchShape largest, Work work)
      : function_(gpu.load(source)), formula_(gpu, task), largest_(largest), work_(work) {}

  void run(const Geometry& geometry, const Arguments& arguments) const override {
    HostParameters<decltype(Describe(geometry, arguments))> all;
    all.own = Describe(geometry, arguments);
    formula_.fill(all.formula, arguments);
    formula_.begin(geometry, arguments);
    const auto blocks = static_cast<int>(std::min<std::int64_t>(work_(geometry), largest_.blocks));
    function_.launch({blocks, largest_.threads}, &all, arguments.stream);
  }

 private:
  Function function_;
  FormulaLaunch formula_;
  LaunchShape largest_;
  Work work_;
};

template <auto Describe, class Work>
std::unique_ptr<Kernel> make_one_launch_kernel(Gpu& gpu, const Task& task, const KernelSource& source,
                                               LaunchShape largest, Work work) {
  return std::make_unique<OneLaunchKernel<Describe, Work>>(gpu, task, source, largest, work);
}

}  // namespace gemmsmith::detail::cuda
