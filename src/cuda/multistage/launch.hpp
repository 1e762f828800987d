// One configuration of the multistage kernel, and its launch.
#pragma once

#include <algorithm>
#include <memory>

#include "backend/family.hpp"
#include "cuda/multistage/device/shape.hpp"
#include "cuda/runtime/gpu.hpp"

namespace gemmsmith::detail::cuda::multistage {

struct Settings {
  Shape shape;
  short blocks_per_multiprocessor;
  bool accumulates_in_f16;
  bool has_tall_f64_mma;
  bool reduces_in_cluster;  ///< Else a second kernel adds up the parts of k, if there are several.
  // These are not compiled in.
  int parts;
  int max_blocks;

  [[nodiscard]] int cluster() const { return reduces_in_cluster ? parts : 1; }
  [[nodiscard]] bool has_second_kernel() const { return parts > 1 && !reduces_in_cluster; }
  /// Of a block that takes so many k-tiles.
  [[nodiscard]] int shared_bytes(std::int64_t k_tiles) const {
    return std::max(shape.shared_bytes(k_tiles), reduces_in_cluster ? shape.cluster_reduction_bytes(parts) : 0);
  }
};

std::int64_t tile_count(const Task& task, const Shape& shape);
Stores stores_for(const Geometry& geometry);
/// The partial sums for a second kernel.
std::size_t workspace_bytes(const Task& task, const Settings& settings);

KernelSource source_for(const Task& task, const Settings& settings);
std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings);

}  // namespace gemmsmith::detail::cuda::multistage
