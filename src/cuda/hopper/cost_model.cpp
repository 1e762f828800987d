#include "cuda/hopper/cost_model.hpp"

#include <algorithm>
#include <cmath>

#include "core/types.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr double mega = 1e-6;
/// A step of 32 sums takes the tensor cores one cycle, at the 1.755 GHz that an H100 drops to when they run.
constexpr double per_million_sums = 1e6 / 32 / 1755;
/// What a kernel that only reads reaches.
constexpr double bandwidth_share = 0.92;

/// A maximum with rounded corners: limits that are close to each other cost more than the largest alone.
template <class... Times>
double overlapped(Times... times) {
  const auto eighth_power = [](double time) {
    const double fourth = time * time * (time * time);
    return fourth * fourth;
  };
  return std::sqrt(std::sqrt(std::sqrt((eighth_power(times) + ...))));
}

/// What a block fetches from L2 in a step. Rows outside the operand cost nothing.
double loaded_megabytes(const Geometry& geometry, const Shape& shape) {
  const auto lines = [](std::int64_t extent, int tile, int sharers) {
    return static_cast<double>(std::min<std::int64_t>(extent, tile)) * (sharers == 1 ? 1 : 0.5);
  };
  return mega * step_bytes *
         (lines(geometry.m, shape.tile_m, shape.cluster_n) + lines(geometry.n, shape.tile_n, shape.cluster_m));
}

double step_time(const Geometry& geometry, const Shape& shape, double blocks, const Costs& costs) {
  const int slices_in_tile = shape.tile_m / slice_rows;
  const double shared_bytes = slices_in_tile * (slice_rows + shape.tile_n) * step_bytes + shape.stage_bytes();
  const double traffic = blocks * loaded_megabytes(geometry, shape);
  return costs.power_per_l2_megabyte * traffic + overlapped(per_million_sums * mega * shape.tile_m * shape.tile_n,
                                                            costs.per_shared_megabyte * mega * shared_bytes,
                                                            costs.least_step, costs.load_latency / (shape.stages - 1),
                                                            costs.per_l2_megabyte * traffic);
}

double compulsory_bytes(const Geometry& geometry) {
  const auto bytes = [&](const Layout& layout, std::int64_t rows, std::int64_t columns) {
    const std::int64_t matrices = layout.batch_strides == BatchStrides{} ? 1 : geometry.batch.count();
    return static_cast<double>(rows * columns * matrices * bytes_of(layout.type));
  };
  return bytes(geometry.a, geometry.m, geometry.k) + bytes(geometry.b, geometry.k, geometry.n) +
         bytes(geometry.d, geometry.m, geometry.n);
}

}  // namespace

double estimate_seconds(const Hardware& hardware, const Geometry& geometry, const Shape& shape,
                        const Schedule& schedule, const Costs& costs) {
  const double blocks = schedule.workers * shape.cluster();
  const double per_byte = 1 / (mega * hardware.bytes_per_second);
  const double step = step_time(geometry, shape, blocks, costs) *
                      (shape.method == in_pieces ? 6 : shape.b_tiles_per_stage()) / shape.cluster_k;
  const double tile_megaelements = mega * static_cast<double>(std::min<std::int64_t>(geometry.m, shape.tile_m) *
                                                              std::min<std::int64_t>(geometry.n, shape.tile_n));
  const double store = costs.store + costs.per_stored_megabyte * tile_megaelements * shape.d_bytes *
                                         (stores_by_copy_engine(geometry, shape) ? 1 : costs.plain_store_factor);

  // Under ping-pong one consumer stores while the other multiplies.
  const double multiply = schedule.steps * step + costs.tile_change;
  const double tile = shape.is_pingpong ? std::max(multiply, (multiply + store) / 2) : multiply + store;
  const unsigned waves = (schedule.whole_tiles + schedule.workers - 1) / schedule.workers;
  double busy = waves * tile;
  double tail = store;
  if (schedule.split_tiles == 0) {
    busy -= tile - multiply;
  } else {
    const double share = static_cast<double>(schedule.split_tiles) / schedule.split_workers;
    const double parts = std::max(2.0, 1 / share);
    const double slot_megabytes = mega * sizeof(float) * shape.tile_m * shape.tile_n;
    busy += share * schedule.steps * step + (share > 1 ? tile - multiply : 0);
    tail += costs.join + parts * (costs.join_per_part + costs.join_per_megabyte * slot_megabytes) +
            costs.join_per_total_megabyte * slot_megabytes * schedule.slot_count() * shape.cluster();
    if (schedule.split_workers % schedule.split_tiles != 0) {
      const double loaded = share * schedule.steps * blocks * loaded_megabytes(geometry, shape) / mega;
      busy +=
          costs.skew_share * per_byte * loaded * std::min(1.0, compulsory_bytes(geometry) / (4 * hardware.l2_bytes));
    }
  }

  const double block_steps =
      static_cast<double>(schedule.whole_tiles + schedule.split_tiles) * schedule.steps * shape.cluster();
  busy += block_steps * (costs.power_per_million_sums * tile_megaelements +
                         costs.power_per_l2_megabyte * loaded_megabytes(geometry, shape));

  const double memory = compulsory_bytes(geometry) * per_byte / bandwidth_share;
  const bool leaves_room = 2 * shape.shared_bytes() < hardware.shared_bytes || 2 * blocks <= hardware.multiprocessors;
  const double launch =
      (leaves_room ? costs.launch_beside_the_last : costs.launch) + (shape.cluster() > 1 ? costs.cluster_launch : 0);
  return mega * (launch + overlapped(busy, memory) + costs.unhidden_memory_share * std::min(busy, memory) + tail);
}

}  // namespace gemmsmith::detail::cuda::hopper
