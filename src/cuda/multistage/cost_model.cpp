#include "cuda/multistage/cost_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/common/alignment.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/lead.hpp"
#include "cuda/common/reduction.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda::multistage {
namespace {

struct UnitModel {
  const UnitCosts& costs;
  double rate;  ///< The multiply-adds of one multiprocessor in a cycle.
};

UnitModel model_of(const Settings& settings, const Rates& rates, const MultistageCosts& costs) {
  const int bytes = settings.shape.element_bytes;
  switch (settings.shape.unit) {
    case fma_unit:
      return bytes == 4 ? UnitModel{costs.f32_fma, rates.f32} : UnitModel{costs.c64_fma, rates.f32 / 4};
    case half_mma_unit:
      return {costs.narrow_mma, (settings.accumulates_in_f16 ? rates.half_in_f16 : rates.half) * 2 / bytes};
    case pieces_unit:
      return bytes == 4 ? UnitModel{costs.f32_pieces, rates.half / 6} : UnitModel{costs.c64_pieces, rates.half / 24};
    case word_mma_unit:
      break;
  }
  if (bytes == 4) return {costs.tf32_mma, rates.half / 2};
  const double rate = settings.has_tall_f64_mma ? rates.f64 : std::min(rates.f64, 64.0);
  return bytes == 8 ? UnitModel{costs.f64_mma, rate} : UnitModel{costs.c128_mma, rate / 4};
}

/// One thread's cycles for one panel. `edge_share` of the panels cross an edge.
double copy_cycles(const Shape& shape, const Source& source, double bytes, double edge_share,
                   const MultistageCosts& costs) {
  if (source.is_shifted()) return std::max(1.0, bytes / 16 / shape.threads()) * costs.per_shifted_copy;
  const double each = source.copy_bytes == 16 ? costs.per_copy : costs.per_narrow_copy;
  const double hidden = shape.spreads_copies() ? (1 - edge_share) * costs.hidden_share_of_spread_copies : 0;
  return std::max(1.0, bytes / source.copy_bytes / shape.threads()) *
         (each * (1 - hidden) + edge_share * costs.per_edge_copy);
}

/// One warp's cycles for storing this many of its accumulators.
double store_cycles(const Task& task, const Settings& settings, double elements, const MultistageCosts& costs) {
  const double each = elements / 32 / settings.shape.halves();
  const double vectors = each * settings.shape.accumulator_bytes() / 16;
  if (settings.has_second_kernel()) return vectors * costs.per_stored_vector;
  const auto operations = static_cast<double>(task.formula.operations() + (task.formula.gate ? gate_operations : 0));
  if (settings.reduces_in_cluster) {
    const auto owned = static_cast<double>(divide_up(
        settings.shape.parcels_of_block(static_cast<unsigned>(settings.parts)), settings.shape.threads() / 32));
    return vectors * costs.per_sent_vector + owned * (costs.per_owned_parcel + settings.parts * costs.per_added_parcel +
                                                      4 * operations * costs.per_operation);
  }
  const double formula = each * costs.per_operation * (1 + operations);
  if (stores_for(task) != of_elements && task.triangle == Triangle::none)
    return formula + each / stored_vector_length(bytes_of(task.d.type)) * costs.per_stored_vector;
  const double image = task.is_mirrored ? 2 * costs.per_scattered_element : 0;
  return formula +
         each * (image + (task.d.column_stride == 1 ? costs.per_stored_element : costs.per_scattered_element));
}

/// As the kernel decides, but for a C, which only a run knows of.
bool stores_directly(const Task& task, const Settings& settings) {
  return settings.shape.holds_runs_of_d(bytes_of(task.d.type)) && task.is_plain() && task.triangle == Triangle::none &&
         settings.parts == 1 && stores_for(task) == of_sectors;
}

/// How many runs of contiguous bytes there are to a byte, if a matrix is taken in tiles. 0 if the runs join up.
double runs_per_byte(const Layout& layout, double tile_rows, double tile_columns) {
  const bool follows_rows = layout.column_stride == 1;
  const double length = follows_rows ? tile_columns : tile_rows;
  const auto pitch = static_cast<double>(std::abs(follows_rows ? layout.row_stride : layout.column_stride));
  return pitch <= length || layout.packing != 0 ? 0 : 1 / (std::max(length, 1.0) * bytes_of(layout.type));
}

}  // namespace

