#include "cuda/direct/cost_model.hpp"

#include <array>
#include <cmath>

#include "cuda/common/reduction.hpp"

namespace gemmsmith::detail::cuda::direct {
namespace {

/// How many rows of tiles, columns of tiles, matrices and lanes a group of neighbouring threads spans.
struct Spread {
  double rows;
  double columns;
  double matrices;
  double lanes;

  Spread(const Mapping& mapping, int all_lanes, int group) : lanes(std::min(all_lanes, group / mapping.neighbours)) {
    const double items = group / lanes;
    const double fast =
        std::min(items, static_cast<double>(mapping.rows_are_fast ? mapping.row_tiles : mapping.column_tiles));
    const double slow =
        std::min(items / fast, static_cast<double>(mapping.rows_are_fast ? mapping.column_tiles : mapping.row_tiles));
    rows = mapping.rows_are_fast ? fast : slow;
    columns = mapping.rows_are_fast ? slow : fast;
    matrices = items / fast / slow;
  }
};

/// The runs of nearly contiguous bytes that one access of a warp touches.
struct Access {
  double runs = 1;
  double run_bytes;

  struct Axis {
    double count;
    double stride;  ///< In bytes.
  };

  Access(double bytes, Axis first, Axis second, Axis matrices, double granule) : run_bytes(bytes) {
    if (first.stride > second.stride) std::swap(first, second);
    for (const auto& [count, stride] : {first, second, matrices}) {
      if (stride <= std::max(run_bytes, granule)) {
        run_bytes += (count - 1) * stride;
      } else {
        runs *= count;
      }
    }
  }
  [[nodiscard]] double granules(double granule) const { return runs * std::ceil(run_bytes / granule); }
};

double stride_bytes(const Layout& layout, std::int64_t stride) {
  return static_cast<double>(std::abs(stride) * bytes_of(layout.type));
}

Access::Axis batch_axis(const Layout& layout, double matrices) {
  const auto last = std::ranges::find_if(layout.batch_strides.rbegin(), layout.batch_strides.rend(),
                                         [](std::int64_t stride) { return stride != 0; });
  return {matrices, last == layout.batch_strides.rend() ? 0 : stride_bytes(layout, *last)};
}

/// What a warp does to load one run of k of an input. `lines` has A's rows, or B's columns, as its rows.
struct InputLoads {
  double instructions;
  double cache_lines;
  double run_bytes;

