// Impossible tables and epilogues are refused by name, before D is touched.
#include "tests/harness/fixtures.hpp"
#include "tests/harness/forms.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using testing::AllOf;
using testing::HasSubstr;

std::string refusal_to_plan(const Form& form, const std::function<void(Problem&)>& change) {
  Problem problem = form.tight(6, 10, 100);
  change(problem);
  return refusal_of([&] { Plan(Device::cpu(), problem); });
}

const Form four_bit_weights{.a = f16, .b = u4};

TEST(BadFormula, TablesMustFit) {
  EXPECT_THAT(refusal_to_plan(four_bit_weights,
                              [](Problem& one) { one.b_quantization.scale = Table::per_block(f16, 100, 10, 0, 1); }),
              AllOf(HasSubstr("B's scale"), HasSubstr("groups of 0x1")));
  EXPECT_THAT(refusal_to_plan(four_bit_weights,
                              [](Problem& one) { one.b_quantization.scale = Table::per_block(f16, 96, 10, 32, 1); }),
              AllOf(HasSubstr("B's scale is 3x10"), HasSubstr("must be 4x10")));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.bias = Table::per_column(f32, 6); }),
              AllOf(HasSubstr("the bias is 1x6"), HasSubstr("6x10")));
  EXPECT_THAT(refusal_to_plan({},
                              [](Problem& one) {
                                one.epilogue.post_ops = {{Op::relu},
                                                         {.op = Op::add, .operand = Table::per_row(f32, 5)}};
                              }),
              HasSubstr("the operand of post-op 1 (add) is 5x1"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.a_quantization.zero_point = Table::scalar(s32); }),
              AllOf(HasSubstr("A's zero point"), HasSubstr("integers")));
  EXPECT_THAT(refusal_to_plan({.a = s8},
                              [](Problem& one) {
                                one.b_quantization.zero_point = Table::per_block(s8, 100, 10, 32, 1);
                                one.a_group_sums = Table::per_block(s32, 6, 100, 1, 64);
                              }),
              HasSubstr("must divide"));
}

TEST(BadFormula, EpiloguesMustMakeSense) {
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.post_ops.resize(33); }), HasSubstr("limit is 32"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.post_ops = {{Op::mul}}; }),
              HasSubstr("needs an operand"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.post_ops = {{Op::clip, 1, 0}}; }),
              HasSubstr("not defined"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.overflow = Overflow::wrap; }),
              HasSubstr("only integers"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.rounding = Rounding::stochastic; }),
              HasSubstr("16 bits"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.pre_activation = Layout::row_major(f32, 0); }),
              HasSubstr("the pre-activation (6x10"));
  EXPECT_THAT(refusal_to_plan({.a = c64}, [](Problem& one) { one.epilogue.amax = true; }), HasSubstr("complex"));
  EXPECT_THAT(refusal_to_plan({.a = s4}, [](Problem& one) { one.d.row_stride = 11; }), HasSubstr("4-bit"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.b.packing = 0x99; }), HasSubstr("best_layouts"));
}

TEST(BadFormula, GroupsGatesAndOutputScalesMustMakeSense) {
  const auto grouped = [](Problem& one, const Batch& groups) {
    one.grouping = Grouping::m;
    one.batch = groups;
    one.a.batch_strides = one.d.batch_strides = {};
  };
  EXPECT_THAT(refusal_to_plan({}, [&](Problem& one) { grouped(one, {2, 2}); }), HasSubstr("one dimension"));
  EXPECT_THAT(refusal_to_plan({},
                              [&](Problem& one) {
                                grouped(one, 2);
                                one.d.batch_strides = {60};
                              }),
              HasSubstr("share D, but its batch stride is 60"));
  EXPECT_THAT(refusal_to_plan({},
                              [&](Problem& one) {
                                grouped(one, 2);
                                one.m = std::int64_t{1} << 31;
                              }),
              HasSubstr("fit in s32"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.grouping = static_cast<Grouping>(9); }), HasSubstr("9"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.a_stored_rows = 0; }), HasSubstr("an A that has 0"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.gate = Gate{Op::tanh}; }), HasSubstr("not tanh"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.gate = Gate{.limit = 0}; }), HasSubstr("positive"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.epilogue.gate = Gate{.is_interleaved = true}; }),
              HasSubstr("even column stride"));
  EXPECT_THAT(refusal_to_plan({.d = s8}, [](Problem& one) { one.epilogue.gate_gradient = GateGradient{}; }),
              HasSubstr("floats of 16 bits"));
  EXPECT_THAT(refusal_to_plan({}, [](Problem& one) { one.b_quantization.tensor_scale = Table::per_column(f32, 10); }),
              HasSubstr("one entry for each matrix"));
  const auto scale_by = [](Problem& one, const Table& table) { one.epilogue.output_scale = OutputScale{table}; };
  EXPECT_THAT(refusal_to_plan({}, [&](Problem& one) { scale_by(one, Table::scalar(f32)); }), HasSubstr("needs FP8"));
  EXPECT_THAT(refusal_to_plan({.d = e4m3}, [&](Problem& one) { scale_by(one, Table::scalar(s8)); }),
              HasSubstr("a float"));
  EXPECT_THAT(refusal_to_plan({.d = e4m3},
                              [&](Problem& one) {
                                grouped(one, 2);
                                scale_by(one, Table::scalar(f32));
                              }),
              HasSubstr("an entry for each"));
}

