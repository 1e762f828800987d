#include "cuda/catalog.hpp"

#include "backend/swap_adapter.hpp"
#include "cuda/convert/converter.hpp"

namespace gemmsmith::detail::cuda {

std::vector<std::unique_ptr<Family>> make_catalog(Gpu& gpu) {
  std::vector<std::unique_ptr<Family>> families;
  // On an H100, a gate as two products takes a median of 1.3 times as long as the fused one, and almost never less.
  const detail::PassCosts costs{1e-6 * h100_costs.passes.copy_launch, gpu.hardware().bytes_per_second, 2};
  families.push_back(
      make_output_scale_adapter(costs, [&gpu](const Conversion& planned) { return load_quantizer(gpu, planned); }));
  families.push_back(make_fp8_adapter(gpu));
  families.push_back(make_gate_adapter(costs));
  families.push_back(make_mirror_adapter(gpu));
  families.push_back(make_dequantize_adapter(gpu));
  families.push_back(make_real_adapter(gpu));
  families.push_back(make_split_adapter(gpu));
  families.push_back(make_pack_adapter(gpu));
  families.push_back(make_repack_adapter(gpu));
  families.push_back(make_parallel_adapter(gpu));
  // Behind the swap, a run with fewer rows would reach it as one with fewer columns, and so with gaps in D.
  families.push_back(make_outer_family(gpu));
  families.push_back(make_swap_adapter());
  families.push_back(make_hopper_family(gpu));
  families.push_back(make_mma_family(gpu));
  families.push_back(make_fma_family(gpu));
  families.push_back(make_direct_family(gpu));
  families.push_back(make_tiny_family(gpu));
  families.push_back(make_gemv_family(gpu));
  families.push_back(make_general_family(gpu));
  return families;
}

}  // namespace gemmsmith::detail::cuda
