#include "cpu/packed/cost_model.hpp"

#include <algorithm>

#include "cpu/cpu_kernel.hpp"
#include "cpu/direct/drivers.hpp"
#include "cpu/packed/packer.hpp"

namespace gemmsmith::detail::cpu {

PackedCostModel::PackedCostModel(const Task& task, const Microkernel& kernel, bool is_swapped)
    : kernel_(kernel),
      is_swapped_(is_swapped),
      is_triangular_(task.triangle != Triangle::none),
      m_(std::max<std::int64_t>(is_swapped ? task.n : task.m, 1)),
      n_(std::max<std::int64_t>(is_swapped ? task.m : task.n, 1)),
      k_(task.k),
      matrices_(std::max<std::int64_t>(task.batch.count(), 1)) {
  const Layout a = is_swapped ? transposed(task.b) : task.a;
  const Layout b = is_swapped ? transposed(task.a) : task.b;
  const double copy = static_cast<double>(unit_bytes(kernel)) / kernel.steps_per_unit / memory_bytes_per_cycle;
  // Elements that are gathered one at a time are far slower than those that are copied.
  const auto cycles_to_pack = [&](const Layout& layout) {
    const bool has_panels =
        layout.packing == panel_packing(kernel) || transposed(layout).packing == panel_packing(kernel);
    return layout.packing == 0 ? copy : has_panels ? 1.5 * copy : 8;
  };
  const bool tile_widens_a = n_ <= panel_columns(kernel) &&
                             kernel.multiply_weights[static_cast<std::size_t>(a.type)] != nullptr &&
                             is_regular(task, !is_swapped);
  a_cycles_ = tile_widens_a ? 0 : cycles_to_pack(a) * (is_skinny() && a.column_stride == 1 ? 0.25 : 1);
  b_cycles_ = b.packing != 0 && b.packing == panel_packing(kernel) ? 0 : cycles_to_pack(b);
  const DType compute = compute_type(task);
  const std::int64_t d_step = is_swapped ? task.d.row_stride : task.d.column_stride;
  // If a row of D crowds L1, each of its elements evicts a line that the next row needs.
  // Inputs that must be widened lose even more by being packed, so the choice of orientation ignores it for them.
  const bool is_plain = a.type == compute && b.type == compute && task.d.type == compute && !is_integer(compute);
  const bool is_crowded = is_plain && crowds_l1(d_step * bytes_of(compute), n_);
  // Transposing the many rows takes twice as long as cutting them into panels would in the other orientation.
  if (is_plain && d_step != 1 && a.row_stride == 1 && a.column_stride != 1) a_cycles_ *= 2;
  // A D that lies across the tiles is read and written an element at a time.
  d_cycles_ = d_step == 1 ? copy / 4 : is_crowded ? 24 : is_plain ? 1.5 * bytes_of(compute) : 3;
}

double PackedCostModel::seconds(const PackedSettings& settings) const {
  constexpr double cycles_per_job = 600;
  const auto [threads, row_parts, column_parts] = settings.grid;
  const auto rows = static_cast<double>(std::min(m_, round_up(divide_up(m_, row_parts), kernel_.rows)));
  const auto columns = static_cast<double>(round_up(divide_up(n_, column_parts), kernel_.lanes));
  const double depth = static_cast<double>(k_) / settings.depth_parts;
  // A tile of a single vector has a load for each multiply-add, and too few accumulators to hide their latency.
  const double rate = kernel_.multiply_adds_per_cycle * (columns == kernel_.lanes && kernel_.vectors > 1 ? 0.6 : 1);
  // Even from shared panels, a job must bring its operands into its own caches.
  const double packing = (rows * a_cycles_ + columns * b_cycles_) * depth * (settings.shares_panels ? 0.5 : 1);
  const double job =
      cycles_per_job + rows * columns * (is_triangular_ ? 0.55 : 1) * (depth / rate + d_cycles_) + packing;
  const std::int64_t jobs = matrices_ * row_parts * column_parts * settings.depth_parts;
  const double adding = settings.depth_parts == 1 ? 0 : 2 * rows * columns * static_cast<double>(jobs);
  return (cycles_to_engage(threads) + static_cast<double>(divide_up(jobs, threads)) * job + adding) / cycles_per_second;
}

PackedSettings PackedCostModel::best_threads(const Blocking& blocking, int allowed) const {
  const PackedSettings alone{blocking, is_swapped_};
  const double cycles = seconds(alone) * cycles_per_second;
  const int threads = threads_for(cycles, allowed, allowed);
  if (threads == 1) return alone;
  // Two threads pack only one operand twice, and a short product cannot repay a second start of its threads.
  const bool shares_panels = may_share_panels() && threads > 2 && cycles / threads > 16 * cycles_to_engage(threads);
  PackedSettings best = alone;
  const auto consider = [&](int rows, int columns) {
    const PackedSettings settings{
        blocking, is_swapped_, {threads, rows, columns}, 1, shares_panels && rows * columns > 1};
    const bool is_balanced = !is_triangular_ || settings.shares_panels || columns == 1;
    if (is_balanced && seconds(settings) < seconds(best)) best = settings;
  };
  consider(1, 1);
  for (int few = 1; few * few <= threads; ++few) {
    consider(few, threads / few);
    consider(threads / few, few);
  }
  return best;
}

}  // namespace gemmsmith::detail::cpu
