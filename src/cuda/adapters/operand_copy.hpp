// One factor's copy in the workspace.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/family.hpp"
#include "cuda/runtime/gpu.hpp"

namespace gemmsmith::detail::cuda {

struct CopyForm {
  bool is_copied;
  DType type;
  bool is_k_major;
  bool is_split = false;  ///< Each f32 becomes three bf16 pieces. Needs `is_k_major`.

  [[nodiscard]] bool is_same_as(const CopyForm& other) const {
    return is_copied == other.is_copied && (!is_copied || (type == other.type && is_k_major == other.is_k_major));
  }
};

/// A factor is given as `count` lines of `k` elements: A, or the transpose of B. A broadcast matrix is copied once.
class OperandCopy {
 public:
  OperandCopy(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch, const CopyForm& form);

  /// For a run that differs from the plan. Keeps the copy's leading dimension and its kernel.
  void resize(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch);

  /// Whether the kernel can count the tiles.
  [[nodiscard]] bool is_possible() const;
  /// A multiple of 128.
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] double seconds(const Hardware& hardware) const;
  /// The layout of the copy, and its k.
  [[nodiscard]] Layout lines() const;
  [[nodiscard]] std::int64_t depth() const;

  [[nodiscard]] KernelSource source() const;
  /// Queues the copying into the bytes() that start at `room`, and returns the address of the copy.
  const void* launch(const Function& function, ConstMemory original, std::byte* room, int max_blocks,
                     Handle stream) const;

 private:
  [[nodiscard]] std::int64_t padded_columns() const;
  [[nodiscard]] std::int64_t tiles_across() const;
  [[nodiscard]] std::int64_t tiles_down() const;

  CopyForm form_;
  // The original, turned so that its rows become the copy's.
  Layout original_;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  Batch distinct_;
  std::int64_t pitch_ = 0;
  bool transposes_ = false;
};

}  // namespace gemmsmith::detail::cuda
