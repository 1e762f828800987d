// Writes one variant of each CUDA kernel file and main loop into a folder, for clang-tidy.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/harness/cuda_variants.hpp"
#include "tests/harness/expert_forms.hpp"
#include "tests/harness/formulas.hpp"

int main(int count, char** arguments) try {
  using namespace gemmsmith::test;
  const std::filesystem::path folder = count > 1 ? arguments[1] : ".";
  std::filesystem::create_directories(folder);
  const auto write = [&](const gemmsmith::detail::cuda::KernelSource& source) {
    std::ofstream(folder / (kind_of(source) + ".cu")) << source.text();
  };
  for (const auto& source : pass_sources()) write(source);
  for (const ExpertForm& form : all_expert_forms()) {
    for (const auto& source : untuned_sources(form.sized({200, true}, packed_for_cuda), gemmsmith::detail::cuda::h100))
      write(source);
  }
  for (const FormulaForm& form : all_formulas()) {
    for (const auto& [source, variant] : variants_of(form.padded(2048, 2048, 2048), gemmsmith::detail::cuda::h100)) {
      if (!variant.tuning_only || source.name != "hopper_product" || source.constant("uses_mma") != 0) write(source);
    }
  }
  for (const auto& [source, variant] :
       variants_of(Form{.a = gemmsmith::DType::f16}.tight(9, 9, 1, {999}), gemmsmith::detail::cuda::h100)) {
    if (source.name == "outer_product" || source.name == "tiny_product") write(source);
  }
  gemmsmith::Problem slender = Form{}.tight(4, 4, 32768);
  slender.d_triangle = gemmsmith::Triangle::lower;
  slender.d_is_mirrored = true;
  for (const auto& [source, variant] : variants_of(slender, gemmsmith::detail::cuda::h100)) write(source);
  for (const Form& form : all_forms()) {
    for (const auto& [source, variant] : variants_of(form.tight(256, 255, 32768), gemmsmith::detail::cuda::h100)) {
      if (!variant.tuning_only) write(source);
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
