#include "tests/harness/cuda_variants.hpp"

#include "cuda/catalog.hpp"

namespace gemmsmith::test {

using namespace detail;
using namespace detail::cuda;

std::vector<KernelSource> sources_of(const Task& task, const Candidate& candidate) {
  std::vector<KernelSource> sources;
  if (candidate.inner) sources = sources_of(candidate.family->subproblem(task, candidate), *candidate.inner);
  if (const auto* family = dynamic_cast<const CudaFamily*>(candidate.family)) {
    std::ranges::copy(family->sources(task, candidate), std::back_inserter(sources));
  }
  return sources;
}

std::string kind_of(const KernelSource& source) {
  std::string name(source.name);
  for (const auto& [constant, value] : source.constants) {
    if (constant == "main_loop" || constant == "unit" || constant == "weight_bits" || constant == "uses_mma")
      name += "-" + std::to_string(std::min(value, 4));
  }
  return name;
}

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
    for (const KernelSource& source : sources_of(task, candidate))
      variants.insert({source, {!candidate.family->is_general(), candidate.tuning_only}});
  }
  return variants;
}

}  // namespace gemmsmith::test
