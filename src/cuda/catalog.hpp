// The CUDA kernel families.
#pragma once

#include <memory>
#include <vector>

#include "core/family.hpp"
#include "cuda/gpu.hpp"

namespace gemmsmith::detail::cuda {

class CudaFamily : public Family {
 public:
  explicit CudaFamily(Gpu& gpu) : gpu_(gpu) {}

  /// What build() would load for this family's own part of a candidate. It lets tests compile without a GPU.
  [[nodiscard]] virtual std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const = 0;

 protected:
  [[nodiscard]] Gpu& gpu() const { return gpu_; }
  [[nodiscard]] const Hardware& hardware() const { return gpu_.hardware(); }

 private:
  Gpu& gpu_;
};

std::unique_ptr<Family> make_hopper_family(Gpu& gpu);
std::unique_ptr<Family> make_general_family(Gpu& gpu);

/// In the order that Backend::families() asks for.
std::vector<std::unique_ptr<Family>> make_catalog(Gpu& gpu);

}  // namespace gemmsmith::detail::cuda
