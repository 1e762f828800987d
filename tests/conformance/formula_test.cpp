// Parts of the formula whose results can be stated outright, and the faults that other libraries have shipped in them.
#include <cmath>
#include <cstring>
#include <numeric>

#include "oracle/device_fixture.hpp"
#include "problem/ops.hpp"
#include "tests/harness/conformance.hpp"
#include "tests/harness/stated_results.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using oracle::HostOperand;
using oracle::Inputs;

class Formula : public StatedResults {};
RUN_ON_EACH_DEVICE(Formula);

TEST_P(Formula, BytePairsDoNotSaturate) {
  for (const std::int64_t m : {1, 64}) {
    expect_everywhere(constants(Form{.a = u8, .b = s8, .d = s32, .orders = "rcr"}.padded(m, 16, 2), 255, 127), 64770);
  }
}

TEST_P(Formula, IntegerSumsNeverPassThroughAFloat) {
  expect_everywhere(constants(Form{.a = u8, .d = s32, .orders = "rcr"}.padded(2, 8, 33025), 255, 255), 2147450625);
  expect_everywhere(constants(Form{.a = u8, .d = s64, .orders = "rcr"}.padded(2, 8, 40001), 255, 255), 2601065025);
  Inputs wide = constants(Form{.a = s64}.padded(2, 2, 1), 3037000493, 3037000493);
  for (const HostOperand& d : results(wide)) {
    EXPECT_EQ(*reinterpret_cast<const std::int64_t*>(d.storage().data() + d.origin()), 3037000493LL * 3037000493LL);
  }
}

TEST_P(Formula, AnIntegerEpilogueNeverPassesThroughAFloat) {
  for (const Op op : {Op::relu, Op::abs}) {
    Problem problem = Form{.a = s8, .d = s32, .orders = "rcr"}.padded(40, 24, 16);
    problem.epilogue = {.bias = Table::per_column(s32, problem.n), .post_ops = {{op}}};
    for (const double bias : {16777201.0, 2147483631.0}) {
      Inputs inputs = constants(problem, 1, 1);
      fill(inputs.tables[0].values, bias);
      expect_everywhere(inputs, bias + 16);
    }
  }
  Problem problem = Form{.a = s64}.padded(2, 2, 1);
  problem.epilogue = {.bias = Table::per_column(s32, problem.n), .post_ops = {{Op::relu}}};
  Inputs wide = constants(problem, 3037000493, 3037000493);
  fill(wide.tables[0].values, 2);
  for (const HostOperand& d : results(wide))
    EXPECT_EQ(*reinterpret_cast<const std::int64_t*>(d.storage().data() + d.origin()), 3037000493LL * 3037000493LL + 2);
}

TEST_P(Formula, RealScalarsLeaveAComplexInfinityAsItIs) {
  for (const DType type : {c64, c128}) {
    for (const double scalar : {1.0, 2.0}) {
      Inputs inputs(Form{.a = type}.padded(40, 24, 40), scalar, scalar);
      for (HostOperand* input : {&inputs.a, &inputs.b})
        fill(*input, [](std::int64_t /*row*/, std::int64_t /*column*/) { return 1; });
      inputs.d.set({0, 39, 23}, HUGE_VAL);
      for (const HostOperand& d : results(inputs)) EXPECT_EQ(d.at({0, 39, 23}), oracle::Value(HUGE_VAL, 0));
    }
  }
}

TEST_P(Formula, AZeroPointMayTakeAFactorBeyondItsType) {
  for (const auto& [type, largest] : {std::pair{s8, 127}, std::pair{s16, 32767}}) {
    Problem problem = Form{.a = s8, .b = type, .d = s32, .orders = "rcr"}.padded(2, 8, 3);
    problem.b_quantization.zero_point = Table::scalar(type);
    Inputs inputs = constants(problem, 1, largest);
    fill(inputs.tables[0].values, -largest);
    expect_everywhere(inputs, 6 * largest);
  }
}

TEST_P(Formula, PartialSumsOfHalvesStayInF32) {
  Inputs inputs = constants(Form{.a = f16, .orders = "rcr"}.padded(8, 8, 8192), 16, 16);
  fill(inputs.b, [](std::int64_t row, std::int64_t /*column*/) { return row < 4096 ? 16 : -16; });
  expect_everywhere(inputs, 0);
}

TEST_P(Formula, Fp8SumsArePromoted) {
  Inputs inputs = constants(Form{.a = e4m3, .d = f32, .orders = "rcr"}.padded(16, 16, 16384), 1, 1);
  for (std::int64_t line = 0; line < 16; ++line) {
    inputs.a.set({0, line, 0}, 256);
    inputs.b.set({0, 0, line}, 256);
  }
  expect_everywhere(inputs, 81919, 128);
}

TEST_P(Formula, AnFp8OutputTakesItsScale) {
  Problem problem = Form{.a = e4m3, .orders = "rcr"}.padded(16, 16, 16);
  problem.d_quantization.scale = Table::scalar(f32);
  Inputs inputs = constants(problem, 1, 1);
  fill(inputs.tables[0].values, 0.5);
  expect_everywhere(inputs, 8);
}

