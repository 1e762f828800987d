// The kernel variants that a problem's candidates would compile. Listing them needs no GPU.
#pragma once

#include <map>

#include "cuda/gpu.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::test {

struct Variant {
  bool is_fast;
  bool tuning_only;
};

std::map<detail::cuda::KernelSource, Variant> variants_of(const Problem& problem,
                                                          const detail::cuda::Hardware& hardware);

}  // namespace gemmsmith::test
