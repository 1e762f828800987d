// How a kernel or an adapter carves up the workspace: its own regions first, and the rest for its inner product.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/family.hpp"

namespace gemmsmith::detail::cuda {

/// The most that a plan takes for partial sums, unless its reproducibility decides how k is cut.
inline constexpr std::size_t max_partial_sum_bytes = std::size_t{32} << 20U;

class WorkspaceLayout {
 public:
  /// Regions start on cache lines, though the workspace need not.
  static constexpr std::size_t alignment = 128;

  struct Region {
    std::size_t offset = 0;

    [[nodiscard]] std::byte* in(Memory workspace) const {
      std::byte* const start = address(workspace);
      return start + (0 - reinterpret_cast<std::uintptr_t>(start)) % alignment + offset;
    }
  };

  Region reserve(std::size_t bytes) {
    const Region region{used_};
    used_ += (bytes + alignment - 1) / alignment * alignment;
    return region;
  }

  [[nodiscard]] std::size_t bytes() const { return used_ == 0 ? 0 : used_ + alignment; }
  [[nodiscard]] Memory rest_of(Memory workspace) const { return address(workspace) + bytes(); }

 private:
  std::size_t used_ = 0;
};

/// A layout of one region, which is Region{}.
inline WorkspaceLayout one_region(std::size_t bytes) {
  WorkspaceLayout layout;
  layout.reserve(bytes);
  return layout;
}

}  // namespace gemmsmith::detail::cuda