TEST_P(Formula, GroupsMayOutnumberTheirSize) {
  Problem problem = Form{.a = bf16, .b = s4, .d = f32, .orders = "rcr"}.padded(2, 64, 16512);
  problem.b_quantization.scale = Table::per_block(bf16, problem.k, problem.n, 128, 1);
  problem.b = best_layouts(device(), problem, Weights::packed).b;
  Inputs inputs = constants(problem, 1, 1);
  fill(inputs.tables[0].values, 1);
  expect_everywhere(inputs, 16512);
}

TEST_P(Formula, AFewRowsMeetLongColumnsOfWeights) {
  for (const std::int64_t m : {1, 7}) {
    Problem problem = Form{.a = bf16, .b = u4, .orders = "rcr"}.padded(m, 200, 5000);
    problem.b_quantization = {Table::per_block(bf16, 5000, 200, 128, 1), Table::per_block(u8, 5000, 200, 128, 1)};
    problem.epilogue.bias = Table::per_column(bf16, 200);
    problem.b = best_layouts(device(), problem, Weights::packed).b;
    oracle::DeviceFixture fixture(device(), Inputs(problem));
    auto candidates = explain(device(), problem).candidates;
    std::erase_if(candidates, [](const auto& one) { return one.tuning_only; });
    for (const Plan& plan : oracle::plan_each(device(), problem, candidates))
      EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel();
  }
}

TEST_P(Formula, TheIdentityGivesTheWeightsOnEveryRun) {
  Problem problem = Form{.a = f16, .b = u4, .orders = "rcr"}.padded(256, 512, 256);
  problem.b_quantization = {Table::per_block(f16, 256, 512, 128, 1), Table::per_block(u8, 256, 512, 128, 1)};
  problem.b = best_layouts(device(), problem, Weights::packed).b;
  Inputs inputs(problem, 1.0, 0.0, oracle::Data::small_integers);
  inputs.b.fill(oracle::Data::random, 1);
  fill(inputs.a, [](std::int64_t row, std::int64_t column) { return row == column ? 1 : 0; });
  oracle::DeviceFixture fixture(device(), inputs);
  const Plan plan(device(), problem);
  ASSERT_EQ(fixture.check(plan).fault, "");
  const HostOperand first = fixture.read_d();
  for (int run = 0; run < 1000; ++run) {
    plan.run(fixture.operands());
    ASSERT_EQ(std::memcmp(fixture.read_d().storage().data(), first.storage().data(), first.storage().size()), 0) << run;
  }
}

TEST_P(Formula, GeluIsTheOneAskedFor) {
  for (const auto& [op, value] : {std::pair{Op::gelu_erf, -0.0040497}, std::pair{Op::gelu_tanh, -0.0036374}}) {
    Problem problem = Form{.a = f16, .d = f32, .orders = "rcr"}.padded(2, 8, 3);
    problem.epilogue.post_ops = {{op}};
    expect_everywhere(constants(problem, 1, -1), value, 1e-6);
  }
}

TEST_P(Formula, EveryPostOpMatchesItsDefinition) {
  for (const DType type : {f32, f64}) {
    for (const detail::OpFacts& known : detail::op_facts) {
      const Op op = parse<Op>(known.name);
      Problem problem = Form{.a = type}.tight(40, 41, 1);
      PostOp& post_op = problem.epilogue.post_ops.emplace_back(op);
      if (known.arity.inputs >= 1) post_op.operand = Table::per_column(type, problem.n);
      if (known.arity.inputs == 2) post_op.condition = Table::per_row(boolean, problem.m);
      for (const oracle::Data data : {oracle::Data::small_integers, oracle::Data::random}) {
        SCOPED_TRACE(name_of(op));
        Inputs inputs(problem, 1.0, 0.0, data);
        if (data == oracle::Data::random) {
          inputs.a.fill([](double draw) { return std::exp2(std::round(7.4 * draw)); }, 1);
          inputs.data = oracle::Data::small_integers;  // The products are exact.
        }
        expect_reference(inputs);
        post_op.alpha = 0.75;
        post_op.beta = 2;
      }
    }
  }
}

// Rounding twice changes about one result in four thousand.
TEST_P(Formula, ProductsAndQuotientsOfDoublesAreRoundedOnce) {
  for (const Op op : {Op::mul, Op::div}) {
    SCOPED_TRACE(name_of(op));
    Problem problem = Form{.a = f64}.tight(200, 200, 1);
    problem.epilogue.post_ops = {{.op = op, .operand = Table::per_column(f64, problem.n)}};
    Inputs inputs(problem);
    fill(inputs.b, 1);
    inputs.data = oracle::Data::small_integers;  // What the post-op is given is exact.
    expect_reference(inputs);
  }
}

TEST_P(Formula, TakesThirtyTwoPostOps) {
  Problem problem = Form{}.tight(9, 10, 11);
  for (std::size_t index = 0; index < max_post_ops; ++index) {
    problem.epilogue.post_ops.push_back(
        {.op = index % 2 == 0 ? Op::add : Op::sub, .operand = Table::per_column(f16, 10)});
  }
  expect_reference(Inputs(problem, 1.0, 0.0, oracle::Data::small_integers));
}

