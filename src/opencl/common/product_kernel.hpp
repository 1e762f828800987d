// Launches any of the kernels that cut a product into tiles, with the passes before and after it.
#pragma once

#include <memory>
#include <vector>

#include "backend/family.hpp"
#include "opencl/runtime/context.hpp"

namespace gemmsmith::detail::opencl {

/// What is compiled in, besides the task.
struct Shape {
  int tile_m = 0;
  int tile_n = 0;
  int depth = 0;  ///< A part of k is a multiple of this.
  /// The work-items, or sub-groups, down and across the tile. The skinny kernel's go down k.
  int items_down = 0;
  int items_across = 0;
};

struct Settings {
  Shape shape;
  int parts = 1;  ///< Of k.
  int band = 1;
  int max_groups = 1;
  std::int64_t part_depth = 0;  ///< Unless 0, the length of the parts that k is summed in, split or not.
};

/// The tiles of all the matrices. Where groups cut m or n, a tile that several share counts for each, so this is a
/// bound.
std::int64_t tile_slots(const Geometry& geometry, const Shape& shape);

std::size_t workspace_bytes(const Task& task, const Settings& settings);

/// The programs that a kernel for these settings needs besides its main one.
std::vector<KernelSource> helper_sources(const Task& task, const Settings& settings, const Hardware& hardware);

std::unique_ptr<Kernel> make_product_kernel(Context& context, const Task& task, const Settings& settings,
                                            const KernelSource& main);

}  // namespace gemmsmith::detail::opencl
