// The pass that copies A, B or both into the workspace, in one launch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "cuda/adapters/device/repack.hpp"
#include "cuda/common/costs.hpp"
#include "cuda/common/workspace.hpp"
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

/// An input is given as `count` lines of `k` elements: A, or the transpose of B. A broadcast matrix is copied once.
class InputCopy {
 public:
  InputCopy(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch, const CopyForm& form);

  /// For a run that differs from the plan. Keeps the copy's leading dimension and its kernel.
  void resize(const Layout& lines, std::int64_t count, std::int64_t k, const Batch& batch);

  [[nodiscard]] std::int64_t tiles() const { return tiles_across() * tiles_down() * distinct_.count(); }
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] double microseconds(const PassCosts& costs) const;
  /// The layout of the copy, and its k.
  [[nodiscard]] Layout lines() const;
  [[nodiscard]] std::int64_t depth() const;

  [[nodiscard]] DType source_type() const { return original_.type; }
  [[nodiscard]] const CopyForm& form() const { return form_; }
  [[nodiscard]] bool transposes() const { return transposes_; }
  [[nodiscard]] repack::Job job(ConstMemory original, std::byte* copy) const;

 private:
  [[nodiscard]] repack::Tile tile() const;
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

class InputCopies {
 public:
  InputCopies(const Geometry& geometry, const CopyForm& a, const CopyForm& b);

  [[nodiscard]] InputCopies resized(const Geometry& geometry) const;
  /// Whether the kernel can count the tiles.
  [[nodiscard]] bool is_possible() const;
  /// Of the one region that holds them.
  [[nodiscard]] std::size_t bytes() const { return a_bytes() + (b_ ? b_->bytes() : 0); }
  [[nodiscard]] double seconds(const PassCosts& costs) const;
  /// Puts the copies in the place of the originals.
  void substitute(Geometry& geometry) const;

  [[nodiscard]] KernelSource source() const;
  /// Queues the copying, and points the arguments at the copies. Unless `skip_flag` is null or k is 0, it is written,
  /// and raised if pieces lose a bit.
  void launch(const Function& function, Arguments& arguments, std::byte* region, std::byte* skip_flag,
              int max_blocks) const;

 private:
  [[nodiscard]] std::size_t a_bytes() const { return a_ ? a_->bytes() : 0; }
  [[nodiscard]] std::int64_t tiles() const { return (a_ ? a_->tiles() : 0) + (b_ ? b_->tiles() : 0); }

  std::optional<InputCopy> a_;
  std::optional<InputCopy> b_;
};

}  // namespace gemmsmith::detail::cuda
