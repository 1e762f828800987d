// The ways in which an epilogue's operands of D's size reach a kernel, which each run chooses by their alignment.
#include <regex>

#include "oracle/device_fixture.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {
namespace {

class CudaEpilogue : public OnCuda {
 protected:
  /// The untuned ones whose names match, on so few processors that a block uses its buffers for several tiles.
  void check_kernels(const Problem& problem, const std::regex& wanted = std::regex(".")) {
    constexpr Limits limits{.processors = 2};
    auto candidates = explain(device(), problem, limits).candidates;
    std::erase_if(candidates,
                  [&](const auto& one) { return one.tuning_only || !std::regex_search(one.kernel, wanted); });
    ASSERT_FALSE(candidates.empty());
    oracle::DeviceFixture fixture(device(), oracle::Inputs(problem));
    for (const Plan& plan : oracle::plan_each(device(), problem, candidates, limits))
      EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel();
  }
};

/// Of D's type and layout. The extents end inside a tile, on a multiple of 16 bytes.
Problem with_two_inputs_and_an_output(DType type, const std::string& orders) {
  Problem problem = Form{.a = DType::bf16, .d = type, .orders = orders}.tight(304, 560, 200);
  Table like_d = Table::per_block(type, problem.m, problem.n);
  like_d.layout = problem.d;
  problem.epilogue = {.post_ops = {{.op = Op::mul, .operand = like_d}, {.op = Op::add, .operand = like_d}},
                      .pre_activation = problem.d};
  return problem;
}

TEST_F(CudaEpilogue, BuffersServeInputsOfWideTilesInTurn) {
  const std::regex wide("^(hopper-128x(192|256)|mma-128x128)");
  for (const DType type : {DType::bf16, DType::f32, DType::e4m3})
    check_kernels(with_two_inputs_and_an_output(type, "rcr"), wide);
}

TEST_F(CudaEpilogue, EachOperandMayStartOrStepOffItsAlignment) {
  for (const char* const orders : {"rcr", "rcc"}) {
    const Problem aligned = with_two_inputs_and_an_output(DType::bf16, orders);
    check_kernels(aligned);
    for (std::size_t turn = 0; turn < 6; ++turn) {
      SCOPED_TRACE(testing::Message() << orders << ", turn " << turn);
      Problem problem = aligned;
      Layout& layout = *std::array{&problem.d, &problem.epilogue.post_ops[1].operand->layout,
                                   &*problem.epilogue.pre_activation}[turn / 2];
      if (turn % 2 == 0) layout.alignment = 2;
      if (turn % 2 == 1) ++(layout.row_stride == 1 ? layout.column_stride : layout.row_stride);
      check_kernels(problem);
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
