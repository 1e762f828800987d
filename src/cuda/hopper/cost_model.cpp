#include "cuda/hopper/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/common/alignment.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/scale_tables.hpp"
#include "problem/types.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr double mega = 1e-6;
/// 128 bytes of k take the tensor cores a cycle for 32 accumulators, at the 1.755 GHz that an H100 drops to when they
/// run.
constexpr double per_sum = 1.0 / 32 / 1755;
/// What a kernel that only reads reaches.
constexpr double bandwidth_share = 0.92;

/// One launch. Times are in microseconds.
class Model {
 public:
  Model(const Hardware& hardware, const Task& task, const Geometry& matrices, const Settings& settings,
        const Schedule& schedule, const Costs& costs)
      : hardware_(hardware),
        task_(task),
        matrices_(matrices),
        shape_(settings.shape),
        schedule_(schedule),
        costs_(settings.shape.main_loop == mixed_input ? costs.mixed_input
               : settings.is_ordinary                  ? costs.ordinary
                                                       : costs.hopper),
        cutting_(costs.cutting),
        occupancy_(settings.occupancy),
        is_crowded_(is_crowded(settings, schedule, hardware)) {}

  [[nodiscard]] double total(Traits* traits) const {
    const bool cuts = shape_.main_loop == cutting;
    const double k_tile = cuts ? cut_k_tile_time() : k_tile_time();
    const double store = store_time();
    // Under ping-pong one consumer stores while the other multiplies.
    const double multiply =
        std::ceil(static_cast<double>(schedule_.k_tiles) / shape_.cluster_k) * k_tile + costs_.tile_change;
    const double tile = shape_.is_pingpong ? std::max(multiply, (multiply + store) / 2) : multiply + store;
    const unsigned waves = (schedule_.whole_tiles + schedule_.workers - 1) / schedule_.workers;
    double busy = waves * tile;
    double tail = store;
    if (schedule_.split_tiles == 0) {
      busy -= tile - multiply;
    } else {
      const double share = static_cast<double>(schedule_.split_tiles) / schedule_.split_workers;
      busy += share * schedule_.k_tiles * k_tile + (share > 1 ? tile - multiply : 0) + skew_time(share);
      tail += reduction_time(share);
    }
    if (shape_.reduced_parts() > 1)
      tail += costs_.cluster_reduction * shape_.reduced_parts() +
              costs_.cluster_reduction_per_megabyte * mega * shape_.reduction_buffer_bytes() * shape_.cluster_k;

    // Work draws power, which lowers the clock, so idle multiprocessors are partly made up for.
    const double block_k_tiles = static_cast<double>(schedule_.whole_tiles + schedule_.split_tiles) *
                                 schedule_.k_tiles * shape_.multicast_blocks();
    busy += block_k_tiles * (costs_.power_per_million_sums * mega * rows_ * columns_ * passes() +
                             costs_.power_per_l2_megabyte * loaded_megabytes_);

    // Memory gives more to fewer streams, each of which has more in flight.
    const double written = static_cast<double>(matrices_.batch.count() * matrices_.m * matrices_.n) * shape_.d_bytes;
    const double write_share =
        costs_.written_share + (starts_on(sector_bytes, matrices_.d) ? 0 : costs_.off_sector_written_share);
    const double memory = (bytes_ + write_share * written) * per_byte() / bandwidth_share *
                          (cuts ? cutting_.memory_slowdown : 1) *
                          (1 + costs_.narrow_stream_share * wgmma_rows / shape_.tile_m);
    const bool leaves_room = is_crowded_ || 2 * blocks_ <= occupancy_ * hardware_.multiprocessors;
    const double launch = (leaves_room ? costs_.launch_beside_the_last : costs_.launch) +
                          (shape_.cluster() > 1 ? costs_.cluster_launch : 0) +
                          (task_.grouping != Grouping::none || shape_.gathered != no_input ? costs_.late_start : 0) +
                          (cuts ? cutting_.start + cutting_time() : 0);
    const double total =
        launch + overlapped(busy, memory) + costs_.unhidden_memory_share * std::min(busy, memory) + tail;
    if (traits != nullptr) {
      traits->add_sizes(total, busy / total, memory / total, tail / total, store / tile, tensor_time() / k_tile,
                        shared_time() / k_tile, l2_time() / k_tile);
      add_traits(*traits);
    }
    return total;
  }

