// Problems survive the round trip through each format that can be both written and read.
#include "problem/task.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"
#include "workload/hipblaslt.hpp"
#include "workload/recorded.hpp"
#include "workload/tunableop.hpp"

namespace gemmsmith::test {
namespace {

std::string key_of(const Problem& problem) { return describe(detail::normalise(problem, 1)); }

std::vector<Problem> varied_problems() {
  std::vector<Problem> problems;
  for (const Form& form : all_forms())
    problems.insert(problems.end(), {form.padded(5, 6, 7, {2}), form.tight(1, 6, 1)});
  for (const FormulaForm& formula : all_formulas()) {
    problems.insert(problems.end(), {formula.padded(130, 258, 256, {2, 1, 3}), formula.padded(1, 2, 256)});
  }
  Problem odd = Form{.a = DType::c64}.tight(4, 4, 4, {3});
  odd.a.conjugate = odd.b.pointer_array = odd.b_is_constant = true;
  odd.c = Layout{.type = DType::c128, .row_stride = -1, .column_stride = 0};
  odd.numerics = {.accumulation = Accumulation::relaxed, .reproducibility = Reproducibility::invariant};
  Problem steep = Form{}.tight(4, 4, 4);
  steep.b = detail::packed_layout(DType::f32, 0x91, 4);
  steep.epilogue.post_ops = {{Op::linear, 1e30, -0.1}, {Op::sum}, {Op::clip, 0}, {Op::abs}};
  Problem whole = Form{.a = DType::s8, .d = DType::s32}.tight(4, 4, 4);
  whole.epilogue.bias = Table::host_scalar(DType::s32);
  problems.insert(problems.end(), {odd, steep, whole});
  for (const ExpertForm& experts : all_expert_forms())
    problems.push_back(experts.sized({3, true}, packer_of(Device::cpu())));
  return problems;
}

TEST(Workload, ARecordedKeyGivesBackItsProblem) {
  for (const Problem& problem : varied_problems()) {
    EXPECT_EQ(key_of(workload::entry_of_key(key_of(problem)).problem), key_of(problem));
  }
}

TEST(Workload, YamlGivesBackItsProblemIfItCanHoldIt) {
  std::size_t written = 0;
  for (Problem problem : varied_problems()) {
    const std::optional<std::string> line = workload::yaml_line_of({.problem = problem, .beta = 1.0});
    if (!line || problem.d.column_stride != 1) continue;
    ++written;
    const Problem read = workload::read_hipblaslt("", *line).at(0).problem;
    problem.numerics = {.math = problem.numerics.math == Math::split ? Math::strict : problem.numerics.math};
    for (Layout* layout : {&problem.a, &problem.b, &problem.d}) layout->alignment = 0;
    if (problem.c == problem.d) problem.c.reset();
    EXPECT_EQ(key_of(read), key_of(problem)) << *line;
  }
  EXPECT_GE(written, 10U);
}

TEST(Workload, AColumnMajorDIsWrittenWithoutSwapping) {
  EXPECT_EQ(workload::tunableop_signature_of({.problem = Form{.orders = "rcc"}.tight(3, 4, 5)}),
            "GemmTunableOp_float_TN,tn_3_4_5_ld_5_5_3");
}

TEST(Workload, TunableOpKeysBecomeTheProductsThatPyTorchWasAskedFor) {
  const std::pair<const char*, const char*> cases[] = {
      {"GemmTunableOp_Half_TN,tn_30_20_10", "m=20;n=30;k=10;a=f16@2:10,1;b=f16@2:1,10;d=f16@2:30,1"},
      {"GemmTunableOp_tf32_NT,nt_3_2_4_ld_5_6_7", "m=2;n=3;k=4;a=f32@4:1,6;b=f32@4:5,1;d=f32@4:7,1;math=tf32"},
      {"GemmAndBiasTunableOp_float_NN,nn_3_2_4_ld_3_4_3",
       "m=2;n=3;k=4;a=f32@4:4,1;b=f32@4:3,1;d=f32@4:3,1;bias=f32@4:0,1"},
      // A's matrices interleave, and its C has a leading dimension below the minimum.
      {"GemmStridedBatchedTunableOp_double_NN,nn_4_1_3_B_10_ld_40_30_1",
       "m=1;n=4;k=3;batch=10;a=f64@8:0,1,3;b=f64@8:40,1,4;d=f64@8:0,1,4"},
      {"ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2fnuz_BFloat16_TN,tn_32_2_16_ld_16_16_32_rw_1_bias_Half",
       "m=2;n=32;k=16;a=e5m2fnuz@1:16,1;b=e4m3@1:1,16;d=bf16@2:32,1;a_scale=f32@4:1,0;b_scale=f32@4:0,1;bias=f16@2:0,"
       "1"},
      {"GemmTunableOp_c10::complex<float>_NN,nn_2_2_2", "m=2;n=2;k=2;a=c64@4:2,1;b=c64@4:2,1;d=c64@4:2,1"}};
  for (const auto& [line, key] : cases) EXPECT_EQ(key_of(workload::read_tunableop("", line).at(0).problem), key);
}

}  // namespace
}  // namespace gemmsmith::test
