// What the CUDA catalog offers on an H100. Listing needs no GPU.
#include <map>
#include <set>

#include "cuda/catalog.hpp"
#include "cuda/hopper/settings.hpp"
#include "tests/harness/cuda_variants.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail;
using namespace detail::cuda;

class CudaCatalog : public testing::Test {
 protected:
  Candidates ranked(const Task& task, bool is_exhaustive = false, Limits limits = {},
                    const Candidate* wanted = nullptr) {
    limits.processors = h100.multiprocessors;
    Candidates candidates =
        Request{.task = task, .limits = limits, .is_exhaustive = is_exhaustive, .families = families_, .wanted = wanted}
            .candidates();
    rank(candidates);
    return candidates;
  }

  /// How many kernels untuned plans compile for the problems numbered 1 to 8,192.
  std::size_t kernels_of_sweep(const std::function<Problem(std::int64_t)>& problem_at) {
    std::set<KernelSource> kernels;
    for (std::int64_t extent = 1; extent <= 8192; ++extent) {
      const Task task = normalise(problem_at(extent), max_alignment);
      for (const KernelSource& source : sources_of(task, ranked(task).front())) kernels.insert(source);
    }
    return kernels.size();
  }

 private:
  Gpu gpu_{nullptr, h100};
  std::vector<std::unique_ptr<Family>> families_ = make_catalog(gpu_);
};

TEST_F(CudaCatalog, ASweepOfMOrKCompilesFewKernels) {
  for (const Form form : {Form{.a = DType::bf16, .orders = "rcr"}, Form{.a = DType::f16}, Form{}}) {
    for (const std::int64_t other : {1024, 4096}) {
      EXPECT_LE(kernels_of_sweep([&](std::int64_t m) { return form.tight(m, other, other); }), 20U) << form.name();
      EXPECT_LE(kernels_of_sweep([&](std::int64_t k) { return form.tight(other, other, k); }), 20U) << form.name();
    }
  }
}

TEST_F(CudaCatalog, APlanChoosesWhatAnExplanationListsFirst) {
  for (const Form& form : all_forms()) {
    for (std::int64_t m = 1; m < 6000; m = 3 * m + 2) {
      const Task task = normalise(form.padded(m, 1536, 6000 - m), max_alignment);
      EXPECT_EQ(ranked(task).front().name(), ranked(task, true).front().name()) << form.name() << " " << m;
    }
  }
}

TEST_F(CudaCatalog, OneRowOfActivationsSplitsALongKWithinItsBlocks) {
  const FormulaForm& form = *std::ranges::find(all_formulas(), std::string_view("bf16_u4"), &FormulaForm::name);
  EXPECT_THAT(ranked(normalise(form.padded(1, 4096, 12288), max_alignment)).front().name(),
              testing::HasSubstr("-blockk"));
}

TEST_F(CudaCatalog, AnF64ProductLongerThanAnyThatWasFittedGetsTheLargestTile) {
  for (const std::int64_t size : {4096, 8192}) {
    const Task task = normalise(Form{.a = DType::f64}.tight(size, size, size), max_alignment);
    EXPECT_THAT(ranked(task).front().name(), testing::HasSubstr("mma-128x128"));
  }
}

TEST_F(CudaCatalog, ALongBatchWithAShortKGetsTheKernelOfAShorterOne) {
  const auto choice = [&](std::int64_t matrices) {
    const Problem problem = Form{.a = DType::f16, .orders = "rcr"}.tight(1500, 1500, 32, {matrices});
    return ranked(normalise(problem, max_alignment)).front().name();
  };
  EXPECT_EQ(choice(400), choice(100));
}

TEST_F(CudaCatalog, ABatchOfTinyMatricesGetsAWarpForEach) {
  for (const std::int64_t size : {12, 14}) {
    const Task task = normalise(Form{.a = DType::bf16}.tight(size, size, size, {9000}), max_alignment);
    EXPECT_EQ(ranked(task).front().name(), "tiny");
  }
}

