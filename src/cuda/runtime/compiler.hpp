// Compiles the embedded kernel files with NVRTC. None of this needs a GPU.
#pragma once

#include <cstdint>
#include <string>

#include "cuda/runtime/kernel_source.hpp"

namespace gemmsmith::detail::cuda {

struct Compilation {
  std::string binary;
  std::string report;  ///< What ptxas said of registers, spills and lost performance.
};

/// Changes with the source of any CUDA kernel.
std::uint64_t source_identity();

/// Names the compiler and its version. Throws Status::unavailable if NVRTC is not installed.
const std::string& compiler_name();

/// Throws Status::unavailable unless NVRTC is installed and knows this architecture.
void check_target(int capability);

/// `text` may include the embedded files. `label` names it in an error. `capability` is 90 for an H100.
Compilation compile(const std::string& text, const std::string& label, int capability);
inline Compilation compile(const KernelSource& source, int capability) {
  return compile(source.text(), source.label(), capability);
}

/// What the disk cache knows the binary by.
std::string cache_key(const KernelSource& source, int capability);

}  // namespace gemmsmith::detail::cuda
