// Writes one variant of each CUDA kernel file and main loop into a folder, for clang-tidy.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "cuda/convert/converter.hpp"
#include "tests/harness/cuda_variants.hpp"
#include "tests/harness/formulas.hpp"

int main(int count, char** arguments) try {
  using namespace gemmsmith::test;
  const std::filesystem::path folder = count > 1 ? arguments[1] : ".";
  std::filesystem::create_directories(folder);
  const auto write = [&](const gemmsmith::detail::cuda::KernelSource& source) {
    std::string name(source.name);
    for (const auto& [constant, value] : source.constants) {
      if (constant == "method" || constant == "unit" || constant == "weight_bits" || constant == "multiplies_by_warps")
        name += "-" + std::to_string(std::min(value, 4));
    }
    std::ofstream(folder / (name + ".cu")) << source.text();
  };
  write(gemmsmith::detail::cuda::converter_source(
      {.to = {.type = gemmsmith::DType::s4}, .scale = gemmsmith::detail::Auxiliary{}}));
  for (const FormulaForm& form : all_formulas()) {
    for (const auto& [source, variant] : variants_of(form.padded(2048, 2048, 2048), gemmsmith::detail::cuda::h100)) {
      if (!variant.tuning_only || source.name != "hopper_product" || source.constant("multiplies_by_warps") != 0)
        write(source);
    }
  }
  for (const Form& form : all_forms()) {
    for (const auto& [source, variant] : variants_of(form.tight(256, 255, 32768), gemmsmith::detail::cuda::h100)) {
      if (!variant.tuning_only) write(source);
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
