// What the CUDA families promise for narrow weights and gates, in the kernels that a sample of candidates may miss.
#include <cmath>
#include <regex>

#include "oracle/device_fixture.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/fixtures.hpp"

namespace gemmsmith::test {
namespace {

using oracle::DeviceFixture;
using oracle::Inputs;

ExpertForm named(std::string_view name) { return *std::ranges::find(all_expert_forms(), name, &ExpertForm::name); }

class CudaWeights : public OnCuda {
 protected:
  /// Checks the first candidate that matches each pattern, and returns how many did.
  int expect_right(const Inputs& inputs, std::initializer_list<const char*> patterns) {
    const auto candidates = explain(device(), inputs.problem).candidates;
    DeviceFixture fixture(device(), inputs);
    int checked = 0;
    for (const char* const pattern : patterns) {
      const std::regex wanted(pattern);
      const auto found =
          std::ranges::find_if(candidates, [&](const auto& one) { return std::regex_search(one.kernel, wanted); });
      if (found == candidates.end()) continue;
      EXPECT_EQ(fixture.check(Plan(device(), inputs.problem, {.kernel = found->kernel})).fault, "") << found->kernel;
      ++checked;
    }
    return checked;
  }
};

/// Takes every third column of scales far up, and every third far down.
void spread_scales(Inputs& inputs) {
  oracle::HostOperand& scales = std::ranges::find(inputs.tables, &Operands::b_scale, &oracle::HostTable::slot)->values;
  const bool are_f16 = scales.layout().type == DType::f16;
  for (std::int64_t index = 0; index < scales.rows() * scales.columns(); ++index) {
    const oracle::Place place{0, index / scales.columns(), index % scales.columns()};
    const int exponent = std::array{are_f16 ? 14 : 30, are_f16 ? -16 : -30, 0}[place.column % 3];
    scales.set(place, std::ldexp(scales.at(place).real(), exponent));
  }
}

TEST_F(CudaWeights, ScalesMayTakeThemOutOfTheRangeOfF16) {
  for (const std::string_view name : {"bf16_u4", "bf16_mxfp4", "bf16_e4m3_block", "bf16_u4_transposed",
                                      "bf16_e4m3_block_transposed", "f16_s8_unpacked"}) {
    SCOPED_TRACE(name);
    ExpertForm form = named(name);
    form.form.a = DType::f16;
    form.form.d = DType::f32;
    Inputs inputs(form.sized({5, true}, packer_of(device())));
    spread_scales(inputs);
    EXPECT_GE(expect_right(inputs, {"^swap/hopper-64x8", "^swap/hopper-128x64", "^swap/mma", "^dequantize"}), 1);
  }
}

TEST_F(CudaWeights, TheirCopyInF16HoldsEveryType) {
  using enum DType;
  for (const DType type : {e3m0, e4m3fnuz, e5m2fnuz, e5m2, u8}) {
    ExpertForm form = named("f16_s8_unpacked");
    form.form.b = type;
    form.form.d = f32;
    Inputs inputs(form.sized({5, true}, packer_of(device())));
    const double largest = oracle::format_of(type).largest();
    inputs.b.fill([&](double draw) { return largest * std::abs(draw); }, 1);
    spread_scales(inputs);
    EXPECT_EQ(expect_right(inputs, {"^dequantize"}), 1) << name_of(type);
  }
}

TEST_F(CudaWeights, TheMmaFamilyGatesInOneProduct) {
  for (const std::string_view name : {"gate_f16_gelu_saved", "gate_relu_column_major", "experts_bf16_saved",
                                      "experts_interleaved_columns", "experts_u4", "experts_nvfp4"}) {
    SCOPED_TRACE(name);
    const Inputs inputs(named(name).sized({40, true}, packer_of(device())));
    EXPECT_GE(expect_right(inputs, {"^mma-128x128", "^swap/mma-128x(64|128)"}), 1);
  }
}

}  // namespace
}  // namespace gemmsmith::test
