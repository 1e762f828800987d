#include "cuda/catalog.hpp"

#include "backend/swap_adapter.hpp"

namespace gemmsmith::detail::cuda {

std::vector<std::unique_ptr<Family>> make_catalog(Gpu& gpu) {
  std::vector<std::unique_ptr<Family>> families;
  families.push_back(make_mirror_adapter(gpu));
  families.push_back(make_split_adapter(gpu));
  families.push_back(make_pack_adapter(gpu));
  families.push_back(make_repack_adapter(gpu));
  families.push_back(make_parallel_adapter(gpu));
  families.push_back(make_swap_adapter());
  families.push_back(make_hopper_family(gpu));
  families.push_back(make_mma_family(gpu));
  families.push_back(make_fma_family(gpu));
  families.push_back(make_direct_family(gpu));
  families.push_back(make_general_family(gpu));
  return families;
}

}  // namespace gemmsmith::detail::cuda
