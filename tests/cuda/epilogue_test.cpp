// The ways in which an epilogue's operands of D's size reach a kernel, which each run chooses by their alignment.
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"
#include "tests/harness/kernel_checks.hpp"

namespace gemmsmith::test {
namespace {

class CudaEpilogue : public OnCuda {
 protected:
  /// The untuned ones whose names match, on so few processors that a block uses its buffers for several tiles.
  void check(const Problem& problem, const std::string& pattern = ".") {
    EXPECT_GT(check_kernels(device(), oracle::Inputs(problem), {pattern, false, {.processors = 2}}), 0U);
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
  const std::string wide = "^(hopper-128x(192|256)|mma-128x128)";
  for (const DType type : {DType::bf16, DType::f32, DType::e4m3}) {
    const Problem product = product_into(type, "rcr");
    check(with_matrices(product, product.d, product.d, product.d), wide);
  }
}

TEST_F(CudaEpilogue, EachOperandMayStartOrStepOffItsAlignment) {
  for (const char* const orders : {"rcr", "rcc"}) {
    Problem product = product_into(DType::bf16, orders);
    const Layout aligned = product.d;
    check(with_matrices(product, aligned, aligned, aligned));
    Layout shifted = aligned;
    shifted.alignment = 2;
    Layout stretched = aligned;
    ++(aligned.row_stride == 1 ? stretched.column_stride : stretched.row_stride);
    for (const Layout& unaligned : {shifted, stretched}) {
      product.d = unaligned;
      check(with_matrices(product, aligned, aligned, aligned));
      product.d = aligned;
      check(with_matrices(product, aligned, unaligned, aligned));
      check(with_matrices(product, aligned, aligned, unaligned));
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
