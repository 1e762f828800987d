// Kernels for instruction sets that this CPU may lack, and the check that they make of themselves.
#include "api/device_state.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/self_check.hpp"
#include "tests/harness/conformance.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/stand_in.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using namespace detail::cpu;
using Facts = InstructionSet::Facts;
using testing::StartsWith;

const Facts portable{"portable", 0, portable_kernels};

class StandIns : public testing::TestWithParam<Form> {};

TEST_P(StandIns, MatchTheReference) {
  const Form& form = GetParam();
  Conformance suite(stand_in_device(), form);
  const Limits alone{.processors = 1};
  for (const std::int64_t m : {1, 2, 3, 4, 5, 33}) {
    for (const std::int64_t n : {7, 16, 31, 47, 65})
      suite.check({form.padded(m, n, 37 + m), 2.0, static_cast<double>(n % 2), alone});
  }
  suite.check({form.padded(17, 70, 1100), 1.0, 1.0, alone}, "x256-");
  suite.check({form.padded(1, 14, 300), 1.0, 1.0, alone});
  suite.check({form.padded(13, 14, 1100), 1.0, 1.0, alone});
  EXPECT_THAT(suite.faults(), testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(In, StandIns,
                         testing::Values(Form{}, Form{.a = f64, .orders = "ccr"}, Form{.a = c64, .orders = "rcr"},
                                         Form{.a = c128, .orders = "crc"}, Form{.a = bf16, .d = f32, .orders = "crr"},
                                         Form{.a = bf16, .orders = "rcr"}, Form{.a = f16, .b = u4, .orders = "rcr"},
                                         Form{.a = u8, .b = s8, .d = s32, .orders = "rcr"},
                                         Form{.a = s8, .d = s32, .orders = "crr"}),
                         [](const auto& one) { return one.param.name(); });

TEST(SelfCheck, PassesTheStandIns) {
  EXPECT_TRUE(agrees_with_portable({"avx512", 2, avx512_stand_in, true, true}));
  EXPECT_TRUE(agrees_with_portable({"avx512", 2, avx512_stand_in}));
  EXPECT_TRUE(agrees_with_portable({"amx", 3, amx_stand_in}));
}

TEST(SelfCheck, ReachesBothMicrokernelsOfAType) {
  for (const auto microkernel : {&Microkernel::multiply, &Microkernel::multiply_shallow}) {
    KernelSet broken = avx512_stand_in;
    std::ranges::find(broken.microkernels, detail::type_f64, &Microkernel::a_format)->*microkernel =
        [](const TileRow&) {};
    EXPECT_FALSE(agrees_with_portable({"avx512", 2, broken}));
  }
}

TEST(SelfCheck, SetsAsideKernelsThatDiffer) {
  KernelSet broken = amx_stand_in;
  broken.microkernels[1].multiply = broken.microkernels[3].multiply;  // It takes u8 for s8.
  const Problem problem = Form{.a = bf16}.tight(64, 64, 64);
  for (const auto& [kernels, chosen] :
       {std::pair<const KernelSet*, const char*>{&amx_stand_in, "amx"}, {&broken, "portable"}}) {
    InstructionSets sets;
    sets.emplace_back(Facts{"amx", 3, *kernels, false, false, agrees_with_portable});
    sets.emplace_back(portable);
    EXPECT_THAT(Plan(detail::Access::make_device(make_backend(sets)), problem).kernel(), StartsWith(chosen));
  }
}

}  // namespace
}  // namespace gemmsmith::test
