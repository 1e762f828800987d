#include "cuda/hopper/settings.hpp"

#include <algorithm>

#include <limits>

#include "cuda/common/alignment.hpp"
#include "cuda/runtime/counter_pool.hpp"
#include "problem/types.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

void choose_split(Schedule& schedule, unsigned split) {
  const unsigned tiles = schedule.whole_tiles;
  const unsigned left_over = tiles % schedule.workers;
  if (split == unsplit || left_over == 0) return;
  const unsigned split_tiles = left_over + (split == streamed && tiles > schedule.workers ? schedule.workers : 0);
  const unsigned split_workers = split == streamed ? schedule.workers : left_over * split;
  const std::uint64_t k_tiles = std::uint64_t{split_tiles} * schedule.k_tiles;
  if (split_workers > schedule.workers || k_tiles < split_workers ||
      k_tiles * split_workers > std::numeric_limits<unsigned>::max())
    return;
  schedule.whole_tiles -= split_tiles;
  schedule.split_tiles = split_tiles;
  schedule.split_workers = split_workers;
}

/// L2 serves the like requests of neighbouring multiprocessors at once, unless they are multicast. So in a single wave,
/// where L2 can be the limit, neighbouring workers share the input that they would load more of alone.
void share_between_neighbours(Schedule& schedule, const Shape& shape) {
  const int of_a = shape.cluster_n == 1 ? shape.tile_m : 0;
  const int of_b = shape.cluster_m == 1 ? shape.tile_n : 0;
  if (4 * std::min(of_a, of_b) >= 3 * std::max(of_a, of_b)) return;
  schedule.groups_are_columns = of_a > of_b;
  schedule.raster_group = std::max(1U, of_a > of_b ? schedule.tile_columns : schedule.tile_rows);
}

}  // namespace

Schedule make_schedule(const Geometry& geometry, const Settings& settings) {
  const Shape& shape = settings.shape;
  Schedule schedule = order_tiles(geometry, shape.tile_m * shape.cluster_m, shape.tile_n * shape.cluster_n,
                                  settings.workers, settings.triangle, settings.order);
  schedule.k_tiles = static_cast<unsigned>(divide_up(geometry.k, shape.k_tile_depth(bytes_of(geometry.b.type))));
  if (schedule.whole_tiles <= schedule.workers && settings.split == unsplit && shape.multicast_blocks() <= 2 &&
      settings.order == TileOrder{} && settings.triangle == Triangle::none && geometry.grouping == Grouping::none)
    share_between_neighbours(schedule, shape);
  choose_split(schedule, settings.split);
  schedule.workers = std::clamp(std::max(schedule.whole_tiles, schedule.split_workers), 1U, schedule.workers);
  return schedule;
}

std::uint8_t usual_prefetch(const Geometry& geometry, const Settings& settings, const Schedule& schedule,
                            const Hardware& hardware) {
  if (geometry.grouping != Grouping::none || settings.shape.gathered != no_input || settings.shape.main_loop == cutting)
    return 0;
  // A block's own loads queue behind its prefetches, so it asks only for what fits in the pause between two kernels.
  // If it finds room early it has longer, but takes bandwidth from the kernel ahead, which a skinny one needs.
  const auto blocks = static_cast<int>(schedule.workers) * settings.shape.cluster();
  const bool starts_early = 3 * blocks <= 2 * settings.occupancy * hardware.multiprocessors;
  if (!starts_early) return prefetch_sizes[1];
  // In a model, though, the kernel ahead is seldom a product, and a long one loses little if it is.
  if (std::min(geometry.m, geometry.n) <= 128)
    return prefetch_sizes[compulsory_bytes(geometry) >= 6e6 * prefetch_sizes[2] ? 2 : 0];
  return prefetch_sizes[settings.occupancy > 1 ? 2 : 1];
}

bool is_crowded(const Settings& settings, const Schedule& schedule, const Hardware& hardware) {
  const auto blocks = static_cast<int>(schedule.workers) * settings.shape.cluster();
  return settings.shape.main_loop == mixed_input && settings.occupancy > 2 &&
         4 * blocks > 3 * settings.occupancy * hardware.multiprocessors;
}

bool admits_next_early(const Task& task, const Settings& settings, const Schedule& schedule, const Hardware& hardware) {
  if (!task.a_is_constant && !task.b_is_constant) return true;
  // A next kernel like this one loads its weights at once. That should fill the pause between the two, and not slow
  // this one. The pause is a large part of a short launch, though.
  constexpr double short_bytes = 20e6;
  return is_crowded(settings, schedule, hardware) ||
         (settings.shape.main_loop == mixed_input && compulsory_bytes(task) < short_bytes);
}

std::size_t slot_bytes(const Shape& shape) {
  return sizeof(float) * static_cast<std::size_t>(shape.halves() * shape.tile_m * shape.widths.most * shape.cluster());
}

std::size_t workspace_bytes(const Schedule& schedule, const Shape& shape) {
  return schedule.split_tiles == 0 ? 0 : CounterPool::slice_bytes + schedule.slot_count() * slot_bytes(shape);
}

bool has_aligned_output(const Geometry& geometry, const Shape& shape) {
  const bool cuts_lines = geometry.grouping == (shape.d_is_transposed ? Grouping::m : Grouping::n);
  return !geometry.d.pointer_array && !cuts_lines &&
         has_aligned_rows(shape.d_is_transposed ? transposed(geometry.d) : geometry.d) &&
         stride_alignment(shape.d_is_transposed ? geometry.m : geometry.n, geometry.d.type) == max_alignment;
}

}  // namespace gemmsmith::detail::cuda::hopper
