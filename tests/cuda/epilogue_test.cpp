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

/// The extents end inside a tile, on a multiple of 16 bytes.
Problem product_into(DType type, const std::string& orders) {
  return Form{.a = DType::bf16, .d = type, .orders = orders}.tight(304, 560, 200);
}

/// With an epilogue that reads two matrices and writes a third.
Problem with_matrices(Problem problem, const Layout& first, const Layout& second, const Layout& written) {
  const auto table_of = [&](const Layout& layout) {
    Table table = Table::per_block(layout.type, problem.m, problem.n);
    table.layout = layout;
    return table;
  };
  problem.epilogue = {
      .post_ops = {{.op = Op::mul, .operand = table_of(first)}, {.op = Op::add, .operand = table_of(second)}},
      .pre_activation = written};
  return problem;
}

TEST_F(CudaEpilogue, BuffersServeInputsOfWideTilesInTurn) {
  const std::regex wide("^(hopper-128x(192|256)|mma-128x128)");
  for (const DType type : {DType::bf16, DType::f32, DType::e4m3}) {
    const Problem product = product_into(type, "rcr");
    check_kernels(with_matrices(product, product.d, product.d, product.d), wide);
  }
}

TEST_F(CudaEpilogue, EachOperandMayStartOrStepOffItsAlignment) {
  for (const char* const orders : {"rcr", "rcc"}) {
    Problem product = product_into(DType::bf16, orders);
    const Layout aligned = product.d;
    check_kernels(with_matrices(product, aligned, aligned, aligned));
    Layout shifted = aligned;
    shifted.alignment = 2;
    Layout stretched = aligned;
    ++(aligned.row_stride == 1 ? stretched.column_stride : stretched.row_stride);
    for (const Layout& unaligned : {shifted, stretched}) {
      product.d = unaligned;
      check_kernels(with_matrices(product, aligned, aligned, aligned));
      product.d = aligned;
      check_kernels(with_matrices(product, aligned, unaligned, aligned));
      check_kernels(with_matrices(product, aligned, aligned, unaligned));
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
