#include "cuda/hopper/cost_model.hpp"

#include <algorithm>

#include "core/types.hpp"

namespace gemmsmith::detail::cuda::hopper {

double estimate_seconds(const Hardware& hardware, const Geometry& geometry, const Shape& shape,
                        const Schedule& schedule) {
  const double blocks = schedule.workers * shape.cluster();
  const double tensor = shape.tile_m * std::max(shape.tile_n, 128) / 32.0;
  const double loaded = shape.a().bytes() / double(shape.cluster_n) + shape.b().bytes() / double(shape.cluster_m);
  const double step = std::max({shape.tile_n < 128 ? tensor * (64 + shape.tile_n) / 192 : tensor,
                                shape.stage_bytes() / 48.0, loaded * blocks / 3500}) +
                      loaded * blocks / 40000;
  const double waves = (schedule.whole_tiles + schedule.workers - 1) / schedule.workers;
  const double store = 400 + shape.tile_m * shape.tile_n / (stores_by_copy_engine(geometry) ? 20.0 : 6.0);
  double cycles = waves * (schedule.steps * step + store);
  if (schedule.split_tiles != 0) {
    const double parts = std::max(2.0, double(schedule.split_workers) / schedule.split_tiles);
    cycles += double(schedule.split_tiles) * schedule.steps / schedule.split_workers * step + store + 2500 +
              parts * shape.tile_m * shape.tile_n / 12;
  }
  const double bytes = double(geometry.batch.count()) *
                       (double(geometry.m + geometry.n) * double(geometry.k) * bytes_of(geometry.a.type) +
                        double(geometry.m) * double(geometry.n) * shape.d_bytes);
  return 2e-6 + std::max(cycles / 1.6e9, bytes / (0.9 * hardware.bytes_per_second)) + 0.02 * cycles / 1.6e9;
}

}  // namespace gemmsmith::detail::cuda::hopper
