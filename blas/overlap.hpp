// Whether C shares memory with A or B. The standard forbids that, but OpenBLAS computes C += C * B and programs use it.
#pragma once

#include <cstdint>

#include "blas/gemm_call.hpp"

namespace gemmsmith::blas {

/// A matrix in memory: `runs` contiguous runs of `length` bytes, `pitch` bytes apart. It is not empty.
struct Storage {
  std::uintptr_t start;
  std::int64_t runs;
  std::int64_t length;
  std::int64_t pitch;

  Storage(const GemmCall& call, DType type, const Operand& operand, std::int64_t rows, std::int64_t columns)
      : start(reinterpret_cast<std::uintptr_t>(operand.data)),
        runs(call.has_contiguous_rows(operand) ? rows : columns),
        length((call.has_contiguous_rows(operand) ? columns : rows) * element_bytes(type)),
        pitch(operand.leading * element_bytes(type)) {}

  [[nodiscard]] std::uintptr_t end() const { return start + static_cast<std::uintptr_t>((runs - 1) * pitch + length); }
};

/// Exact for blocks of one array, which interleave in most of LAPACK's calls. Other matrices that interleave are taken
/// to overlap.
inline bool overlap(const Storage& one, const Storage& other) {
  if (one.end() <= other.start || other.end() <= one.start) return false;
  if (one.pitch != other.pitch) return true;
  const bool is_first = one.start < other.start;
  const auto distance = static_cast<std::int64_t>(is_first ? other.start - one.start : one.start - other.start);
  const std::int64_t shift = distance % one.pitch;
  return shift < (is_first ? one.length : other.length) || shift + (is_first ? other.length : one.length) > one.pitch;
}

/// For one matrix, with no extent of 0.
inline bool overwrites_inputs(const GemmCall& call) {
  const Storage c(call, call.output, call.result(), call.m, call.n);
  return overlap(c, {call, call.input, call.a, call.m, call.k}) ||
         overlap(c, {call, call.input, call.b, call.k, call.n});
}

/// Copies of the inputs that C overlaps. It points the call at them, and must outlive its use.
class InputCopies {
 public:
  /// If there is no memory for a copy, that input stays as it is and is_complete() is false.
  explicit InputCopies(GemmCall& call);
  ~InputCopies();
  InputCopies(const InputCopies&) = delete;
  InputCopies& operator=(const InputCopies&) = delete;

  [[nodiscard]] bool is_complete() const { return is_complete_; }

 private:
  void* copy_if_overwritten(const GemmCall& call, Operand& input, std::int64_t rows, std::int64_t columns);

  bool is_complete_ = true;
  void* a_;
  void* b_;
};

}  // namespace gemmsmith::blas
