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
  int k_slices = 1;      ///< Summed side by side in one block. Only `one` may have several.
  bool narrows = false;  ///< Each launch may take fewer columns, so that its waves are full.

  bool operator==(const Tile&) const = default;
};

/// Wide tiles and others have kernels of their own, which differ in their threads and registers.
inline int least_width(const Tile& tile) {
  return !tile.narrows ? tile.n : tile.m > 128 ? 104 : tile.n > 128 ? 136 : 32;
}

/// What is compiled in, besides types, layouts and the formula.
struct Variant {
  Tile tile;
  Cluster cluster{};
  /// How many blocks fit on a multiprocessor. With room to spare, the next kernel's move in before this one's have
  /// left.
  int occupancy = 1;

  bool operator==(const Variant&) const = default;
};

/// What decides a product's variants and costs. It is worked out once for all of them.
struct Kind {
  MainLoop main_loop;
  /// A dense product in the plain or the transposing loop, without a gate, a triangle or an output scale. Most products
  /// are, so they have variants, coefficients and a correction of their own.
  bool is_ordinary;

  explicit Kind(const Task& task);
};

/// An untuned plan chooses among these few, so that a program compiles few kernels.
std::span<const Variant> untuned_variants(const Task& task, const Kind& kind);
std::span<const Variant> tuning_variants(const Task& task, const Kind& kind);

}  // namespace gemmsmith::detail::cuda::hopper
