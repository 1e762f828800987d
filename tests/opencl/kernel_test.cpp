// The kernels meant for GPUs, on whatever OpenCL device is present.
#include <cmath>
#include <cstdlib>
#include <fstream>

#include "gemmsmith/matmul.hpp"
#include "opencl/catalog.hpp"
#include "oracle/device_fixture.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/opencl.hpp"
#include "tests/harness/tuning.hpp"
#include "tests/harness/xe_stand_in.hpp"

namespace gemmsmith::test {
namespace {

using oracle::DeviceFixture;
using oracle::Inputs;
using testing::HasSubstr;
using testing::StartsWith;
using enum DType;

const FormulaForm& formula(std::string_view name) {
  return *std::ranges::find(all_formulas(), name, &FormulaForm::name);
}

/// Checks the candidates whose names start with `prefix`, of which there must be some.
void expect_right(const Device& device, const std::string& prefix, const Problem& problem, const Limits& limits = {}) {
  auto candidates = explain(device, problem, limits).candidates;
  std::erase_if(candidates, [&](const auto& candidate) { return !candidate.kernel.starts_with(prefix); });
  ASSERT_FALSE(candidates.empty()) << prefix;
  const std::vector<Plan> plans = oracle::plan_each(device, problem, candidates, limits);
  for (const auto& [data, beta] :
       {std::pair{oracle::Data::random, 0.0}, std::pair{oracle::Data::small_integers, -1.0}}) {
    DeviceFixture fixture(device, Inputs(problem, 2.0, beta, data));
    for (const Plan& plan : plans) EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel() << ", m = " << problem.m;
  }
}

/// Around the edges of a tile of `rows` x `columns`, with aligned lines and without, and deep enough to split.
template <class Shaped>
void expect_right_at_edges(const Device& device, const std::string& family, int rows, int columns,
                           const std::string& rest, const Shaped& form) {
  const std::string prefix = family + "-" + std::to_string(rows) + "x" + std::to_string(columns) + "x" + rest;
  const bool is_skinny = family == "skinny";
  expect_right(device, prefix, form.padded(rows, columns, 64));
  expect_right(device, prefix, form.padded(rows - 1, columns + 1, 523));
  Problem odd = form.padded(is_skinny ? rows : 2 * rows + 1, 2 * columns - 1, 37, {2});
  odd.a.alignment = odd.b.alignment = bits_of(odd.a.type) / 8;
  expect_right(device, prefix, odd, {.workspace_bytes = 0, .processors = 2});
}

class OpenclKernels : public OnOpencl {};

TEST_F(OpenclKernels, TheTiledOneForCpus) {
  if (!is_emulated(device())) GTEST_SKIP() << "the device is no CPU";
  expect_right(device(), "tiled-192x", Form{.orders = "rcr"}.padded(193, 257, 129));
  expect_right(device(), "swap/tiled-16x", Form{.orders = "ccc"}.padded(9, 15, 700));
}

TEST_F(OpenclKernels, TheTiledOneForGpus) {
  const Device gpu = disguised(make_gpu);
  expect_right_at_edges(gpu, "tiled", 128, 64, "8-", Form{.orders = "rrr"});
  expect_right_at_edges(gpu, "tiled", 32, 32, "", Form{.a = f64, .orders = "ccr"});
  expect_right(gpu, "tiled-32x32x", formula("bf16_u4").padded(33, 40, 300));
  expect_right(gpu, "swap/tiled-16x16x", formula("group_sums").padded(17, 20, 150, {2}));
}

TEST_F(OpenclKernels, TheSkinnyOne) {
  const Device gpu = disguised(make_gpu);
  expect_right_at_edges(gpu, "skinny", 4, 16, "128-items32by4", Form{.orders = "rcr"});
  expect_right_at_edges(gpu, "skinny", 4, 64, "32-items8by16", Form{.a = f16, .orders = "crr"});
  expect_right(gpu, "skinny-1x16x256-items32by4", formula("bf16_u4").padded(1, 21, 1100));
}

TEST_F(OpenclKernels, InvariantCutsALongKTheSameWayForEveryM) {
  constexpr std::int64_t k = 40003;
  constexpr std::int64_t n = 3;
  constexpr std::int64_t most_rows = 35;
  const Device gpu = disguised(make_gpu);
  const Form form{.orders = "rcr", .numerics = {.reproducibility = Reproducibility::invariant}};
  std::vector<float> values(most_rows * k);
  for (std::size_t index = 0; index < values.size(); ++index)
    values[index] = std::sin(static_cast<float>(index % 7919));
  Buffer factors(gpu, values.size() * sizeof(float));
  factors.write(std::as_bytes(std::span(values)));
  const auto first_row = [&](std::int64_t m) {
    const Plan plan(gpu, form.tight(m, n, k));
    EXPECT_NE(plan.workspace_bytes(), 0U) << plan.kernel();
    EXPECT_EQ(DeviceFixture(gpu, Inputs(form.tight(m, n, k))).check(plan).fault, "") << plan.kernel();
    const Buffer d(gpu, most_rows * n * sizeof(float));
    matmul(gpu, form.tight(m, n, k), {.a = factors.memory(), .b = factors.memory(), .d = d.memory()});
    std::array<float, n> row{};
    d.read(std::as_writable_bytes(std::span(row)));
    return row;
  };
  EXPECT_EQ(first_row(1), first_row(most_rows));
}

class XeKernel : public OnOpencl {
 protected:
  static Device with_stand_in(int lanes, const std::string& source = xe_stand_in) {
    return disguised([&](Hardware& hardware) {
      make_gpu(hardware);
      hardware.matrix_lanes = lanes;
      hardware.preamble = source;
    });
  }
};

TEST_F(XeKernel, IndexesRightlyInSubGroupsOfEight) {
  const Device xe = with_stand_in(8);
  expect_right_at_edges(xe, "xe", 16, 64, "", Form{.a = bf16, .d = f32, .orders = "rcr"});
  expect_right(xe, "xe-16x64x", formula("u8_s8").padded(17, 70, 100), {.workspace_bytes = 0});
  expect_right(xe, "xe-64x64x", Form{.a = f16, .orders = "crr"}.padded(65, 63, 40));
}

TEST_F(XeKernel, IndexesRightlyInSubGroupsOfSixteen) {
  const Device xe = with_stand_in(16);
  expect_right(xe, "xe-16x128x", formula("s8").padded(17, 130, 100), {.workspace_bytes = 0});
  expect_right(xe, "xe-16x128x", formula("bf16_u4").padded(17, 130, 200), {.workspace_bytes = 0});
}

TEST_F(XeKernel, StepsAsideIfTheInstructionMeansSomethingElse) {
  const TuningScope scope;
  std::string wrong = xe_stand_in;
  constexpr std::string_view place = "step % piece_steps";
  wrong.replace(wrong.find(place), place.size(), "piece_steps - 1 - step % piece_steps");
  const Problem problem = Form{.a = bf16, .d = f32, .orders = "rcr"}.padded(16, 384, 64);
  EXPECT_THAT(Plan(with_stand_in(8), problem).kernel(), HasSubstr("xe-"));
  const Device device = with_stand_in(8, wrong);
  const Plan plan(device, problem);
  EXPECT_THAT(scope.log(), HasSubstr("is wrong on this device"));
  EXPECT_EQ(DeviceFixture(device, Inputs(problem)).check(plan).fault, "");
  for (const auto& candidate : explain(device, problem).candidates)
    EXPECT_THAT(candidate.kernel, Not(HasSubstr("xe-")));
}

TEST_F(XeKernel, IsOfferedOnlyWhereTheDeviceReportsTheInstructions) {
  const Device without = disguised([](Hardware& hardware) { hardware.matrix_lanes = 0; });
  const auto rejections = explain(without, Form{.a = f16}.padded(256, 256, 256)).rejections;
  const auto xe = std::ranges::find(rejections, "xe", &Explanation::Rejection::family);
  ASSERT_NE(xe, rejections.end());
  EXPECT_THAT(xe->reason, HasSubstr("no Intel sub-group matrix instructions"));
}

/// Compiles the untuned choice with Intel's offline compiler, and returns the kernel's name and its assembly.
std::pair<std::string, std::string> compile_for_intel(const char* target, int lanes, const Problem& problem) {
  using namespace detail;
  using namespace detail::opencl;
  Context context(nullptr, nullptr,
                  {.compute_units = 512,
                   .local_bytes = 64 << 10,
                   .is_integrated = lanes == 0,
                   .matrix_lanes = lanes,
                   .units_per_core = 16,
                   .bytes_per_second = 5e11});
  const auto families = make_catalog(context);
  const Task task = normalise(problem, 1);
  Candidates candidates =
      Request{.task = task, .limits = {.processors = 512}, .families = Families(families).last(4)}.candidates();
  rank(candidates);
  const Candidate& best = candidates.front();
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "kernel.cl")
      << dynamic_cast<const OpenclFamily&>(*best.family).source(task, best.configuration.as<Settings>().shape).text();
  const std::string command = "cd '" + folder.path().string() + "' && (IGC_ShaderDumpEnable=1 IGC_DumpToCurrentDir=1 " +
                              "ocloc compile -file kernel.cl -options '-cl-std=CL1.2 -w' -device " + target +
                              " && cat *asm) > log 2>&1";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor, concurrency-mt-unsafe)
  const std::string log = TuningScope::text_of(folder.path() / "log");
  EXPECT_EQ(status, 0) << log.substr(0, 4000);
  return {best.name(), log};
}

