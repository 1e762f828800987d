// What the adapters and the math modes promise beyond a result within tolerance, and paths that few shapes reach.
#include <set>

#include "gemmsmith/weights.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/kernel_checks.hpp"

namespace gemmsmith::test {
namespace {

using oracle::DeviceFixture;
using oracle::Inputs;

class CudaAdapters : public OnCuda {
 protected:
  bool is_hopper() {
    return explain(device(), Form{.a = DType::f16}.tight(4096, 4096, 4096)).kernel.find("hopper") != std::string::npos;
  }

  /// The untuned candidates whose names start with `prefix`.
  std::vector<Plan> plans_of(const Problem& problem, std::string_view prefix = "") {
    auto candidates = explain(device(), problem).candidates;
    std::erase_if(candidates, [&](const auto& one) { return one.tuning_only || !one.kernel.starts_with(prefix); });
    EXPECT_FALSE(candidates.empty()) << prefix;
    return oracle::plan_each(device(), problem, candidates);
  }
};

TEST_F(CudaAdapters, ACopiedBroadcastTakesBatchStridesAndFewerRowsAtRunTime) {
  const Problem actual = Form{.a = DType::f16}.tight(90, 131, 67, {3});
  Problem planned = actual;
  planned.m = 100;
  planned.a.batch_strides = {};
  planned.a.alignment = planned.b.alignment = planned.d.alignment = 2;
  planned.d.batch_strides[0] = planned.m * planned.n;
  const std::vector<Plan> plans = plans_of(planned, "repack");
  ASSERT_FALSE(plans.empty());
  DeviceFixture fixture(device(), Inputs(actual, 2.0, 1.0));
  fixture.reserve_workspace(plans.front().workspace_bytes());
  Operands operands = fixture.operands();
  operands.m = actual.m;
  operands.a_batch_strides = actual.a.batch_strides;
  operands.d_batch_strides = actual.d.batch_strides;
  plans.front().run(operands);
  EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "");
}

TEST_F(CudaAdapters, EveryInvariantCandidateGivesTheSameBits) {
  using enum DType;
  for (Form form : std::vector<Form>{{.a = f16, .d = f32},
                                     {.a = f32},
                                     {.a = f64},
                                     {.a = c64},
                                     {.a = c128},
                                     {.numerics = {.math = Math::tf32}},
                                     {.numerics = {.math = Math::split}},
                                     {.numerics = {.math = Math::bf16}}}) {
    form.numerics.reproducibility = Reproducibility::invariant;
    const Inputs first(form.padded(3, 75, 333));
    std::set<std::vector<double>> rows;
    for (const Problem& problem : {form.padded(3, 75, 333), form.tight(201, 75, 333)}) {
      Inputs inputs(problem);
      for (std::int64_t index = 0; index < problem.k * problem.n; ++index) {
        const oracle::Place place{0, index / problem.n, index % problem.n};
        inputs.b.set(place, first.b.at(place));
        inputs.a.set({0, problem.m - 1, place.row}, first.a.at({0, 0, place.row}));
      }
      DeviceFixture fixture(device(), inputs);
      for (const Plan& plan : plans_of(problem)) {
        ASSERT_EQ(fixture.check(plan).fault, "") << plan.kernel();
        const oracle::HostOperand d = fixture.read_d();
        std::vector<double> row;
        for (std::int64_t column = 0; column < problem.n; ++column) {
          row.insert(row.end(), {d.at({0, problem.m - 1, column}).real(), d.at({0, problem.m - 1, column}).imag()});
        }
        rows.insert(row);
        ASSERT_EQ(rows.size(), 1U) << plan.kernel() << " in " << form.name();
      }
    }
  }
}

TEST_F(CudaAdapters, InvariantPlansUseTheTensorCores) {
  for (const Numerics numerics : {Numerics{}, Numerics{.math = Math::tf32}}) {
    for (const std::int64_t m : {1, 64, 4096}) {
      Problem problem =
          Form{.a = numerics.math == Math::tf32 ? DType::f32 : DType::bf16, .orders = "rcr", .numerics = numerics}
              .tight(m, 4096, 4096);
      problem.numerics.reproducibility = Reproducibility::invariant;
      EXPECT_THAT(explain(device(), problem).kernel, testing::HasSubstr(is_hopper() ? "hopper" : "mma")) << m;
    }
  }
}

TEST_F(CudaAdapters, PartsOfKInOneBlockMayBeUnequal) {
  if (!is_hopper()) GTEST_SKIP() << "it needs a Hopper GPU";
  for (const std::string_view name : {"bf16_u4_packed", "f16_s8_packed"}) {
    const FormulaForm& form = *std::ranges::find(all_formulas(), name, &FormulaForm::name);
    for (const std::int64_t k : {1100, 1665, 9000}) {
      Problem problem = form.padded(11, 200, k);
      problem.b = best_layouts(device(), problem, Weights::packed).b;
      SCOPED_TRACE(name);
      EXPECT_GT(check_kernels(device(), Inputs(problem, 2.0, 1.0, oracle::Data::small_integers), {"blockk", true}), 0U)
          << k;
    }
  }
}

TEST_F(CudaAdapters, TilesThatStartHalfWayThroughALineOfBKeepTheirColumnsInOrder) {
  if (!is_hopper()) GTEST_SKIP() << "it needs a Hopper GPU";
  constexpr Limits limits{.processors = 8};  // Four tiles across then fill one wave.
  for (const int width : {96, 160, 224}) {
    for (const char* const orders : {"crr", "rrc"}) {
      Problem problem = Form{.a = DType::bf16, .orders = orders}.tight(256, 4 * width - (width == 160 ? 8 : 0), 520);
      if (width == 224) problem.epilogue.bias = Table::per_column(DType::bf16, problem.n);
      SCOPED_TRACE(orders);
      const std::string pattern = "^hopper-[0-9]+x" + std::to_string(width);
      EXPECT_GE(check_kernels(device(), Inputs(problem, 2.0, 1.0), {pattern, true, limits}), 3U) << width;
    }
  }
}

TEST_F(CudaAdapters, TilesOf256RowsTakeEachOfTheirWidths) {
  if (!is_hopper()) GTEST_SKIP() << "it needs a Hopper GPU";
  for (const char* const orders : {"rcr", "rcc", "crr"}) {
    const int step = orders[1] == 'c' ? 8 : 16;
    for (int width = 96 + step; width <= 160; width += step) {
      Problem problem = Form{.a = DType::bf16, .orders = orders}.tight(456, 4 * width - 8, 520);
      if (width == 144) problem.epilogue.bias = Table::per_column(DType::bf16, problem.n);
      SCOPED_TRACE(orders);
      const Inputs inputs(problem, 2.0, width % 32 == 0 ? 1.0 : 0.0);
      const std::string exact = "^hopper-256x" + std::to_string(width) + "of";
      EXPECT_GT(check_kernels(device(), inputs, {exact, true, {.processors = 8}}), 0U) << width;
    }
  }
}

TEST_F(CudaAdapters, OuterProductsCrossTheEndsOfRowsAndMatrices) {
  using enum DType;
  for (const Problem& problem :
       {Form{.a = f16, .orders = "crr"}.tight(2051, 2203, 2, {3}), Form{.a = bf16}.tight(900, 3, 3, {2}),
        Form{.a = bf16, .orders = "rcr"}.tight(40, 301, 8, {3}), Form{.a = f16}.tight(3, 9, 4, {30}),
        Form{}.tight(1500, 1501, 1), Form{.a = f64}.tight(700, 1, 4, {3}), Form{.a = c64}.tight(300, 13, 5, {2})}) {
    DeviceFixture fixture(device(), Inputs(problem, 2.0, 1.0));
    for (const Plan& plan : plans_of(problem, "outer")) EXPECT_EQ(fixture.check(plan).fault, "") << problem.n;
  }
}

TEST_F(CudaAdapters, AShortKTakesFewerRowsOfAColumnMajorD) {
  const Problem planned = Form{.a = DType::bf16, .orders = "rrc"}.tight(300, 70, 4);
  for (const std::int64_t rows : {3, 270}) {
    Problem actual = planned;
    actual.m = rows;
    for (const Plan& plan : plans_of(planned)) {
      DeviceFixture fixture(device(), Inputs(actual, 2.0, 1.0));
      fixture.reserve_workspace(plan.workspace_bytes());
      Operands operands = fixture.operands();
      operands.m = rows;
      plan.run(operands);
      EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "") << plan.kernel();
    }
  }
}

TEST_F(CudaAdapters, GroupsThatStartAtOddColumnsReadC) {
  const ExpertForm& form = *std::ranges::find(all_expert_forms(), "n_bf16", &ExpertForm::name);
  Problem problem = form.sized({40, true}, packer_of(device()));
  problem.c = problem.d;
  DeviceFixture fixture(device(), Inputs(problem, -2.0, 1.0, oracle::Data::random, 3, oracle::Spread::skewed));
  for (const Plan& plan : plans_of(problem, is_hopper() ? "hopper" : ""))
    EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel();
}

TEST_F(CudaAdapters, RelaxedSumsInF16AreExactOnSmallIntegers) {
  const Problem problem =
      Form{.a = DType::f16, .numerics = {.accumulation = Accumulation::relaxed}}.padded(150, 270, 300);
  EXPECT_GT(check_kernels(device(), Inputs(problem, 1.0, 1.0, oracle::Data::small_integers), {"f16sums", true}), 0U);
}

}  // namespace
}  // namespace gemmsmith::test