double least_seconds(const Hardware& hardware, const Task& task, const Settings& settings) {
  const Tile& tile = settings.shape.tile;
  const double multiply_adds =
      static_cast<double>(tile_count(task, settings.shape) * typical_matrices(task).k) * tile.m * tile.n;
  const double rate = model_of(settings, hardware.features.rates, h100_costs.multistage).rate;
  return 1e-6 * multiply_adds / (rate * hardware.multiprocessors * cycles_per_microsecond);
}

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Costs& all_costs,
                        Traits* traits) {
  const Geometry typical = multiplied_matrices(task);
  const MultistageCosts& costs = all_costs.multistage;
  const Shape& shape = settings.shape;
  const Tile& tile = shape.tile;
  const UnitModel unit = model_of(settings, hardware.features.rates, costs);
  const double warps = shape.threads() / 32.0;

  // One block's work, on average.
  const std::int64_t k_tile_count = divide_up(divide_up(typical.k, tile.depth), settings.parts);
  const auto k_tiles = static_cast<double>(k_tile_count);
  const auto share_of = [](std::int64_t extent, int size) {
    return static_cast<double>(extent) / static_cast<double>(std::max<std::int64_t>(divide_up(extent, size), 1));
  };
  const auto whole_share = [](std::int64_t extent, int size) {
    const std::int64_t filled = extent / size;
    return static_cast<double>(filled) / static_cast<double>(std::max<std::int64_t>(divide_up(extent, size), 1));
  };
  const double rows = share_of(typical.m, tile.m);
  const double columns = share_of(typical.n, tile.n);
  const double edge_share =
      1 - whole_share(typical.m, tile.m) * whole_share(typical.n, tile.n) * whole_share(typical.k, tile.depth);
  const double a_bytes = facts(typical.a.type).bits / 8.0;

  // One warp's.
  const double k_tile =
      tile.depth * (4.0 * tile.warp_m * tile.warp_n / unit.rate * unit.costs.slowdown +
                    unit.costs.per_fragment * (tile.warp_m + tile.warp_n) / 32) +
      copy_cycles(shape, shape.a_source, tile.m * tile.depth * a_bytes, edge_share, costs) +
      copy_cycles(shape, shape.b_source, tile.n * tile.depth * shape.element_bytes, edge_share, costs) +
      unit.costs.per_k_tile;
  const double stored = rows * std::min<double>(tile.n, std::ceil(columns / tile.warp_n) * tile.warp_n) / warps;
  const double storing =
      costs.per_held_accumulator * tile.warp_m * tile.warp_n / 32 + store_cycles(task, settings, stored, costs);
  const double around =
      unit.costs.outside * (costs.setup + storing * (stores_directly(task, settings) ? costs.direct_store_share : 1));
  const double loaded =
      static_cast<double>(tile_count(task, shape) * typical.k) * (rows * a_bytes + columns * shape.element_bytes);
  const double missing = costs.memory_latency * std::min(1.0, input_bytes(typical) / std::max(loaded, 1.0));
  const double paced = overlapped(k_tile * unit.costs.alone, (costs.load_latency + missing) / (tile.stages - 1));
  const double latency = costs.first_load + k_tiles * paced + around * costs.setup_alone;

  // One multiprocessor's.
  const std::int64_t all_blocks = tile_count(task, shape) * settings.parts;
  const auto blocks = static_cast<double>(divide_up(
      all_blocks, std::min(filled_by_clusters(hardware.multiprocessors, settings.cluster()), settings.max_blocks)));
  const int occupancy = std::clamp(
      (hardware.shared_bytes + reserved_shared_bytes) / (settings.shared_bytes(k_tile_count) + reserved_shared_bytes),
      1, int{settings.blocks_per_multiprocessor});
  const double issue = std::ceil(blocks * warps / 4) * (k_tiles * k_tile + around);
  const double depth = std::min<double>(tile.depth, static_cast<double>(typical.k));
  const double a_runs = runs_per_byte(typical.a, rows, depth);
  const double b_runs = runs_per_byte(typical.b, depth, columns);
  const double fetched = static_cast<double>(typical.k) / settings.parts *
                         (rows * a_bytes * (1 + costs.fetched_run_bytes * a_runs) +
                          columns * shape.element_bytes * (1 + costs.fetched_run_bytes * b_runs));
  const double busy = overlapped(issue, blocks * fetched * costs.per_fetched_byte,
                                 static_cast<double>(all_blocks) * fetched * costs.per_l2_byte,
                                 blocks * costs.per_block, std::ceil(blocks / occupancy) * latency) /
                      cycles_per_microsecond;

  const auto bytes_in = [&](std::int64_t elements, const Layout& layout) {
    return static_cast<double>(typical.batch.count() * elements) * bytes_of(layout.type);
  };
  const double wasted =
      costs.read_run_bytes *
          (a_runs * bytes_in(typical.m * typical.k, typical.a) + b_runs * bytes_in(typical.k * typical.n, typical.b)) +
      (costs.written_run_bytes + (starts_on(sector_bytes, typical.d) ? 0 : costs.off_sector_run_bytes)) *
          runs_per_byte(typical.d, std::min<double>(rows, shape.subtile_rows()), columns) *
          bytes_in(typical.m * typical.n, typical.d);
  const double memory = 1e6 * (compulsory_bytes(typical) * costs.memory_slowdown + wasted) / hardware.bytes_per_second;
  const double unhidden = occupancy == 1 ? costs.unhidden_share_alone : costs.unhidden_share;
  const double own = costs.launch_microseconds + (settings.reduces_in_cluster ? costs.cluster_microseconds : 0) +
                     overlapped(busy, memory) + unhidden * std::min(busy, memory);
  const double total =
      own + (settings.has_second_kernel() ? 1e6 * Reduction::seconds(task, settings.parts, all_costs.passes) : 0);
  if (traits != nullptr) {
    const double cycles = busy * cycles_per_microsecond;
    traits->add_sizes(total, own / total, busy / total, memory / total, issue / cycles, latency / cycles,
                      blocks * fetched / cycles, around / (k_tiles * k_tile), k_tile / paced, tile.m, tile.n,
                      tile.depth, tile.stages, warps, settings.parts, k_tiles, blocks, occupancy, blocks / occupancy,
                      blocks * hardware.multiprocessors / static_cast<double>(all_blocks), rows / tile.m,
                      columns / tile.n, 1 + edge_share, shape.a_source.copy_bytes, shape.b_source.copy_bytes);
    traits->add_flags(shape.unit == fma_unit, shape.unit == pieces_unit, settings.parts > 1, 2 * blocks <= occupancy,
                      blocks <= occupancy, stores_for(task) == of_elements, stores_directly(task, settings),
                      settings.reduces_in_cluster, has_lead(task),
                      std::has_single_bit(static_cast<unsigned>(settings.cluster())),
                      2 * blocks <= settings.blocks_per_multiprocessor);
    traits->add_sizes(settings.cluster());
  }
  return 1e-6 * total;
}

}  // namespace gemmsmith::detail::cuda::multistage
