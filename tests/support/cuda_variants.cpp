#include "tests/support/cuda_variants.hpp"

#include "cuda/catalog.hpp"

namespace gemmsmith::test {

using namespace detail;
using namespace detail::cuda;

std::map<KernelSource, Variant> variants_of(const Problem& problem, const Hardware& hardware) {
  Gpu gpu(nullptr, hardware);
  const auto families = make_catalog(gpu);
  const Task task = normalise(problem, max_alignment);
  Candidates candidates =
      Request{
          .task = task, .limits = {.processors = hardware.multiprocessors}, .is_exhaustive = true, .families = families}
          .candidates();
  rank(candidates);
  std::map<KernelSource, Variant> variants;
  for (const Candidate& candidate : candidates) {
    const auto* family = dynamic_cast<const CudaFamily*>(candidate.family);
    if (family == nullptr) continue;
    for (const KernelSource& source : family->sources(task, candidate))
      variants.insert({source, {!family->is_general(), candidate.tuning_only}});
  }
  return variants;
}

}  // namespace gemmsmith::test
