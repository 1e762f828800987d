// The tensor cores as one warp uses them, for 16-bit inputs.
#pragma once

#include "cuda/common/device/elements.cuh"

namespace gemmsmith::detail::cuda {

/// Four 8x8 matrices from shared memory. Each eight lanes give the addresses of the rows of one.
template <bool IsTransposed = false>
void load_matrices(unsigned (&registers)[4], unsigned address) {
#define LOAD(form)                                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"       \
               : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3]) \
               : "r"(address)                                                                   \
               : "memory")
  if constexpr (!IsTransposed) LOAD("");
  if constexpr (IsTransposed) LOAD(".trans");
#undef LOAD
}

/// Adds a 16x16 by 16x8 product to a lane's four accumulators. `a` is four registers, and `b` two.
template <int Input>
// NOLINTNEXTLINE(readability-non-const-parameter): the instruction writes them.
void multiply_halves(float* accumulators, const unsigned* a, const unsigned* b) {
#define MULTIPLY(type)                                                                             \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                       \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                       \
      : "+f"(accumulators[0]), "+f"(accumulators[1]), "+f"(accumulators[2]), "+f"(accumulators[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (Input == f16) MULTIPLY("f16");
  if constexpr (Input == bf16) MULTIPLY("bf16");
#undef MULTIPLY
}

}  // namespace gemmsmith::detail::cuda