 private:
  void add_traits(Traits& traits) const {
    const double tiles = schedule_.whole_tiles + schedule_.split_tiles;
    const double area = static_cast<double>(shape_.tile_m) * shape_.tile_n * shape_.multicast_blocks();
    traits.add_sizes(shape_.tile_m, shape_.tile_n, shape_.cluster_m, shape_.cluster_n, shape_.cluster_k,
                     shape_.k_slices, occupancy_, shape_.stages, blocks_ / hardware_.multiprocessors,
                     tiles / schedule_.workers, schedule_.k_tiles, schedule_.tile_rows, schedule_.tile_columns,
                     (schedule_.split_workers + 1.0) / (schedule_.split_tiles + 1),
                     tiles * area / static_cast<double>(matrices_.batch.count() * matrices_.m * matrices_.n),
                     loaded_columns_ / columns_);
    const MainLoop loop = shape_.main_loop;
    traits.add_flags(shape_.is_pingpong, schedule_.split_tiles != 0, schedule_.whole_tiles > schedule_.workers,
                     has_aligned_output(task_, shape_), shape_.gathered != no_input, is_transposed(shape_.weight_form),
                     loop == in_pieces, loop == promoted, loop == mixed_input, loop == transposing, loop == cutting,
                     !shape_.b_is_k_major && matrices_.n < wgmma_rows, shape_.widths.vary());
    traits.add_sizes(std::gcd(shape_.tile_n, wgmma_rows), shape_.d_bytes);
  }

  [[nodiscard]] double per_byte() const { return 1 / (mega * hardware_.bytes_per_second); }
  /// How often a k-tile keeps the tensor cores for 128 bytes of k.
  [[nodiscard]] double passes() const {
    return shape_.main_loop == in_pieces || shape_.main_loop == cutting ? 6
                                                                        : shape_.b_tiles_per_stage() * shape_.halves();
  }

  [[nodiscard]] double decoding_factor() const {
    const bool has_short_groups = std::clamp<std::int64_t>(group_along_k(task_.formula, Role::a_scale), 1, 64) % 64 > 1;
    return (is_integer(matrices_.a.type) ? 1 : costs_.float_decoding_factor) *
           (has_short_groups ? costs_.short_groups_factor : 1) *
           (is_transposed(shape_.weight_form) ? costs_.transposed_decoding_factor : 1);
  }

  [[nodiscard]] int b_tiles() const { return shape_.b_tiles_per_stage() * (shape_.gated == input_b ? 2 : 1); }

  [[nodiscard]] double promoting_time() const {
    const double latency = task_.formula.has_scales_along_k() ? costs_.scaling_latency : costs_.promoting_latency;
    const double adding = costs_.per_promoted_sum * shape_.accumulators_per_thread() *
                          (shape_.b_scale_lines == shape_.tile_n ? costs_.column_scales_factor : 1);
    return shape_.row_blocks() * shape_.halves() * latency + adding;
  }

  /// How many blocks share the busiest multiprocessor. They are not spread evenly.
  [[nodiscard]] double crowding() const {
    const double even = blocks_ / hardware_.multiprocessors;
    const double uneven =
        shape_.cluster() > 1 || shape_.consumers == 1 ? costs_.uneven_share : costs_.uneven_share_of_large;
    return std::ceil(even) + uneven * std::max(0.0, std::min<double>(occupancy_, 2 * even) - std::ceil(even));
  }

  /// Of the bytes that blocks load, those that no other has loaded first.
  [[nodiscard]] double miss_share() const {
    const double loaded = static_cast<double>(schedule_.whole_tiles + schedule_.split_tiles) * schedule_.k_tiles *
                          shape_.multicast_blocks() * loaded_megabytes_ / mega;
    return std::min(1.0, (input_bytes(matrices_) + gate_bytes()) / std::max(loaded, 1.0));
  }

  // What a k-tile takes of the tensor cores, and what they read of it.
  [[nodiscard]] double tensor_time() const { return per_sum * shape_.tile_m * shape_.tile_n * passes(); }
  [[nodiscard]] double read_bytes() const {
    const int row_blocks = shape_.tile_m / wgmma_rows;
    return passes() * row_blocks * ((shape_.main_loop == mixed_input ? 0 : wgmma_rows) + shape_.tile_n) * k_tile_bytes;
  }

  [[nodiscard]] double cut_chunks() const { return std::ceil(rows_ / chunk_lines) + std::ceil(columns_ / chunk_lines); }
  [[nodiscard]] double cutting_time() const { return cutting_.per_k_tile + cutting_.per_chunk * cut_chunks(); }

