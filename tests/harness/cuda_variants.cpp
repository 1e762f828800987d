#include "tests/harness/cuda_variants.hpp"

#include "cuda/catalog.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/convert/converter.hpp"
#include "cuda/convert/fast_quantizers.hpp"
#include "cuda/routing/routing.hpp"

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
    if (constant == "main_loop" || constant == "unit" || constant == "weight_bits" || constant == "uses_mma" ||
        constant == "weight_form" || constant == "reduces_in_cluster")
      name += "-" + std::to_string(constant == "weight_bits" ? std::min(value, 4) : value);
  }
  return name;
}

Layout packed_for_cuda(const Problem& problem) {
  if (!is_half(problem.a.type) || !has_decoder(problem.b.type)) return problem.b;
  const Layout packed = packed_layout(problem.b.type, weight_packing(bits_of(problem.b.type)), problem.k);
  return batched_like(problem.b, packed, packed_elements(packed, problem.k, problem.n), problem.batch);
}

std::vector<KernelSource> pass_sources() {
  using enum DType;
  constexpr std::int64_t side = 1024;
  const Layout packed = packed_layout(u4, 0x21A9, 64);
  const Auxiliary scalar{.layout = {.type = bf16}};
  const Conversion by_rows{.rows = side,
                           .columns = side,
                           .from = Layout::row_major(bf16, side),
                           .to = Layout::row_major(e4m3, side),
                           .scale = Auxiliary{.layout = Layout::row_major(f32, side), .group_columns = 128}};
  Conversion by_columns = by_rows;
  by_columns.to = Layout::column_major(e4m3, side);
  by_columns.scale = Auxiliary{.layout = Layout::row_major(f32, side), .group_rows = 128};
  Conversion by_blocks = by_rows;
  by_blocks.scale = Auxiliary{.layout = Layout::row_major(f32, side), .group_rows = 128, .group_columns = 128};
  Conversion as_a_whole = by_rows;
  as_a_whole.scale = scalar;
  const View floats{{}, side, side, by_rows.from};
  const ConstView integers{{}, side, 8, Layout::row_major(s32, 8)};
  return {converter_source({.from = {.type = c128}, .to = {.type = c128}}),
          converter_source({.from = packed, .to = {.type = u4}}),
          converter_source({.from = {.type = f16}, .to = {.type = e4m3}, .scale = scalar}),
          converter_source({.to = packed, .scale = scalar, .zero_point = Auxiliary{.layout = {.type = u4}}}),
          team_quantizer_source(by_rows).value_or(KernelSource{}),
          team_quantizer_source(by_blocks).value_or(KernelSource{}),
          tile_quantizer_source(by_rows, &by_columns).value_or(KernelSource{}),
          matrix_quantizer_source(as_a_whole).value_or(KernelSource{}),
          router_source({integers, 8, {}}),
          combiner_source({floats, integers, floats, floats})};
}

std::vector<KernelSource> untuned_sources(const Problem& problem, const Hardware& hardware) {
  Gpu gpu(nullptr, hardware);
  const auto families = make_catalog(gpu);
  const Task task = normalise(problem, max_alignment);
  const Candidates candidates =
      Request{.task = task, .limits = {.processors = hardware.multiprocessors}, .families = families}.candidates();
  return sources_of(task, *std::ranges::min_element(candidates, {}, &Candidate::seconds));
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
