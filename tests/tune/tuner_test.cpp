// Searches on real devices: whatever wins is right, and the caller's data is safe.
#include <algorithm>
#include <map>
#include <set>

#include "oracle/device_fixture.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/formulas.hpp"
#include "tests/harness/tuning.hpp"

namespace gemmsmith::test {
namespace {

using oracle::DeviceFixture;
using oracle::Inputs;
using testing::HasSubstr;
using testing::Not;

class Tuning : public OnEachDevice, public TuningScope {
 protected:
  [[nodiscard]] Form form() const {
    return {.a = device().kind() == Device::Kind::cuda ? DType::bf16 : DType::f32, .d = DType::f32, .orders = "rcr"};
  }

  /// Multiplies in one call, which tunes if the test has turned that on, and returns what is wrong.
  std::string fault_of_matmul(const Inputs& inputs, const Allocator& allocator = {}) {
    const DeviceFixture fixture(device(), inputs);
    matmul(device(), inputs.problem, fixture.operands(), {}, {}, allocator);
    return fixture.judge(fixture.read_d()).fault;
  }
};
RUN_ON_EACH_DEVICE(Tuning);

TEST_P(Tuning, NothingIsMeasuredUnlessAsked) {
  EXPECT_EQ(fault_of_matmul(Inputs(form().tight(64, 64, 64))), "");
  EXPECT_FALSE(std::filesystem::exists(file()));
}

TEST_P(Tuning, TrialsDoNotAccumulateIntoTheCallersC) {
  set_online_tuning(true);
  EXPECT_EQ(fault_of_matmul(Inputs(form().tight(256, 256, 256), 1.0, 1.0, oracle::Data::small_integers)), "");
  EXPECT_EQ(entries_of(file()).size(), 1U);
  EXPECT_EQ(log(), "");
}

TEST_P(Tuning, LayersOfExpertsAreTunedAndStayRight) {
  if (is_emulated(device())) GTEST_SKIP() << "each candidate compiles for seconds here";
  const std::set<std::string> names{"experts_interleaved_columns", "experts_gradient", "experts_fp8_to_fp8", "k_bf16"};
  set_online_tuning(true);
  for (const ExpertForm& experts : all_expert_forms()) {
    if (!names.contains(experts.name)) continue;
    EXPECT_EQ(fault_of_matmul(Inputs(experts.sized({7, true}, packer_of(device())))), "") << experts.name;
  }
  EXPECT_EQ(entries_of(file()).size(), names.size());
  EXPECT_EQ(log(), "");
}

TEST_P(Tuning, OneShapesWinnerIsNotForcedOnAnother) {
  tuned(device(), form().tight(256, 256, 256));
  for (const Problem& problem : {form().tight(255, 257, 251), form().tight(255, 256, 256)}) {
    EXPECT_EQ(fault_of_matmul(Inputs(problem, 1.0, 0.0, oracle::Data::small_integers)), "");
  }
}

TEST_P(Tuning, AResultForTf32DoesNotServeStrictMath) {
  tuned(device(), Form{.orders = "rcr", .numerics = {.math = Math::tf32}}.tight(128, 128, 128));
  Inputs inputs(Form{.orders = "rcr"}.tight(128, 128, 128));
  EXPECT_EQ(explain(device(), inputs.problem).reason, "the lowest estimate");
  for (std::int64_t index = 0; index < inputs.problem.k * inputs.problem.n; ++index) {
    inputs.a.set({0, index / 128, index % 128}, 1 + 0x1p-20);
    inputs.b.set({0, index / 128, index % 128}, index / 128 == index % 128 ? 1 : 0);
  }
  EXPECT_EQ(DeviceFixture(device(), inputs).check(Plan(device(), inputs.problem)).error, 0);
}

/// Hands out the device's memory up to a cap. Guard bytes follow each allocation, and are checked when it comes back.
struct CappedAllocator {
  static constexpr std::size_t guard_bytes = 4096;

  Device device;
  std::size_t cap;
  std::size_t used = 0;
  std::size_t calls = 0;
  std::map<void*, Buffer> buffers{};

  operator Allocator() { return {allocate, release, this}; }

