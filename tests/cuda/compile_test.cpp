// Compiles the CUDA families with NVRTC, which needs no GPU.
#include <regex>

#include "support/environment.hpp"
#include "tests/harness/cuda_variants.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"

namespace gemmsmith::test {
namespace {

using namespace detail;
using namespace detail::cuda;
using testing::HasSubstr;
using testing::Not;

/// What in a report of ptxas marks a slow kernel: spills, ignored register counts and serialised WGMMA.
std::string slowness_in(const std::string& report) {
  std::smatch match;
  return std::regex_search(report, match,
                           std::regex("[1-9][0-9]* bytes (spill|stack)|C75(08|10|11|14|15).*|Performance Loss.*"))
             ? match.str()
             : "";
}

class Nvrtc : public testing::Test {
 protected:
  void SetUp() override {
    if (const std::string reason = refusal_of([] { compiler_name(); }, Status::unavailable); reason.front() != '(')
      GTEST_SKIP() << reason;
  }
};

class NvrtcForms : public Nvrtc, public testing::WithParamInterface<std::size_t> {};

TEST_P(NvrtcForms, FastKernelsNeitherSpillNorSerialise) {
  const Form& form = all_forms()[GetParam()];
  std::set<std::string_view> files;
  for (const auto& [source, variant] : variants_of(form.padded(2048, 2048, 2048), h100)) {
    // The other files differ little between forms, and the tests of formulas compile each.
    const bool has_main_loop = source.name == "hopper_product" || source.name == "multistage_product";
    const bool is_new_file = files.insert(source.name).second && (has_main_loop || form.is_principal);
    const bool is_sampled = is_in_sample(source.label(), 96) || (form.is_principal && !variant.tuning_only);
    if (!is_new_file && !is_sampled && !text_variable("GEMMSMITH_TEST_EXHAUSTIVE")) continue;
    const Compilation compiled = compile(source, h100.capability);
    EXPECT_THAT(compiled.report, HasSubstr("spill stores"));
    EXPECT_EQ(variant.is_fast ? slowness_in(compiled.report) : "", "") << source.label();
  }
  EXPECT_FALSE(files.empty());
}

INSTANTIATE_TEST_SUITE_P(In, NvrtcForms, testing::Range(std::size_t{0}, all_forms().size()),
                         [](const auto& one) { return all_forms()[one.param].name(); });

class NvrtcFormulas : public Nvrtc, public testing::WithParamInterface<std::size_t> {};

TEST_P(NvrtcFormulas, OneVariantOfEachKernelCompiles) {
  std::set<std::string_view> files;
  for (const auto& [source, variant] : variants_of(all_formulas()[GetParam()].padded(2048, 2048, 2048), h100)) {
    if (variant.tuning_only || !files.insert(source.name).second) continue;
    const std::string report = compile(source, h100.capability).report;
    EXPECT_EQ(variant.is_fast ? slowness_in(report) : "", "") << source.label();
  }
  EXPECT_TRUE(files.contains("general"));
}

INSTANTIATE_TEST_SUITE_P(In, NvrtcFormulas, testing::Range(std::size_t{0}, all_formulas().size()),
                         [](const auto& one) { return all_formulas()[one.param].name; });

TEST_F(Nvrtc, KernelsForOneRowOfActivationsDoNotSpill) {
  for (const std::string_view name : {"bf16_u4_packed", "f16_s4_groups_of_32"}) {
    const FormulaForm& form = *std::ranges::find(all_formulas(), name, &FormulaForm::name);
    int compiled = 0;
    for (const auto& [source, variant] : variants_of(form.padded(1, 4096, 4096), h100)) {
      if (variant.tuning_only || source.name != "hopper_product") continue;
      EXPECT_EQ(slowness_in(compile(source, h100.capability).report), "") << source.label();
      ++compiled;
    }
    EXPECT_GT(compiled, 0);
  }
}

class NvrtcExperts : public Nvrtc, public testing::WithParamInterface<std::size_t> {};

TEST_P(NvrtcExperts, TheUntunedChoiceNeitherSpillsNorSerialises) {
  const ExpertForm& form = all_expert_forms()[GetParam()];
  if (!is_in_sample(form.name, 6) && !text_variable("GEMMSMITH_TEST_EXHAUSTIVE")) GTEST_SKIP() << "not in the sample";
  for (const std::int64_t lines : {3, 2000}) {
    for (const KernelSource& source : untuned_sources(form.sized({lines, true}, packed_for_cuda), h100)) {
      const std::string report = compile(source, h100.capability).report;
      EXPECT_EQ(source.name == "general" ? "" : slowness_in(report), "") << source.label();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(In, NvrtcExperts, testing::Range(std::size_t{0}, all_expert_forms().size()),
                         [](const auto& one) { return all_expert_forms()[one.param].name; });

TEST_F(Nvrtc, PassesCompileForTheOldestGpu) {
  for (const KernelSource& source : pass_sources()) EXPECT_THAT(compile(source, 75).report, HasSubstr(source.name));
}

TEST_F(Nvrtc, TheCheckNoticesASpill) {
  const std::string text = R"(
      extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float* data) {
        float values[100];
        _Pragma("unroll") for (int index = 0; index < 100; ++index) values[index] = data[index];
        _Pragma("unroll") for (int index = 0; index < 100; ++index) data[index] = values[99 - index];
      })";
  EXPECT_THAT(slowness_in(compile(text, "crowded", h100.capability).report), HasSubstr("bytes"));
}

class NvrtcArchitectures : public Nvrtc, public testing::WithParamInterface<int> {};

TEST_P(NvrtcArchitectures, CompileEveryFamilyInEveryUnit) {
  using enum DType;
  const int capability = GetParam();
  if (const std::string reason = refusal_of([&] { check_target(capability); }, Status::unavailable); reason[0] != '(')
    GTEST_SKIP() << reason;
  Problem mirrored = Form{.a = f16, .orders = "rcr"}.tight(1001, 1001, 40000);
  mirrored.d_triangle = Triangle::lower;
  mirrored.d_is_mirrored = true;
  const auto formula = [](std::string_view name) {
    return std::ranges::find(all_formulas(), name, &FormulaForm::name)->padded(2048, 2048, 2048);
  };
  const auto experts = [](std::string_view name) {
    return std::ranges::find(all_expert_forms(), name, &ExpertForm::name)->sized({200, true}, packed_for_cuda);
  };
  const Hardware hardware{capability, 58, 101376, 40e6, 1e12};
  for (const Problem& problem : {experts("experts_mxfp4"), experts("experts_fp8_to_fp8")}) {
    for (const KernelSource& source : untuned_sources(problem, hardware)) {
      const std::string report = compile(source, capability).report;
      EXPECT_EQ(source.name == "general" ? "" : slowness_in(report), "") << source.label();
    }
  }
  std::set<std::string> kinds;
  for (const Problem& problem :
       {mirrored, Form{}.tight(4096, 2, 4096), Form{}.tight(512, 512, 512), Form{.a = f64}.tight(512, 512, 512),
        Form{.numerics = {.math = Math::tf32}}.tight(512, 512, 512), formula("training"), formula("bf16_u4"),
        formula("f32_s4"), Form{.a = f16}.tight(999, 999, 2), Form{.a = f16}.tight(12, 12, 12, {999})}) {
    for (const auto& [source, variant] : variants_of(problem, hardware)) {
      if (variant.tuning_only || !kinds.insert(kind_of(source)).second) continue;
      const std::string report = compile(source, capability).report;
      EXPECT_EQ(variant.is_fast ? slowness_in(report) : "", "") << source.label();
    }
  }
  EXPECT_THAT(kinds, testing::IsSupersetOf({"general", "outer_product"}));
  EXPECT_THAT(kinds, testing::Each(Not(HasSubstr("hopper"))));
  EXPECT_GE(kinds.size(), capability < 80 ? 2U : 10U);
}

INSTANTIATE_TEST_SUITE_P(For, NvrtcArchitectures, testing::Values(75, 80, 86, 89, 100, 120),
                         [](const auto& one) { return "sm_" + std::to_string(one.param); });

TEST_F(Nvrtc, AnUnknownArchitectureIsNamed) {
  EXPECT_THAT(refusal_of([] { check_target(990); }, Status::unavailable), HasSubstr("sm_990"));
}

TEST_F(Nvrtc, AFailureQuotesTheCompiler) {
  EXPECT_THAT(refusal_of([] { compile("nonsense x;", "a test", h100.capability); }, Status::device_error),
              HasSubstr("nonsense"));
}

}  // namespace
}  // namespace gemmsmith::test