  [[nodiscard]] double cut_k_tile_time() const {
    const double shared = cutting_.per_read_megabyte * mega * read_bytes() + cutting_.shared_per_chunk * cut_chunks();
    return overlapped(crowding() * tensor_time(), crowding() * shared, cutting_time() + cutting_.load_latency);
  }

  [[nodiscard]] double k_tile_time() const {
    const int row_blocks = shape_.tile_m / wgmma_rows;
    const double tensor = tensor_time();
    const double fetching = overlapped(costs_.per_fetched_megabyte * loaded_megabytes_,
                                       costs_.per_received_megabyte * mega * shape_.stage_bytes(), box_time());
    // What a consumer does between its turns at the tensor cores, and what that takes from the others.
    double alone = costs_.least_k_tile;
    double decoding = 0;
    if (shape_.main_loop == mixed_input) {
      alone = costs_.decoding_latency * decoding_factor() * shape_.halves() / shape_.k_slices +
              tensor / shape_.consumers * costs_.unhidden_decoding_share;
      if (group_along_k(task_.formula, Role::a_scale) == 16)
        alone = overlapped(alone, costs_.shortest_groups_latency / shape_.k_slices);
      decoding = costs_.decoding * decoding_factor() * row_blocks * shape_.halves();
    } else if (shape_.main_loop == transposing) {
      alone = costs_.transposing_latency + tensor / shape_.consumers;
    } else if (shape_.main_loop != plain) {
      alone =
          overlapped(tensor / shape_.consumers + promoting_time(), shape_.copiers() == 0 ? 0 : costs_.copying_scales);
    }
    const double crowd = crowding();
    return overlapped(
        crowd * tensor, crowd * shared_time(), crowd * fetching, crowd * decoding, alone,
        (costs_.load_latency + costs_.memory_latency * miss_share()) * shape_.stages_per_k_tile() / (shape_.stages - 1),
        l2_time());
  }

  [[nodiscard]] double shared_time() const {
    return costs_.per_shared_megabyte * mega * (read_bytes() + shape_.stage_bytes() * shape_.stages_per_k_tile());
  }
  [[nodiscard]] double l2_time() const {
    return costs_.per_l2_megabyte * blocks_ * loaded_megabytes_ *
           std::sqrt((misalignment_factor(matrices_.a) + misalignment_factor(matrices_.b)) / 2);
  }

  [[nodiscard]] double misalignment_factor(const Layout& layout) const {
    return 1 + (!starts_on(sector_bytes, layout)       ? costs_.off_sector_share
                : !starts_on(cache_line_bytes, layout) ? costs_.off_line_share
                                                       : 0);
  }

  /// What TMA takes for a block's share of a k-tile.
  [[nodiscard]] double box_time() const {
    const auto box_rows = [&](bool is_k_major, double lines) {
      return is_k_major
                 ? lines
                 : std::ceil(lines / wgmma_rows) * std::min<double>(wgmma_rows, static_cast<double>(matrices_.k));
    };
    const double of_a = shape_.main_loop == mixed_input ? 0 : box_rows(shape_.a_is_k_major, rows_);
    if (shape_.gathered != no_input)
      return costs_.gathering + costs_.per_thousand_gathered_rows / 1000 *
                                    (shape_.gathered == input_a ? rows_ : columns_ * b_tiles()) * 128 /
                                    shape_.copiers();
    return costs_.per_thousand_box_rows / 1000 * shape_.stages_per_k_tile() *
           (of_a * shape_.copies_of(true) * misalignment_factor(matrices_.a) / shape_.cluster_n +
            box_rows(shape_.b_is_k_major, columns_) * b_tiles() * misalignment_factor(matrices_.b) / shape_.cluster_m);
  }

  [[nodiscard]] double store_time() const {
    double factor = (shape_.d_is_transposed ? costs_.transposed_store_factor : 1) *
                    (starts_on(sector_bytes, matrices_.d) ? 1 : costs_.off_sector_store_factor);
    if (!has_aligned_output(task_, shape_)) {
      const Layout lines = shape_.d_is_transposed ? transposed(matrices_.d) : matrices_.d;
      const bool has_words =
          lines.column_stride == 1 && std::min(lines.alignment, stride_alignment(lines.row_stride, lines.type)) >= 4;
      const double run_bytes = (shape_.d_is_transposed ? warp_rows : shape_.subtile_columns()) * shape_.d_bytes;
      factor = (has_words ? costs_.word_store_factor : costs_.element_store_factor) *
               (1 + costs_.short_run_share * cache_line_bytes / run_bytes);
    }
    const Formula& formula = task_.formula;
    const auto operations = static_cast<double>(formula.operations() + (formula.gate ? gate_operations : 0) +
                                                (formula.gate_gradient ? 2 * gate_operations : 0));
    const double per_staged =
        costs_.per_staged_megabyte * (shape_.d_is_transposed ? costs_.transposed_store_factor : 1);
    return costs_.store +
           mega * rows_ * columns_ *
               (costs_.per_stored_megabyte * shape_.d_bytes * factor + per_staged * staged_bytes_ +
                costs_.per_million_operations * operations) +
           costs_.per_held_sum * shape_.accumulators_per_thread();
  }

