// Grouped products. The host can read the ends, so each group is an ordinary region of the product.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "cpu/cpu_kernel.hpp"

namespace gemmsmith::detail::cpu {

/// The kernel for groups of up to `most` rows, columns or steps. The last class takes all that are left.
struct SizeClass {
  std::int64_t most;
  std::unique_ptr<RegionKernel> kernel;
};

/// Threads take whole groups when those are small, and share the large ones.
std::unique_ptr<Kernel> make_grouped_kernel(const Task& task, std::vector<SizeClass> classes,
                                            const ElementwiseKernels& elementwise, int threads);

/// The extent that the groups cut.
std::int64_t grouped_extent(const Geometry& geometry);

/// That of a group which is not empty, if the extent is shared evenly.
std::int64_t typical_group_size(const Geometry& geometry);

/// A product without groups, to choose and build a kernel for those of one size. It keeps the auxiliary operands.
Task single_group(const Task& task, std::int64_t size);

struct GroupedEstimate {
  int threads;
  double seconds;

  /// `group_seconds` is what one thread takes over a typical group.
  GroupedEstimate(const Request& request, double group_seconds);
};

/// The rejection of a family that leaves groups to the `groups` adapter.
inline constexpr std::string_view takes_single_groups = "it takes one group at a time, from the adapter for groups";

}  // namespace gemmsmith::detail::cpu