TEST(IntelCompiler, TakesEachFamilyAndEmitsTheMatrixInstruction) {
  // NOLINTNEXTLINE(bugprone-command-processor, concurrency-mt-unsafe)
  if (std::system("command -v ocloc > /dev/null") != 0) GTEST_SKIP() << "ocloc is not installed";
  for (const auto& [target, lanes] : {std::pair{"acm-g10", 8}, std::pair{"pvc", 16}}) {
    for (const Problem& problem : {Form{.a = f16}.tight(2048, 2048, 2048), formula("bf16_u4").padded(2048, 2048, 2048),
                                   formula("u8_s8").padded(2048, 2048, 2048)}) {
      const auto [kernel, assembly] = compile_for_intel(target, lanes, problem);
      EXPECT_THAT(kernel, StartsWith("xe-"));
      EXPECT_NE(assembly.find("dpas"), std::string::npos) << target << " " << kernel << assembly.substr(0, 1000);
    }
  }
  EXPECT_THAT(compile_for_intel("tgllp", 0, Form{}.tight(2048, 2048, 2048)).first, StartsWith("tiled-"));
  EXPECT_THAT(compile_for_intel("tgllp", 0, Form{.a = f16, .orders = "rcr"}.tight(1, 4096, 4096)).first,
              StartsWith("skinny-"));
}

