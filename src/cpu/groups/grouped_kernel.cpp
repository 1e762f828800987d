#include "cpu/groups/grouped_kernel.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "cpu/runtime/thread_pool.hpp"

namespace gemmsmith::detail::cpu {
namespace {

struct Group {
  std::int64_t number;
  Region region;
  const RegionKernel* kernel;
  std::int64_t first_job;
  std::int64_t parts;
};

/// In multiply-adds. Reading an operand takes about as long as multiplying it by this many more lines.
double work_of(const Region& region) {
  constexpr std::int64_t reading = 8;
  return static_cast<double>(region.rows + reading) * static_cast<double>(region.columns + reading) *
         static_cast<double>(region.depth + reading);
}

class GroupedKernel final : public CpuKernel {
 public:
  GroupedKernel(const Task& task, std::vector<SizeClass> classes, const ElementwiseKernels& elementwise, int threads)
      : CpuKernel(task, false, elementwise, threads),
        classes_(std::move(classes)),
        ends_index_(task.formula.index_of(Role::group_ends)),
        threads_(groups_share_bytes(task) ? 1 : threads) {}

 private:
  /// Two groups may then write the halves of one byte.
  static bool groups_share_bytes(const Task& task) {
    const std::int64_t stride = task.grouping == Grouping::m ? task.d.row_stride : task.d.column_stride;
    return is_four_bits(task.d.type) && task.grouping != Grouping::k && stride % 2 != 0;
  }

  void compute(const Geometry& geometry, const Arguments& arguments) const override {
    const std::byte* const ends = address(arguments.auxiliaries[ends_index_].memory);
    const std::int64_t extent = grouped_extent(geometry);
    std::array<Group, 128> round;
    std::size_t count = 0;
    for (std::int64_t number = 0, first = 0; number < geometry.batch[0]; ++number) {
      const std::int64_t size = std::clamp(index_at(ends, number), first, extent) - first;
      if (size != 0 || geometry.grouping == Grouping::k) round[count++] = group_of(geometry, number, first, size);
      first += size;
      if (count == round.size() || number + 1 == geometry.batch[0])
        multiply(geometry, arguments, std::span(round).first(std::exchange(count, 0)));
    }
  }

  [[nodiscard]] Group group_of(const Geometry& geometry, std::int64_t number, std::int64_t first,
                               std::int64_t size) const {
    Region region{0, geometry.m, 0, geometry.n, 0, geometry.k};
    (geometry.grouping == Grouping::m   ? region.row
     : geometry.grouping == Grouping::n ? region.column
                                        : region.step) = first;
    (geometry.grouping == Grouping::m   ? region.rows
     : geometry.grouping == Grouping::n ? region.columns
                                        : region.depth) = size;
    const auto own =
        std::find_if(classes_.begin(), classes_.end() - 1, [&](const SizeClass& one) { return size <= one.most; });
    return {number, region, own->kernel.get(), 0, 1};
  }

  void multiply(const Geometry& geometry, const Arguments& arguments, std::span<Group> groups) const {
    double total = 0;
    for (const Group& group : groups) total += work_of(group.region);
    // The largest go first, so that no thread is left with one at the end.
    if (threads_ > 1)
      std::ranges::sort(groups, std::greater(), [](const Group& group) { return work_of(group.region); });
    std::int64_t jobs = 0;
    for (Group& group : groups) {
      if (threads_ > 1) group.parts = std::max(std::lround(2 * threads_ * work_of(group.region) / total), 1L);
      group.first_job = std::exchange(jobs, jobs + group.parts);
    }
    parallel_for(jobs, threads_, [&](std::int64_t job, std::byte* scratch) {
      const Group& group = *std::prev(std::ranges::upper_bound(groups, job, {}, &Group::first_job));
      const Region region = region_part(group.region, group.parts, job - group.first_job);
      if (region.rows != 0 && region.columns != 0)
        group.kernel->run_region(geometry, arguments, group.number, region, scratch);
    });
  }

  std::vector<SizeClass> classes_;
  int ends_index_;
  int threads_;
};

}  // namespace

std::unique_ptr<Kernel> make_grouped_kernel(const Task& task, std::vector<SizeClass> classes,
                                            const ElementwiseKernels& elementwise, int threads) {
  return std::make_unique<GroupedKernel>(task, std::move(classes), elementwise, threads);
}

std::int64_t grouped_extent(const Geometry& geometry) {
  return geometry.grouping == Grouping::m ? geometry.m : geometry.grouping == Grouping::n ? geometry.n : geometry.k;
}

std::int64_t typical_group_size(const Geometry& geometry) {
  return divide_up(grouped_extent(geometry), std::max<std::int64_t>(geometry.batch[0], 1));
}

Task single_group(const Task& task, std::int64_t size) {
  Task single = task;
  (task.grouping == Grouping::m ? single.m : task.grouping == Grouping::n ? single.n : single.k) = size;
  single.grouping = Grouping::none;
  // Kernels take a single matrix to start on a whole byte.
  const auto splits_bytes = [](const Layout& layout) {
    return is_four_bits(layout.type) && layout.batch_strides[0] % 2 != 0;
  };
  single.batch = splits_bytes(task.a) || splits_bytes(task.b) ? 2 : 1;
  return single;
}

GroupedEstimate::GroupedEstimate(const Request& request, double group_seconds) {
  const Task& task = request.task;
  const std::int64_t groups =
      task.grouping == Grouping::k ? task.batch[0] : std::min(task.batch[0], grouped_extent(task));
  const double cycles = static_cast<double>(groups) * group_seconds * cycles_per_second;
  threads = threads_for(cycles, request.limits.processors, request.limits.processors);
  seconds = (cycles / threads + cycles_to_engage(threads)) / cycles_per_second;
}

}  // namespace gemmsmith::detail::cpu
