// The CUDA kernel families.
#pragma once

#include <memory>
#include <vector>

#include "backend/family.hpp"
#include "cuda/runtime/gpu.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {

/// The most workspace that a plan takes beyond its copies of the operands.
inline constexpr std::size_t max_partial_sum_bytes = std::size_t{32} << 20U;

inline constexpr SummationOrder fused_multiply_add_order = hash_bytes("one fused multiply-add for each step of k");

class CudaFamily : public Family {
 public:
  explicit CudaFamily(Gpu& gpu) : gpu_(gpu) {}

  /// What build() would load for this family's own part of a candidate. It lets tests compile without a GPU.
  [[nodiscard]] virtual std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const = 0;

 protected:
  [[nodiscard]] Gpu& gpu() const { return gpu_; }
  [[nodiscard]] const Hardware& hardware() const { return gpu_.hardware(); }
  /// For a kernel whose blocks loop over its work. Only a grid no larger than the caller's cap is sure to keep to it.
  [[nodiscard]] int max_blocks(const Request& request) const {
    return request.limits.processors < hardware().multiprocessors ? request.limits.processors : 1 << 20;
  }

 private:
  Gpu& gpu_;
};

std::unique_ptr<Family> make_split_adapter(Gpu& gpu);
std::unique_ptr<Family> make_pack_adapter(Gpu& gpu);
std::unique_ptr<Family> make_repack_adapter(Gpu& gpu);
std::unique_ptr<Family> make_parallel_adapter(Gpu& gpu);
/// If it `takes_pieces`, it multiplies the split adapter's copies, and nothing else may be given to it.
std::unique_ptr<Family> make_hopper_family(Gpu& gpu, bool takes_pieces = false);
std::unique_ptr<Family> make_mma_family(Gpu& gpu);
std::unique_ptr<Family> make_fma_family(Gpu& gpu);
std::unique_ptr<Family> make_general_family(Gpu& gpu);

/// In the order that Backend::families() asks for.
std::vector<std::unique_ptr<Family>> make_catalog(Gpu& gpu);

}  // namespace gemmsmith::detail::cuda