  [[nodiscard]] double gate_bytes() const {
    if (shape_.gated == no_input) return 0;
    const bool is_a = shape_.gated == input_a;
    return static_cast<double>((is_a ? matrices_.m : matrices_.n) * matrices_.k * matrices_.batch.count()) *
           facts(is_a ? matrices_.a.type : matrices_.b.type).bits / 8;
  }

  /// `share` is the number of split tiles to a worker.
  [[nodiscard]] double reduction_time(double share) const {
    const double slot_megabytes = mega * sizeof(float) * shape_.tile_m * shape_.tile_n;
    return costs_.reduction +
           std::max(2.0, 1 / share) * (costs_.reduction_per_part + costs_.reduction_per_megabyte * slot_megabytes) +
           costs_.reduction_per_total_megabyte * slot_megabytes * schedule_.slot_count() * shape_.cluster();
  }

  [[nodiscard]] double skew_time(double share) const {
    if (schedule_.split_workers % schedule_.split_tiles == 0) return 0;
    const double loaded = share * schedule_.k_tiles * blocks_ * loaded_megabytes_ / mega;
    const double skewed = costs_.skew_share * std::lerp(1.0, costs_.paired_skew_factor, std::min(share, 1.0));
    return skewed * per_byte() * loaded * std::min(1.0, bytes_ / (4 * hardware_.l2_bytes));
  }

  const Hardware& hardware_;
  const Task& task_;
  const Geometry& matrices_;  ///< Typical ones in the place of any groups.
  const Shape& shape_;
  const Schedule& schedule_;
  const HopperCosts& costs_;
  const CuttingCosts& cutting_;
  int occupancy_;
  bool is_crowded_;
  double blocks_ = schedule_.workers * shape_.cluster();
  int staged_bytes_ = (shape_.staged_inputs + shape_.staged_outputs) * shape_.d_bytes;  ///< For each element of D.
  double bytes_ = compulsory_bytes(matrices_) + gate_bytes() +
                  static_cast<double>(matrices_.batch.count() * matrices_.m * matrices_.n * staged_bytes_);
  // Of a tile, leaving out what lies outside the operands.
  double rows_ = static_cast<double>(std::min<std::int64_t>(matrices_.m, shape_.tile_m));
  double columns_ = static_cast<double>(std::min<std::int64_t>(matrices_.n, shape_.tile_n));
  /// Boxes of a B that is not k-major are whole groups of lines.
  double loaded_columns_ = static_cast<double>(
      std::min<std::int64_t>(matrices_.n, shape_.is_interleaved ? shape_.tile_n : shape_.b().bytes() / k_tile_bytes));
  /// What a block fetches from L2 in a k-tile.
  double loaded_megabytes_ = mega * shape_.stages_per_k_tile() *
                             (rows_ / shape_.tile_m * shape_.a_bytes() / shape_.cluster_n +
                              loaded_columns_ * k_tile_bytes * b_tiles() / shape_.cluster_m);
};

}  // namespace

double least_seconds(const Settings& settings, const Schedule& schedule) {
  const Shape& shape = settings.shape;
  const unsigned waves = (schedule.whole_tiles + schedule.workers - 1) / schedule.workers;
  return mega * per_sum * shape.tile_m * shape.tile_n * waves * schedule.k_tiles / shape.cluster_k;
}

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
                        const Costs& costs, Traits* traits) {
  if (task.grouping == Grouping::none)
    return mega * Model(hardware, task, task, settings, schedule, costs).total(traits);
  const Shape& shape = settings.shape;
  const Geometry typical = typical_matrices(task);
  Schedule likely = make_schedule(typical, settings);
  likely.whole_tiles =
      static_cast<unsigned>(likely_tiles(task, shape.tile_m * shape.cluster_m, shape.tile_n * shape.cluster_n));
  likely.workers = std::clamp(likely.whole_tiles, 1U, schedule.workers);
  return mega * Model(hardware, task, typical, settings, likely, costs).total(traits);
}

}  // namespace gemmsmith::detail::cuda::hopper