  static std::vector<std::byte> guards() { return std::vector(guard_bytes, std::byte{0xA5}); }
  static void* allocate(void* context, std::size_t bytes, void* /*stream*/) {
    auto& self = *static_cast<CappedAllocator*>(context);
    ++self.calls;
    if (bytes > self.cap - self.used) return nullptr;
    self.used += bytes;
    Buffer buffer(self.device, bytes + guard_bytes);
    buffer.write(guards(), bytes);
    void* const base = buffer.memory().base;
    self.buffers.emplace(base, std::move(buffer));
    return base;
  }
  static void release(void* context, void* memory, void* /*stream*/) {
    auto& self = *static_cast<CappedAllocator*>(context);
    const Buffer buffer = std::move(self.buffers.extract(memory).mapped());
    std::vector<std::byte> found(guard_bytes);
    buffer.read(found, buffer.bytes() - guard_bytes);
    EXPECT_TRUE(found == guards()) << "a trial wrote past its operand";
    self.used -= buffer.bytes() - guard_bytes;
  }
};

TEST_P(Tuning, ScratchFollowsEachOperandsOwnTypeAndStrides) {
  set_online_tuning(true);
  Problem slice = form().padded(40, 72, 96, {3});
  slice.a.row_stride *= 5;
  slice.a.batch_strides[0] *= -5;
  slice.b.batch_strides[0] = 0;
  slice.d.row_stride *= 3;
  slice.d.batch_strides[0] *= 7;
  slice.c = Layout{.type = DType::f16, .row_stride = 0, .column_stride = -1};
  Problem pointers = form().padded(24, 40, 32, {2, 2});
  pointers.a.pointer_array = pointers.d.pointer_array = is_cpu();
  if (is_cpu()) pointers.a.batch_strides = pointers.d.batch_strides = {-2, 1};
  CappedAllocator allocator{device(), std::size_t{1} << 30U};
  for (const Problem& problem : {slice, pointers, Form{.a = DType::c64, .orders = "crc"}.tight(9, 17, 33)}) {
    EXPECT_EQ(fault_of_matmul(Inputs(problem, 2.0, -1.0), allocator), "");
  }
  EXPECT_EQ(entries_of(file()).size(), 3U);
  EXPECT_GT(allocator.calls, 0U);
  EXPECT_EQ(log(), "");
}

TEST_P(Tuning, WithoutScratchThePlanStaysUntunedAndNothingLeaks) {
  set_online_tuning(true);
  CappedAllocator allocator{device(), std::size_t{16} << 20U};
  // Views of one row of a wide matrix, repeated, whose span no trial can afford.
  constexpr std::int64_t leading = std::int64_t{5} << 20U;
  const Buffer a(device(), (leading + 256) * sizeof(float));
  Buffer rest(device(), 8192);
  rest.write(std::vector<std::byte>(rest.bytes()));
  for (std::int64_t k = 1; k <= 200; ++k) {
    Problem problem = Form{}.tight(2, 4, k);
    problem.a.row_stride = leading;
    matmul(device(), problem, {.a = a.memory(), .b = rest.memory(), .d = rest.memory(4096)}, {}, {}, allocator);
    ASSERT_EQ(allocator.used, 0U);
  }
  device().synchronize();
  EXPECT_TRUE(entries_of(file()).empty());
  EXPECT_THAT(log(), HasSubstr("stays untuned, because its trial operands do not fit in memory"));
}

TEST_P(Tuning, TakesFewerOperandSetsWhenMemoryIsShort) {
  set_online_tuning(true);
  set_tuning_options({.milliseconds = 10, .compile_milliseconds = 0, .rotating_mebibytes = 256});
  CappedAllocator allocator{device(), std::size_t{48} << 20U};
  EXPECT_EQ(fault_of_matmul(Inputs(form().tight(128, 128, 128)), allocator), "");
  EXPECT_EQ(entries_of(file()).size(), 1U);
  EXPECT_EQ(allocator.used, 0U);
}

TEST_P(Tuning, DoesNotRepeatAFailedSearchUnasked) {
  set_online_tuning(true);
  const Inputs inputs(form().tight(120, 128, 128));
  CappedAllocator allocator{device(), 1000};
  EXPECT_EQ(fault_of_matmul(inputs, allocator), "");
  const std::string first_warning = log();
  EXPECT_THAT(first_warning, HasSubstr("stays untuned"));
  tuned(device(), form().tight(8, 8, 8));
  EXPECT_EQ(fault_of_matmul(inputs, allocator), "");
  EXPECT_EQ(log(), first_warning);
}

TEST_P(Tuning, RightKernelsPassTheCheckWhateverTheFormula) {
  set_tuning_options({.milliseconds = 1, .warmup_milliseconds = 0, .compile_milliseconds = 0, .rotating_mebibytes = 0});
  // Compiling them all for another device would take minutes.
  const std::size_t step = is_cpu() ? 1 : device().kind() == Device::Kind::cuda ? 9 : all_formulas().size();
  for (std::size_t index = 0; index < all_formulas().size(); index += step) {
    const FormulaForm& formula = all_formulas()[index];
    Problem problem = formula.padded(16, 130, 256, {2});
    if (formula.packs_b) problem.b = best_layouts(device(), problem, Weights::packed).b;
    tuned(device(), problem);
    EXPECT_TRUE(explain(device(), problem).timing) << formula.name;
  }
  EXPECT_EQ(log(), "");
}

TEST_P(Tuning, KeepsTheInvariantOrderOfSummation) {
  Form invariant = form();
  invariant.numerics.reproducibility = Reproducibility::invariant;
  const Problem problem = invariant.padded(1, 512, 4096);
  DeviceFixture fixture(device(), Inputs(problem));
  ASSERT_EQ(fixture.check(Plan(device(), problem)).fault, "");
  const oracle::HostOperand untuned = fixture.read_d();
  ASSERT_EQ(fixture.check(tuned(device(), problem)).fault, "");
  EXPECT_EQ(fixture.read_d().relative_distance(untuned), 0);
}

TEST_P(Tuning, EmptyProductsAreLeftAlone) {
  for (const Problem& problem : {form().tight(0, 8, 8), form().tight(8, 8, 0)}) {
    EXPECT_EQ(DeviceFixture(device(), Inputs(problem)).check(tuned(device(), problem)).fault, "");
  }
  EXPECT_TRUE(entries_of(file()).empty());
}

TEST_P(Tuning, PrecompilingTimesNothingAndLeavesNothingToCompile) {
  const std::vector problems{form().padded(8, 520, 72), Form{.a = DType::f64, .orders = "ccr"}.padded(300, 200, 100)};
  set_online_tuning(true);
  precompile(device(), problems);
  set_online_tuning(false);
  set_verbose(1);
  for (const Problem& problem : problems) {
    const std::vector<KernelResources> launches = Plan(device(), problem).resources();
    EXPECT_EQ(launches.empty(), is_cpu());
    for (const KernelResources& launch : launches) {
      EXPECT_GT(launch.blocks * launch.threads, 0) << launch.name;
      EXPECT_GT(launch.registers.value_or(1) * launch.occupancy.value_or(1), 0) << launch.name;
    }
  }
  EXPECT_THAT(log(), Not(HasSubstr(" ms: ")));
  EXPECT_TRUE(entries_of(file()).empty());
}

}  // namespace
}  // namespace gemmsmith::test
