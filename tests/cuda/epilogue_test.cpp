// The ways in which an epilogue's operands of D's size reach a kernel, which each run chooses by their alignment.
#include "oracle/device_fixture.hpp"
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {
namespace {

class CudaEpilogue : public OnCuda {};

/// Laid out as D is. The extents end inside a tile, on a multiple of 16 bytes.
Problem with_two_inputs_and_an_output(const std::string& orders) {
  Problem problem = Form{.a = DType::bf16, .orders = orders}.tight(296, 552, 200);
  Table like_d = Table::per_block(DType::bf16, problem.m, problem.n);
  like_d.layout = problem.d;
  problem.epilogue = {.post_ops = {{.op = Op::mul, .operand = like_d}, {.op = Op::add, .operand = like_d}},
                      .pre_activation = problem.d};
  return problem;
}

TEST_F(CudaEpilogue, EachOperandMayStartOrStepOffItsAlignment) {
  constexpr Limits limits{.processors = 2};  // So that a block uses its buffers for several tiles.
  const auto check_each_kernel = [&](const Problem& problem) {
    auto candidates = explain(device(), problem, limits).candidates;
    std::erase_if(candidates, [](const auto& one) { return one.tuning_only; });
    ASSERT_FALSE(candidates.empty());
    oracle::DeviceFixture fixture(device(), oracle::Inputs(problem));
    for (const Plan& plan : oracle::plan_each(device(), problem, candidates, limits))
      EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel();
  };
  for (const char* const orders : {"rcr", "rcc"}) {
    const Problem aligned = with_two_inputs_and_an_output(orders);
    check_each_kernel(aligned);
    for (std::size_t turn = 0; turn < 6; ++turn) {
      SCOPED_TRACE(testing::Message() << orders << ", turn " << turn);
      Problem problem = aligned;
      Layout& layout = *std::array{&problem.d, &problem.epilogue.post_ops[1].operand->layout,
                                   &*problem.epilogue.pre_activation}[turn / 2];
      if (turn % 2 == 0) layout.alignment = 2;
      if (turn % 2 == 1) ++(layout.row_stride == 1 ? layout.column_stride : layout.row_stride);
      check_each_kernel(problem);
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
