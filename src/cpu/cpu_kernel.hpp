// What the CPU's families share: swapping A and B, the outputs that need no product, and a model of threads.
#pragma once

#include "backend/family.hpp"
#include "cpu/epilogue/tile_epilogue.hpp"
#include "cpu/region.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cpu {

class CpuKernel : public Kernel {
 public:
  CpuKernel(const Task& task, bool is_swapped, const ElementwiseKernels& elementwise, int threads);

  void run(const Geometry& geometry, const Arguments& arguments) const final;

 protected:
  [[nodiscard]] const KernelContext& context() const { return context_; }

 private:
  /// Both are already swapped as the context says.
  virtual void compute(const Geometry& geometry, const Arguments& arguments) const = 0;

  void run_oriented(const Geometry& geometry, const Arguments& arguments) const;

  KernelContext context_;
  int threads_;
};

/// A kernel that can also do one thread's part of a product that another kernel has cut up.
class RegionKernel : public CpuKernel {
 public:
  using CpuKernel::CpuKernel;

  /// Completes a region of D, whose sums have only the region's steps. `scratch` is thread_scratch().
  void run_region(const Geometry& geometry, const Arguments& arguments, std::int64_t matrix, const Region& region,
                  std::byte* scratch) const;

 protected:
  /// A compute() that gives each thread a part of a matrix, or whole ones.
  void compute_in_parts(const Geometry& geometry, const Arguments& arguments, int threads) const;

 private:
  /// All are already swapped as the context says.
  virtual void compute_region(const TileEpilogue& epilogue, const Arguments& arguments, const Region& region,
                              std::byte* scratch) const = 0;
};

/// What the families of such kernels have heard of.
inline constexpr Features region_features =
    dense_features.with(elementwise_features).with({Feature::groups, Feature::gather});

/// Kernels run along D's rows, so a column-major D is usually computed as its transpose.
inline bool has_contiguous_columns(const Layout& layout) { return layout.column_stride != 1 && layout.row_stride == 1; }

/// The start of part `index` when `extent` is cut into `parts` at multiples of `step`.
inline std::int64_t cut(std::int64_t extent, std::int64_t step, std::int64_t parts, std::int64_t index) {
  if (index == 0 || index == parts) return index == 0 ? 0 : extent;
  const std::int64_t steps = divide_up(extent, step);
  return std::min(extent, (steps / parts * index + steps % parts * index / parts) * step);
}

/// Parts of a region start at multiples of this, which every panel's width divides.
inline constexpr std::int64_t region_part_step = 64;

/// Cuts the longer of its rows and its columns. A part may be empty.
inline Region region_part(Region region, std::int64_t parts, std::int64_t index) {
  const bool cuts_rows = region.rows > region.columns;
  std::int64_t& extent = cuts_rows ? region.rows : region.columns;
  const std::int64_t first = cut(extent, region_part_step, parts, index);
  extent = cut(extent, region_part_step, parts, index + 1) - first;
  (cuts_rows ? region.row : region.column) += first;
  return region;
}

// The cost models' machine. Only the ratios matter to a choice.
inline constexpr double cycles_per_second = 3e9;
inline constexpr double memory_bytes_per_cycle = 6;

inline double cycles_to_engage(int threads) { return threads == 1 ? 0 : 4000 + 600 * threads; }

/// Fewer threads than allowed are faster when `cycles` of work, which can be cut into `parts`, are few.
inline int threads_for(double cycles, std::int64_t parts, int allowed) {
  auto threads = static_cast<int>(std::clamp<std::int64_t>(parts, 1, allowed));
  const auto time = [&](int count) { return cycles / count + cycles_to_engage(count); };
  while (threads > 1 && time(threads / 2) < time(threads)) threads /= 2;
  return threads;
}

/// For integers whose whole sum needs s64: how many steps of it surely fit s32, or 0 if too few do to be of use.
std::int64_t s32_chunk_depth(const Task& task);

/// Integer sums are exact, so all their kernels agree.
inline constexpr SummationOrder exact_order = 1;

/// The order of a chain of multiply-adds that restarts after at most `k_block` steps.
inline SummationOrder order_of(const Microkernel& kernel, int set_rank, std::int64_t k_block) {
  if (is_integer(static_cast<DType>(kernel.accumulator_type))) return exact_order;
  return mix(mix(static_cast<std::uint64_t>(set_rank) + 1, kernel.a_format), static_cast<std::uint64_t>(k_block));
}

}  // namespace gemmsmith::detail::cpu