TEST(BadFormula, ARunOfExpertsMustBringItsIndicesAndGates) {
  Problem problem = Form{}.tight(1, 1, 1);
  problem.grouping = Grouping::m;
  problem.a_stored_rows = 1;
  problem.epilogue.gate = Gate{Op::relu};
  EXPECT_THAT(
      refusal_of([&] { Plan(Device::cpu(), problem, {.limits = {.workspace_bytes = 0}}); }, Status::unsupported),
      HasSubstr("needs a workspace of 256 bytes"));
  const float three = 3;
  const std::int32_t one = 1;
  float d = 0;
  GateOperands gate{.b = &three};
  const Operands good{.a = &three, .b = &three, .d = &d, .group_ends = &one, .a_row_indices = &one, .gate = &gate};
  const auto refusal = [&](const std::function<void(Operands&)>& change) {
    Operands operands = good;
    change(operands);
    return refusal_of([&] { matmul(Device::cpu(), problem, operands); });
  };
  EXPECT_THAT(refusal([](Operands& run) { run.group_ends = {}; }), HasSubstr("group ends is a null pointer"));
  EXPECT_THAT(refusal([&](Operands& run) { run.a_row_indices = &d; }), HasSubstr("D overlaps the index of A's rows"));
  EXPECT_THAT(refusal([](Operands& run) { run.gate = nullptr; }), HasSubstr("no GateOperands"));
  EXPECT_THAT(refusal([](Operands& run) { run.beta = 1.0; }), HasSubstr("beta must be 0"));
  gate.b = &d;
  EXPECT_THAT(refusal([](Operands& /*run*/) {}), HasSubstr("D overlaps the gates' B"));
  EXPECT_EQ(d, 0);
  gate.b = &three;
  matmul(Device::cpu(), problem, good);
  EXPECT_EQ(d, 81);
}

TEST(BadFormula, ARunMustBringWhatWasPlanned) {
  Problem problem = Form{.a = s8, .d = s32}.tight(2, 2, 2);
  problem.a_quantization.zero_point = Table::host_scalar();
  problem.epilogue = {.bias = Table::per_column(s32, 2), .amax = true};
  const Plan plan(Device::cpu(), problem);
  const std::array<std::int8_t, 4> input{1, 2, 3, 4};
  const std::array<std::int32_t, 2> bias{10, 20};
  std::array<std::int32_t, 4> d{};
  float amax = 0;
  const Operands good{
      .a = input.data(), .b = input.data(), .d = d.data(), .a_zero_point = 1, .bias = bias.data(), .amax = &amax};
  const auto refusal = [&](const std::function<void(Operands&)>& change) {
    Operands operands = good;
    change(operands);
    return refusal_of([&] { plan.run(operands); });
  };
  EXPECT_THAT(refusal([](Operands& run) { run.bias = {}; }), HasSubstr("the bias is a null pointer"));
  EXPECT_THAT(refusal([](Operands& run) { run.a_zero_point = {}; }), HasSubstr("host scalar"));
  EXPECT_THAT(refusal([](Operands& run) { run.a_zero_point = 0.5; }), HasSubstr("whole number"));
  EXPECT_THAT(refusal([](Operands& run) { run.alpha = 0.5; }), HasSubstr("as a scale"));
  EXPECT_THAT(refusal([&](Operands& run) { run.bias = &d[1]; }), HasSubstr("D overlaps the bias"));
  EXPECT_THAT(refusal([&](Operands& run) { run.amax = &d[3]; }), HasSubstr("overlaps"));
  EXPECT_THAT(d, testing::Each(0));
  plan.run(good);
  EXPECT_THAT(d, testing::ElementsAre(13, 24, 21, 36));
  EXPECT_EQ(amax, 36);
}

TEST(BadFormula, AHostZeroPointMustBeInItsOperandsRange) {
  Problem problem = Form{.a = s8, .b = u8, .d = s32}.tight(1, 1, 1);
  problem.b_quantization.zero_point = Table::host_scalar();
  const std::int8_t one = 1;
  std::int32_t d = 0;
  const auto run = [&](double zero_point) {
    matmul(Device::cpu(), problem, {.a = &one, .b = &one, .d = &d, .b_zero_point = zero_point});
  };
  for (const double outside : {-1, 256}) EXPECT_THAT(refusal_of([&] { run(outside); }), HasSubstr("range of u8"));
  run(255);
  EXPECT_EQ(d, -254);
}

TEST(BadFormula, ErrorsNameTheirOperation) {
  EXPECT_THAT(refusal_of([] { storage_bytes(Layout::row_major(f32, 1), -1, 1); }),
              testing::StartsWith("storage_bytes: an extent is -1"));
}

}  // namespace
}  // namespace gemmsmith::test
