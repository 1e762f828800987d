// Which widths of a narrowing tile are worth trying for a product.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "cuda/hopper/settings.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// For a fixed tile, only its own.
class WidthChoices {
 public:
  struct Choice {
    int width;
    bool may_split;  ///< The others make sense only if each tile has the whole of k.
    bool is_for_tuner;
  };

  /// `settings` has the widest shape.
  WidthChoices(const Geometry& geometry, const Settings& settings);

  [[nodiscard]] std::span<const Choice> all() const { return std::span(choices_).first(count_); }

 private:
  void add(std::int64_t columns, bool may_split, bool is_for_tuner);

  Widths widths_;
  std::array<Choice, 12> choices_{};
  std::size_t count_ = 0;
};

}  // namespace gemmsmith::detail::cuda::hopper
