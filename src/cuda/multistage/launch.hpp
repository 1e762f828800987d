// One configuration of the multistage kernel, and its launch.
#pragma once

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
  // These are not compiled in.
  int parts;
  int max_blocks;
};

std::int64_t tile_count(const Task& task, const Shape& shape);
Stores stores_for(const Geometry& geometry);
/// The partial sums, if k is split.
std::size_t workspace_bytes(const Task& task, const Settings& settings);

KernelSource source_for(const Task& task, const Settings& settings);
std::unique_ptr<Kernel> make_kernel(Gpu& gpu, const Task& task, const Settings& settings);

}  // namespace gemmsmith::detail::cuda::multistage
