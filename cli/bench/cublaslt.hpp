// The constants of cuBLASLt that are used here. tests/cuda_abi_test.cpp compares them with cublasLt.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gemmsmith::cli::cublaslt {

enum class Data : int { f32 = 0, f64 = 1, f16 = 2, c64 = 4, c128 = 5, bf16 = 14 };
enum class Compute : int { f32 = 68, f64 = 70, f32_as_f16 = 74, f32_as_bf16 = 75, f32_as_tf32 = 77 };
enum class Operation : int { none = 0, transpose = 1, conjugate_transpose = 2 };
enum class ProductAttribute : int { first_operation = 3, second_operation = 4 };
enum class LayoutAttribute : int { batch_count = 5, batch_stride = 6 };
enum class PreferenceAttribute : int { max_workspace_bytes = 1 };

struct Suggestion {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

}  // namespace gemmsmith::cli::cublaslt