TEST_P(Formula, EveryCodeOfEachNarrowTypeIsReadAsDefined) {
  for (const DType type : {e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m1, e3m0, s4, u4, s8, u8}) {
    SCOPED_TRACE(name_of(type));
    Inputs inputs(Form{.a = f32, .b = type}.tight(1, 2048 / bits_of(type), 1), 1.0, 0.0, oracle::Data::small_integers);
    fill(inputs.a, 1);
    for (std::size_t code = 0; code < 256; ++code) inputs.b.storage()[inputs.b.origin() + code] = std::byte(code);
    const HostOperand d = results(inputs, false).front();
    for (std::int64_t column = 0; column < d.columns(); ++column) {
      ASSERT_THAT(d.at({0, 0, column}).real(), testing::NanSensitiveDoubleEq(inputs.b.at({0, 0, column}).real()))
          << column;
    }
  }
}

TEST_P(Formula, EachNarrowTypeIsWrittenAsDefined) {
  // Every bf16, which takes in each code and each tie of these types, and the f32 on either side of it.
  for (const DType type : {e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m1, e3m0, s4, u4, s8, u8, s32}) {
    for (const Overflow overflow : {Overflow::standard, Overflow::saturate}) {
      if (overflow == Overflow::saturate && (bits_of(type) != 8 || type == s8 || type == u8)) continue;
      SCOPED_TRACE(name_of(type));
      Problem problem = Form{.a = f32, .b = bf16, .d = type}.tight(3, 65536, 1);
      problem.epilogue.overflow = overflow;
      Inputs inputs(problem, 1.0, 0.0, oracle::Data::small_integers);
      fill(inputs.a,
           [](std::int64_t row, std::int64_t /*column*/) { return 1 + 0x1p-15 * static_cast<double>(row - 1); });
      auto* const codes = reinterpret_cast<std::uint16_t*>(inputs.b.storage().data() + inputs.b.origin());
      std::iota(codes, codes + 65536, 0);
      // The sign of a NaN is not defined, and FP4 would keep it.
      std::replace_if(
          codes, codes + 65536,
          [&](unsigned code) { return (code & 0x7FFFU) > 0x7F80U && (bits_of(type) == 4 || code > 0x7FFF); }, 0);
      if (type == e5m2)
        std::replace_if(codes, codes + 65536, [](unsigned code) { return (code & 0x7FFFU) > 0x7F80U; }, 0x7FC0);
      expect_reference(inputs);
    }
  }
}

TEST_P(Formula, StochasticRoundingIsUnbiasedAndTheSameInEveryKernel) {
  for (const auto& [type, value, spacing] :
       {std::tuple{bf16, 1 + 0x1p-9 + 0x1p-12, 0x1p-7}, {e4m3, -0x1.4p-10, 0x1p-9}, {s8, 2.25, 1.0}}) {
    Problem problem = Form{.a = f16, .d = type, .orders = "rcr"}.padded(40, 1000, 2);
    problem.epilogue.rounding = Rounding::stochastic;
    Inputs inputs = constants(problem, 1, 0);
    const double high = oracle::rounded(f16, value).real();
    fill(inputs.b,
         [&, whole = value](std::int64_t row, std::int64_t /*column*/) { return row == 0 ? high : whole - high; });
    const std::vector<HostOperand> all = results(inputs, true, 7);
    double mean = 0;
    for (std::int64_t index = 0; index < 40000; ++index)
      mean += all[0].at({0, index / 1000, index % 1000}).real() / 40000;
    EXPECT_NEAR(mean, value, 5 * spacing / 2 / 200) << name_of(type);
    for (const HostOperand& d : all) EXPECT_EQ(d.relative_distance(all[0]), 0);
    EXPECT_GT(results(inputs, false, 8)[0].relative_distance(all[0]), 0);
  }
}

TEST_P(Formula, APlanTakesASmallerMAndAnOperandInPlace) {
  Problem problem = Form{}.tight(30, 20, 300);
  problem.epilogue = {.bias = Table::per_row(f32, 30),
                      .post_ops = {{.op = Op::mul, .operand = Table::per_block(f32, 30, 20)}}};
  Inputs inputs = constants(problem, 1, 1);
  fill(inputs.tables[0].values, 1);
  fill(inputs.d, 2);
  oracle::DeviceFixture fixture(device(), inputs);
  const Plan plan(device(), problem);
  fixture.reserve_workspace(plan.workspace_bytes());
  Operands operands = fixture.operands();
  const std::array<TableData, 1> in_place{operands.d};
  operands.post_op_inputs = in_place;
  operands.m = 7;
  plan.run(operands);
  EXPECT_EQ(fixture.read_d().at({0, 6, 19}), 602.0);
  EXPECT_EQ(fixture.read_d().at({0, 7, 0}), 2.0);
}

}  // namespace
}  // namespace gemmsmith::test