  InputLoads(const Layout& lines, Loads loads, int count, int depth, double tiles, const Spread& warp) {
    const int width = loads == along_k ? depth : loads == along_m ? count : 1;
    const Access access(
        width * bytes_of(lines.type), {tiles, stride_bytes(lines, lines.row_stride) * (loads == along_m ? count : 1)},
        {warp.lanes, stride_bytes(lines, lines.column_stride) * depth}, batch_axis(lines, warp.matrices), 128);
    instructions = static_cast<double>(count * depth) / width;
    cache_lines = instructions * access.granules(128);
    run_bytes = access.run_bytes;
  }
};

}  // namespace

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Costs& all_costs,
                        Traits* traits) {
  const DirectCosts& costs = all_costs.direct;
  const Shape& shape = settings.shape;
  const Mapping mapping(task, settings);
  const Spread warp(mapping, settings.lanes, 32);
  const Spread block(mapping, settings.lanes, threads);
  const InputLoads a(task.a, shape.a_loads, shape.rows, shape.depth, warp.rows, warp);
  const InputLoads b(transposed(task.b), shape.b_loads, shape.columns, shape.depth, warp.columns, warp);
  const TypeFacts& accumulator = facts(compute_type(task));
  const double words = accumulator.bits / 32.0;
  const double results = shape.rows * shape.columns;
  const double widened =
      (bytes_of(task.a.type) == 2 ? shape.rows : 0) + (bytes_of(task.b.type) == 2 ? shape.columns : 0);
  const Rates& rates = hardware.features.rates;
  // Outside the tensor cores, f64 runs at half their rate or less.
  const double multiply_add =
      (accumulator.is_complex ? 4 : 1) * 128 / (accumulator.is_double ? std::min(rates.f64, rates.f32 / 2) : rates.f32);

  // One warp's work.
  const auto length = static_cast<double>(std::min(mapping.part_length, task.k));
  const double runs = std::ceil(length / (settings.lanes * shape.depth));
  const double rounds = std::ceil(runs / shape.unroll);
  const double instructions = costs.setup + runs * costs.per_load * (a.instructions + b.instructions) +
                              rounds * shape.unroll * shape.depth *
                                  (costs.per_multiply_add * multiply_add * results + costs.per_widening * widened) +
                              results * (costs.per_shuffle * words * std::log2(warp.lanes) + costs.per_store);
  const Access store(bytes_of(task.d.type),
                     {warp.rows, stride_bytes(task.d, task.d.row_stride) * (shape.a_loads == along_m ? shape.rows : 1)},
                     {warp.columns, stride_bytes(task.d, task.d.column_stride)}, batch_axis(task.d, warp.matrices), 32);
  const double in_l1 = costs.per_loaded_line * runs * (a.cache_lines + b.cache_lines) +
                       costs.per_stored_sector * results * store.granules(32) * warp.lanes / settings.lanes;
  const double latency = costs.first_load + rounds * costs.load_latency + costs.alone * instructions +
                         (warp.lanes < settings.lanes ? costs.block_reduction : 0);

  // One multiprocessor's.
  const double blocks = std::ceil(static_cast<double>(mapping.blocks(settings)) /
                                  std::min(hardware.multiprocessors, settings.max_blocks));
  const double registers =
      32 + results * words + shape.unroll * shape.depth * (shape.rows + shape.columns) * bytes_of(task.a.type) / 4.0;
  const double waves = std::max(1.0, blocks / std::clamp(std::floor(256 / registers), 2.0, 8.0));
  const double fetched =
      length * block.matrices *
      (block.rows * shape.rows * bytes_of(task.a.type) + block.columns * shape.columns * bytes_of(task.b.type));
  constexpr double warps = threads / 32.0;
  const double busy = overlapped(blocks * warps / 4 * instructions, blocks * warps * in_l1,
                                 blocks * fetched * costs.per_fetched_byte, waves * latency) /
                      cycles_per_microsecond;

  const double written = static_cast<double>(task.batch.count() * task.m * task.n) * bytes_of(task.d.type);
  const double memory = 1e6 / hardware.bytes_per_second *
                        (compulsory_bytes(task) * (costs.memory_slowdown + costs.short_run_bytes / a.run_bytes) +
                         written * costs.written_run_bytes / store.run_bytes);
  const double own =
      costs.launch_microseconds + overlapped(busy, memory) + costs.unhidden_share * std::min(busy, memory);
  const double total =
      own + (settings.parts > 1 ? 1e6 * Reduction::seconds(task, settings.parts, all_costs.passes) : 0);
  if (traits != nullptr) {
    const double cycles = busy * cycles_per_microsecond;
    traits->add_sizes(total, own / total, busy / total, memory / total, blocks * instructions / cycles,
                      blocks * in_l1 / cycles, blocks * fetched / cycles, waves * latency / cycles, shape.rows,
                      shape.columns, shape.depth, shape.unroll, settings.lanes, settings.parts, mapping.neighbours,
                      runs, blocks, waves, static_cast<double>(mapping.blocks(settings)) / hardware.multiprocessors,
                      a.run_bytes, b.run_bytes, store.run_bytes, a.cache_lines / a.instructions);
    traits->add_flags(shape.a_loads == along_k, shape.a_loads == along_m, shape.b_loads == along_k, settings.parts > 1,
                      mapping.rows_are_fast);
  }
  return 1e-6 * total;
}

}  // namespace gemmsmith::detail::cuda::direct