TEST_F(CudaCatalog, OneKernelServesEveryWidthOfItsTileInTheSharedMemoryThatItWasCompiledFor) {
  std::map<KernelSource, std::set<int>> widths;
  for (const std::int64_t n : {1000, 1500, 2200, 3100}) {
    const Task task = normalise(Form{.a = DType::bf16, .orders = "rcr"}.padded(900, n, 2048), max_alignment);
    for (const Candidate& candidate : ranked(task, true)) {
      if (candidate.family->name() != "hopper") continue;
      const hopper::Shape shape = candidate.configuration.as<hopper::Settings>().shape;
      widths[sources_of(task, candidate).front()].insert(shape.tile_n);
      EXPECT_TRUE(shape.tile_n >= shape.widths.least && shape.tile_n <= shape.widths.most &&
                  (shape.tile_n - shape.widths.least) % shape.widths.step == 0 && shape.stages <= shape.most_stages() &&
                  shape.stages * shape.stage_bytes() + shape.reduction_buffer_bytes() <= shape.pool_bytes() &&
                  shape.shared_bytes() <= h100.shared_bytes)
          << candidate.name();
    }
  }
  EXPECT_THAT(widths, testing::Contains(testing::Pair(testing::_, testing::SizeIs(testing::Gt(5U)))));
}

TEST_F(CudaCatalog, AKernelIsFoundByItsNamesakeWithOrWithoutAGate) {
  Problem problem = Form{.a = DType::bf16, .orders = "rcr"}.tight(4096, 4096, 4096);
  const Task plain = normalise(problem, max_alignment);
  problem.epilogue.gate.emplace();
  const Candidates gated = ranked(normalise(problem, max_alignment), true);
  const Candidates all = ranked(plain, true);
  int shared_names = 0;
  for (const Candidate& namesake : gated) {
    if (namesake.inner || find_named(all, namesake.name()) == nullptr) continue;
    ++shared_names;
    EXPECT_NE(find_named(ranked(plain, true, {}, &namesake), namesake.name()), nullptr) << namesake.name();
  }
  EXPECT_GT(shared_names, 0);
}

TEST_F(CudaCatalog, NoProductOfFloatsByNarrowWeightsIsLeftToTheGeneralKernel) {
  for (const ExpertForm& form : all_expert_forms()) {
    for (const ExpertForm::Size& size : expert_sizes) {
      const Task task = normalise(form.sized(size, packed_for_cuda), max_alignment);
      if (!is_wide_float(task.a.type) || is_wide_float(task.b.type)) continue;
      EXPECT_THAT(ranked(task).front().name(), testing::Not(testing::HasSubstr("general"))) << form.name;
    }
  }
}

TEST_F(CudaCatalog, WorkspaceIs32MebibytesAtMostBesidesTheCopies) {
  const Form form{.a = DType::bf16, .orders = "rcr"};
  for (const auto& [m, n, k] :
       std::vector<std::array<std::int64_t, 3>>{{256, 256, 65536}, {1400, 1400, 8192}, {4097, 4097, 4097}}) {
    const auto copies = static_cast<std::size_t>(k % 8 == 0 ? 0 : 2 * (m + n) * (k + 64));
    for (const Candidate& candidate : ranked(normalise(form.tight(m, n, k), max_alignment), true)) {
      ASSERT_LE(candidate.workspace_bytes, (std::size_t{32} << 20U) + copies) << candidate.name();
    }
  }
}

TEST_F(CudaCatalog, OnlyALackOfWorkspaceLeavesAPlainProductToTheGeneralKernel) {
  for (const Form& form : all_forms()) {
    const Task task = normalise(form.tight(1001, 1001, 1001), max_alignment);
    if (!task.is_plain()) continue;
    EXPECT_FALSE(ranked(task).front().family->is_general()) << form.name();
    EXPECT_EQ(ranked(task, false, {.workspace_bytes = 0}).front().workspace_bytes, 0U) << form.name();
  }
}

}  // namespace
}  // namespace gemmsmith::test
