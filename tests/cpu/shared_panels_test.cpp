// Threads that pack A and B for each other, and triangles, which they cut in their own way.
#include <atomic>

#include "api/device_state.hpp"
#include "cpu/cpu_backend.hpp"
#include "oracle/reference.hpp"
#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

std::atomic<std::int64_t> packed_floats = 0;

/// Its f32 microkernel computes nothing, and its moves only count what they are given.
Device counting_device() {
  using namespace detail::cpu;
  static const KernelSet kernels = [] {
    KernelSet counting = portable_kernels;
    Microkernel& f32 = counting.microkernels[0];
    f32.multiply = [](const TileRow& /*tiles*/) {};
    f32.transpose = f32.cut_into_panels = [](const Move& move) { packed_floats += move.rows * move.length; };
    return counting;
  }();
  static const InstructionSets sets = [] {
    InstructionSets all;
    all.emplace_back(InstructionSet::Facts{"portable", 0, kernels});
    return all;
  }();
  return detail::Access::make_device(make_backend(sets));
}

TEST(CpuSharedPanels, AreEachPackedOnceHoweverManyThreadsRun) {
  constexpr std::int64_t side = 4000;
  constexpr std::int64_t k = 600;
  const Problem problem = Form{.orders = "crr"}.tight(side, side, k);
  // Nothing reads or writes these, so they never become resident.
  const Buffer inputs(Device::cpu(), side * k * sizeof(float));
  const Buffer d(Device::cpu(), side * side * sizeof(float));
  cpu::set_executor([](int /*count*/, const auto& /*work*/) {});  // The caller runs every job.
  for (const int threads : {4, 16, 64, 128}) {
    const Plan plan(counting_device(), problem, {.limits = {.processors = threads}});
    EXPECT_THAT(plan.kernel(), testing::EndsWith("-shared-threads" + std::to_string(threads)));
    packed_floats = 0;
    plan.run({.a = inputs.memory(), .b = inputs.memory(), .d = d.memory()});
    EXPECT_EQ(packed_floats, 2 * side * k) << threads;
  }
  cpu::set_executor({});
}

TEST(CpuSharedPanels, CrossEveryBlock) {
  using enum DType;
  for (const Form& form :
       {Form{}, Form{.a = c128, .orders = "ccr"}, Form{.a = bf16, .orders = "rcc"}, Form{.a = s8, .d = s32}}) {
    Conformance suite(Device::cpu(), form);
    suite.check({form.padded(61, 83, 1100), 2.0, -1.0, {.processors = 5}}, "shared");
    suite.check({form.padded(4300, 70, 2), 2.0, -1.0, {.processors = 3}}, "shared");
    suite.check({form.padded(70, 4300, 2), 1.0, 0.0, {.processors = 3}}, "shared");
    EXPECT_GE(suite.runs(), 3U);
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

TEST(CpuTriangles, LeaveTheRestOfD) {
  using enum DType;
  for (const Form& form : {Form{}, Form{.a = c128, .orders = "rcc"}, Form{.a = c64, .orders = "ccr"},
                           Form{.a = bf16, .orders = "crr"}, Form{.a = u8, .d = s32}}) {
    Conformance suite(Device::cpu(), form);
    for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
      for (const auto& [side, k] : {std::pair{2, 3}, {13, 40}, {37, 5}, {170, 270}, {19, 4200}}) {
        Problem problem = form.padded(side, side, k);
        problem.d_triangle = triangle;
        problem.d_is_mirrored = side == 37;
        suite.check({problem, 2.0, -1.0, {.processors = 3}}, side < 100 ? "" : "threads3");
      }
    }
    EXPECT_THAT(suite.faults(), testing::IsEmpty());
  }
}

}  // namespace
}  // namespace gemmsmith::test