/// Small enough for Oclgrind, under which the build runs it a second time.
using OpenclSample = OnOpencl;

TEST_F(OpenclSample, OfEachKernel) {
  const Device gpu = disguised(make_gpu);
  expect_right(gpu, "tiled-16x16x", Form{.orders = "rcr"}.tight(17, 20, 132));
  expect_right(gpu, "tiled-16x16x", formula("training").padded(9, 18, 11, {2}), {.processors = 1});
  expect_right(gpu, "skinny-2x16x128-items16by4", formula("bf16_u4_packed").padded(2, 17, 130));
  const Device cpu = disguised([](Hardware& hardware) { hardware.is_cpu = true; });
  expect_right(cpu, "tiled-24x", Form{.a = s4, .orders = "rrr"}.padded(25, 9, 33));
  const Device xe = disguised([](Hardware& hardware) {
    make_gpu(hardware);
    hardware.matrix_lanes = 8;
    hardware.preamble = xe_stand_in;
  });
  expect_right(xe, "xe-16x64x", Form{.a = bf16, .d = f32, .orders = "rcr"}.tight(3, 9, 20));
}

TEST_F(OpenclSample, DISABLED_WithoutBarriers) {
  const Device racy = disguised([](Hardware& hardware) {
    make_gpu(hardware);
    hardware.preamble = "#define barrier(flags)\n";
  });
  expect_right(racy, "tiled-16x16x", Form{}.tight(16, 16, 8));
}

}  // namespace
}  // namespace gemmsmith::test
