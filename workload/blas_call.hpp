// A product in the words of hipblaslt-bench, which TunableOp's keys are translated into too.
//
// Such a call is column-major, and PyTorch makes it with its own operands swapped. Reading swaps them back, so that m
// is the call's N, which counts a linear layer's tokens, A is the call's B, and D is row-major.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "workload/workload.hpp"

namespace gemmsmith::workload {

class BlasCall {
 public:
  using Field = std::pair<std::string, std::string>;

  /// Keys match whatever their case.
  void set(std::string_view key, std::string value);
  /// In lower case. A field that is absent or empty gives `fallback`.
  [[nodiscard]] std::string get(std::string_view key, std::string_view fallback = {}) const;
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }

 private:
  std::vector<Field> fields_;
};

/// Unknown keys are ignored.
Entry entry_of(const BlasCall& call);

/// Nothing if no call describes the problem.
std::optional<BlasCall> call_of(const Entry& entry);

struct BlasType {
  DType type;
  std::string_view hipblaslt;
  std::string_view pytorch;  ///< Empty if TunableOp has no such type.
};
inline constexpr BlasType blas_types[] = {
    {DType::f32, "f32_r", "float"},
    {DType::f64, "f64_r", "double"},
    {DType::f16, "f16_r", "Half"},
    {DType::bf16, "bf16_r", "BFloat16"},
    {DType::c64, "f32_c", "c10::complex<float>"},
    {DType::c128, "f64_c", "c10::complex<double>"},
    {DType::e4m3fnuz, "f8_fnuz_r", "Float8_e4m3fnuz"},
    {DType::e5m2fnuz, "bf8_fnuz_r", "Float8_e5m2fnuz"},
    {DType::e4m3, "f8_r", "Float8_e4m3fn"},
    {DType::e5m2, "bf8_r", "Float8_e5m2"},
    {DType::e2m1, "f4_r", ""},
    {DType::s8, "i8_r", ""},
    {DType::s32, "i32_r", ""},
};

}  // namespace gemmsmith::workload
