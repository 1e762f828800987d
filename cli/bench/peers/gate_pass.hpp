// The element-wise pass that a program on cuBLAS runs after its product: D = silu(D) * gate.
#pragma once

#include <cstdint>

#include "cuda/runtime/driver.hpp"
#include "gemmsmith/layout.hpp"

namespace gemmsmith::cli {

class GatePass {
 public:
  /// Compiles the kernel for f16 or bf16, from sm_90 on. The device's context must be current.
  explicit GatePass(DType type);

  /// Both arrays are aligned to 16 bytes, and `count` is a multiple of eight.
  void run(void* d, const void* gate, std::int64_t count, void* stream) const;

 private:
  detail::cuda::Handle function_ = nullptr;
};

}  // namespace gemmsmith::cli
