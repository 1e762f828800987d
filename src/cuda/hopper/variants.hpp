// The compiled variants of the Hopper kernel.
#pragma once

#include <cstdint>
#include <span>

#include "cuda/hopper/device/shape.hpp"
#include "problem/task.hpp"

namespace gemmsmith::detail::cuda::hopper {

enum class Consumers : std::uint8_t { one, cooperative, pingpong };
/// Blocks along m share their loads of B, those along n their loads of A, and those along k a tile.
struct Cluster {
  int m = 1;
  int n = 1;
  int k = 1;

  bool operator==(const Cluster&) const = default;
};

/// With a gate of B, `n` counts the gates and the values. A gate of A doubles the rows.
struct Tile {
  int m;
  int n;
  Consumers consumers;
  int k_slices = 1;  ///< Summed side by side in one block. Only `one` may have several.

  bool operator==(const Tile&) const = default;
};

/// What is compiled in, besides types, layouts and the formula.
struct Variant {
  Tile tile;
  Cluster cluster{};
  /// How many blocks fit on a multiprocessor. With room to spare, the next kernel's move in before this one's have
  /// left.
  int occupancy = 1;

  bool operator==(const Variant&) const = default;
};

/// An untuned plan chooses among these few, so that a program compiles few kernels.
std::span<const Variant> untuned_variants(const Task& task);
std::span<const Variant> tuning_variants(const Task& task);

}  // namespace gemmsmith::detail::cuda::hopper
