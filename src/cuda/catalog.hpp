// The CUDA kernel families.
#pragma once

#include <memory>
#include <vector>

#include "cuda/common/cuda_family.hpp"

namespace gemmsmith::detail::cuda {

std::unique_ptr<Family> make_fp8_adapter(Gpu& gpu);
std::unique_ptr<Family> make_dequantize_adapter(Gpu& gpu);
std::unique_ptr<Family> make_mirror_adapter(Gpu& gpu);
std::unique_ptr<Family> make_real_adapter(Gpu& gpu);
std::unique_ptr<Family> make_split_adapter(Gpu& gpu);
std::unique_ptr<Family> make_pack_adapter(Gpu& gpu);
std::unique_ptr<Family> make_repack_adapter(Gpu& gpu);
std::unique_ptr<Family> make_parallel_adapter(Gpu& gpu);
std::unique_ptr<Family> make_hopper_family(Gpu& gpu);
std::unique_ptr<Family> make_mma_family(Gpu& gpu);
std::unique_ptr<Family> make_fma_family(Gpu& gpu);
std::unique_ptr<Family> make_direct_family(Gpu& gpu);
std::unique_ptr<Family> make_outer_family(Gpu& gpu);
std::unique_ptr<Family> make_tiny_family(Gpu& gpu);
std::unique_ptr<Family> make_gemv_family(Gpu& gpu);
std::unique_ptr<Family> make_general_family(Gpu& gpu);

/// In the order that Backend::families() asks for.
std::vector<std::unique_ptr<Family>> make_catalog(Gpu& gpu);

}  // namespace gemmsmith::detail::cuda
