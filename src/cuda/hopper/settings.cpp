#include "cuda/hopper/settings.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/types.hpp"
#include "cuda/counter_pool.hpp"
#include "cuda/hopper/tensor_map.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

void choose_bands(Schedule& schedule, const Settings& settings) {
  const Shape& shape = settings.shape;
  const auto height = static_cast<float>(shape.tile_m * shape.cluster_m);
  const auto width = static_cast<float>(shape.tile_n * shape.cluster_n);
  // The operand along the bands is read once for each of them, so they cut the shorter side.
  schedule.bands_are_columns =
      static_cast<float>(schedule.tile_columns) * width < static_cast<float>(schedule.tile_rows) * height;
  const unsigned across = std::max(1U, schedule.bands_are_columns ? schedule.tile_columns : schedule.tile_rows);
  if (settings.band != 0) {
    schedule.band = std::min<unsigned>(settings.band, across);
    return;
  }
  const float square =
      std::sqrt(static_cast<float>(settings.workers) * (schedule.bands_are_columns ? height / width : width / height));
  const unsigned bands = std::max(1U, static_cast<unsigned>(static_cast<float>(across) / square + 0.4F));
  schedule.band = (across + bands - 1) / bands;
}

void choose_split(Schedule& schedule, unsigned split) {
  const unsigned tiles = schedule.whole_tiles;
  const unsigned left_over = tiles % schedule.workers;
  if (split == unsplit || left_over == 0) return;
  const unsigned split_tiles = left_over + (split == streamed && tiles > schedule.workers ? schedule.workers : 0);
  const unsigned split_workers = split == streamed ? schedule.workers : left_over * split;
  const std::uint64_t steps = std::uint64_t{split_tiles} * schedule.steps;
  if (split_workers > schedule.workers || steps < split_workers ||
      steps * split_workers > std::numeric_limits<unsigned>::max())
    return;
  schedule.whole_tiles -= split_tiles;
  schedule.split_tiles = split_tiles;
  schedule.split_workers = split_workers;
}

}  // namespace

Schedule make_schedule(const Geometry& geometry, const Settings& settings) {
  const Shape& shape = settings.shape;
  // The family's limits keep all these within 32 bits, where division is much quicker.
  const auto count = [](std::int64_t extent, int tile) {
    return (static_cast<unsigned>(extent) + unsigned(tile) - 1) / unsigned(tile);
  };
  Schedule schedule{};
  schedule.tile_rows = count(geometry.m, shape.tile_m * shape.cluster_m);
  schedule.tile_columns = count(geometry.n, shape.tile_n * shape.cluster_n);
  schedule.steps = static_cast<unsigned>(divide_up(geometry.k * bytes_of(geometry.a.type), step_bytes));
  schedule.workers = static_cast<unsigned>(settings.workers);
  schedule.whole_tiles = schedule.tile_rows * schedule.tile_columns * static_cast<unsigned>(geometry.batch.count());
  choose_bands(schedule, settings);
  choose_split(schedule, settings.split);
  schedule.workers = std::clamp(std::max(schedule.whole_tiles, schedule.split_workers), 1U, schedule.workers);
  return schedule;
}

std::size_t slot_bytes(const Shape& shape) {
  return sizeof(float) * static_cast<std::size_t>(shape.tile_m * shape.tile_n * shape.cluster());
}

std::size_t workspace_bytes(const Schedule& schedule, const Shape& shape) {
  return schedule.split_tiles == 0 ? 0 : CounterPool::slice_bytes + schedule.slot_count() * slot_bytes(shape);
}

bool stores_by_copy_engine(const Geometry& geometry) {
  return is_mappable(geometry.d) && stride_alignment(geometry.n, geometry.d.type) == max_alignment;
}

}  // namespace gemmsmith::detail::cuda::hopper
