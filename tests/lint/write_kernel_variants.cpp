// Writes one variant of each CUDA kernel file into a folder, for clang-tidy.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/support/cuda_variants.hpp"
#include "tests/support/forms.hpp"

int main(int count, char** arguments) try {
  using namespace gemmsmith::test;
  const std::filesystem::path folder = count > 1 ? arguments[1] : ".";
  std::filesystem::create_directories(folder);
  for (const Form& form : all_forms()) {
    for (const auto& [source, variant] : variants_of(form.tight(2048, 2047, 2048), gemmsmith::detail::cuda::h100)) {
      if (!variant.tuning_only) std::ofstream(folder / std::string(source.name).append(".cu")) << source.text();
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
