// Faults of addressing that other libraries have shipped, and what padding must not do.
#include <cfenv>
#include <cstring>

#include "oracle/device_fixture.hpp"
#include "tests/harness/tuning.hpp"

namespace gemmsmith::test {
namespace {

using enum DType;
using oracle::Inputs;

Inputs ones(const Problem& problem) {
  Inputs inputs(problem, 1.0, 0.0, oracle::Data::small_integers);
  const auto one = [](double /*draw*/) { return 1; };
  inputs.a.fill(one, 1);
  inputs.b.fill(one, 1);
  for (oracle::HostTable& table : inputs.tables) table.values.fill(one, 1);
  return inputs;
}

Problem with_row_scales(Problem problem) {
  problem.a_quantization.scale = Table::per_row(f32, problem.m);
  problem.b_quantization.scale = Table::per_column(f32, problem.n);
  return problem;
}

class Addressing : public OnEachDevice {
 protected:
  /// A GPU has hundreds more for the tuner, and each formula compiles them anew.
  [[nodiscard]] std::vector<Plan> plans_for(const Problem& problem) const {
    auto candidates = explain(device(), problem).candidates;
    if (!is_cpu()) std::erase_if(candidates, [](const auto& one) { return one.tuning_only; });
    if (is_emulated(device())) candidates.resize(1);
    return oracle::plan_each(device(), problem, candidates);
  }

  /// With no byte to spare, for compute-sanitizer.
  [[nodiscard]] Buffer exactly(const oracle::HostOperand& operand) const {
    Buffer buffer(device(), storage_bytes(operand.layout(), operand.rows(), operand.columns()));
    buffer.write(operand.storage().subspan(operand.origin(), buffer.bytes()));
    return buffer;
  }
};
RUN_ON_EACH_DEVICE(Addressing);

TEST_P(Addressing, ATunedProblemTakesEachPointerShiftedByAnElement) {
  const TuningScope scope;
  Problem aligned = Form{.a = f16, .orders = "rcr"}.tight(64, 64, 64);
  aligned.epilogue.bias = Table::per_column(f16, 64);
  tuned(device(), aligned);
  for (std::size_t shifted = 0; shifted < 4; ++shifted) {
    Problem problem = aligned;
    std::array{&problem.a, &problem.b, &problem.d, &problem.epilogue.bias->layout}[shifted]->alignment = 2;
    const oracle::DeviceFixture fixture(device(), ones(problem));
    matmul(device(), aligned, fixture.operands());
    EXPECT_EQ(fixture.judge(fixture.read_d()).fault, "") << shifted;
    EXPECT_EQ(fixture.read_d().at({0, 63, 63}), 65.0);
  }
}

TEST_P(Addressing, AScaledProductKeepsItsLeadingDimensions) {
  Problem problem = with_row_scales(Form{.a = e4m3, .d = bf16, .orders = "rcr"}.tight(64, 64, 64));
  problem.a.row_stride = problem.b.column_stride = problem.d.row_stride = 128;
  oracle::DeviceFixture fixture(device(), ones(problem));
  for (const Plan& plan : plans_for(problem)) {
    EXPECT_EQ(fixture.check(plan).fault, "") << plan.kernel();
    EXPECT_EQ(fixture.read_d().at({0, 63, 63}), 64.0);
  }
}

TEST_P(Addressing, ARaggedMTakesAllocationsOfTheExactSize) {
  const Inputs inputs = ones(with_row_scales(Form{.a = e4m3, .d = bf16, .orders = "rcr"}.tight(257, 64, 64)));
  const std::array buffers{exactly(inputs.a), exactly(inputs.b), exactly(inputs.tables[0].values),
                           exactly(inputs.tables[1].values)};
  for (const Plan& plan : plans_for(inputs.problem)) {
    const Buffer d = exactly(inputs.d);
    const Buffer workspace(device(), plan.workspace_bytes());
    plan.run({.a = buffers[0].memory(),
              .b = buffers[1].memory(),
              .d = d.memory(),
              .workspace = workspace,
              .a_scale = buffers[2].memory(),
              .b_scale = buffers[3].memory()});
    oracle::HostOperand result = inputs.d;
    d.read(result.storage().subspan(result.origin(), d.bytes()));
    EXPECT_EQ(oracle::Reference(inputs).judge(result).fault, "") << plan.kernel();
  }
}

/// Guards are quiet NaNs, which raise no flag. These are signalling ones in every float type.
void make_guards_signal(oracle::HostOperand& operand) {
  const DType type = operand.layout().type;
  const std::uint64_t nan = type == f16                  ? 0x7D01
                            : type == bf16               ? 0x7F81
                            : type == f32 || type == c64 ? 0x7F800001
                                                         : 0x7FF0000000000001;
  const auto bytes = static_cast<std::size_t>(bits_of(type) / (type >= c64 ? 16 : 8));
  const std::span<std::byte> storage = operand.storage();
  for (std::size_t place = 0; place + bytes <= storage.size(); place += bytes) {
    if (std::ranges::count(storage.subspan(place, bytes), oracle::HostOperand::guard) == static_cast<int>(bytes))
      std::memcpy(&storage[place], &nan, bytes);
  }
}

TEST(FloatingPointFlags, ComeFromNoPaddingOnTheCpu) {
  const Limits alone{.processors = 1};  // Flags belong to a thread.
  for (const Form& form : all_forms()) {
    for (const auto [m, n, k] :
         {std::array{1, 13, 21}, {3, 3, 5}, {7, 37, 19}, {45, 5, 67}, {19, 21, 301}, {160, 5, 13}}) {
      Inputs inputs = ones(form.padded(m, n, k));
      // An infinity would turn a padding of zeros into an invalid operation, as it does a complex number's own parts.
      if (form.a < c64) inputs.a.set({0, m - 1, k - 1}, std::numeric_limits<double>::infinity());
      if (form.a < c64) inputs.b.set({0, k - 1, n - 1}, std::numeric_limits<double>::infinity());
      for (oracle::HostOperand* const operand : {&inputs.a, &inputs.b, &inputs.d}) make_guards_signal(*operand);
      const oracle::DeviceFixture fixture(Device::cpu(), inputs);
      const Operands operands = fixture.operands();
      const auto candidates = explain(Device::cpu(), inputs.problem, alone).candidates;
      for (const Plan& plan : oracle::plan_each(Device::cpu(), inputs.problem, candidates, alone)) {
        std::feclearexcept(FE_ALL_EXCEPT);
        plan.run(operands);
        EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT), 0)
            << plan.kernel() << " in " << form.name() << " at " << m << "x" << n << "x" << k;
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::test
