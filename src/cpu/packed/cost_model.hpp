// Predicts the time of the packed kernel.
#pragma once

#include "cpu/packed/packed_kernel.hpp"

namespace gemmsmith::detail::cpu {

/// With at most this many columns, all of B is packed for a long stretch of k, and A streams past it once.
inline constexpr std::int64_t skinny_columns = 64;

/// For one task, with A and B swapped or not, under different settings.
class PackedCostModel {
 public:
  PackedCostModel(const Task& task, const Microkernel& kernel, bool is_swapped);

  [[nodiscard]] bool is_skinny() const { return n_ <= skinny_columns; }
  [[nodiscard]] std::int64_t columns() const { return n_; }

  [[nodiscard]] double seconds(const PackedSettings& settings) const;

  /// Fewer threads than allowed are faster when the work is small.
  [[nodiscard]] PackedSettings best_threads(const Blocking& blocking, int allowed) const;

  /// Whether threads can share panels at all.
  [[nodiscard]] bool may_share_panels() const { return matrices_ == 1 && !is_skinny(); }

 private:
  const Microkernel& kernel_;
  bool is_swapped_;
  bool is_triangular_;
  std::int64_t m_;
  std::int64_t n_;
  std::int64_t k_;
  std::int64_t matrices_;
  // For each element.
  double a_cycles_;
  double b_cycles_;
  double d_cycles_;
};

}  // namespace gemmsmith::detail::cpu
