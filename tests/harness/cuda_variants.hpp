// The kernel variants that a problem's candidates would compile. Listing them needs no GPU.
#pragma once

#include <map>

#include "backend/family.hpp"
#include "cuda/runtime/gpu.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::test {

struct Variant {
  bool is_fast;
  bool tuning_only;
};

/// Of every link in the chain.
std::vector<detail::cuda::KernelSource> sources_of(const detail::Task& task, const detail::Candidate& candidate);

/// The kernel's file, and the main loop or unit that it uses there.
std::string kind_of(const detail::cuda::KernelSource& source);

/// The layout that a GPU packs a problem's B in.
Layout packed_for_cuda(const Problem& problem);

/// A variant of each kernel that is no part of a product.
std::vector<detail::cuda::KernelSource> pass_sources();

/// What a plan that does not tune would compile.
std::vector<detail::cuda::KernelSource> untuned_sources(const Problem& problem, const detail::cuda::Hardware& hardware);

std::map<detail::cuda::KernelSource, Variant> variants_of(const Problem& problem,
                                                          const detail::cuda::Hardware& hardware);

}  // namespace gemmsmith::test
