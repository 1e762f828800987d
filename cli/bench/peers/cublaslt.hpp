// The constants of cuBLASLt that are used here. tests/cuda/abi_test.cpp compares them with cublasLt.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gemmsmith::cli::cublaslt {

enum class Data : int {
  f32 = 0,
  f64 = 1,
  f16 = 2,
  s8 = 3,
  c64 = 4,
  c128 = 5,
  s32 = 10,
  bf16 = 14,
  e4m3 = 28,
  e5m2 = 29
};
enum class Compute : int { f32 = 68, f64 = 70, s32 = 72, f32_as_f16 = 74, f32_as_bf16 = 75, f32_as_tf32 = 77 };
enum class Operation : int { none = 0, transpose = 1, conjugate_transpose = 2 };
enum class ProductAttribute : int {
  first_operation = 3,
  second_operation = 4,
  epilogue = 7,
  bias = 8,
  first_scale = 17,
  second_scale = 18,
  fast_accumulation = 25,
  first_scale_mode = 31,
  second_scale_mode = 32
};
enum class ScaleMode : int { scalar = 0, outer_vector = 3, runs_of_128 = 4, blocks_of_128 = 5 };
inline constexpr std::uint32_t bias_epilogue = 4;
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
