#include "cuda/hopper/cost_model.hpp"

#include <algorithm>
#include <cmath>

#include "problem/types.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr double mega = 1e-6;
/// 128 bytes of k take the tensor cores a cycle for 32 sums, at the 1.755 GHz that an H100 drops to when they run.
constexpr double per_sum = 1.0 / 32 / 1755;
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

/// One launch. Times are in microseconds.
class Model {
 public:
  Model(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
        const Costs& costs)
      : hardware_(hardware),
        task_(task),
        shape_(settings.shape),
        schedule_(schedule),
        costs_(costs),
        residents_(settings.residents) {}

  [[nodiscard]] double total() const {
    const double step = step_time();
    const double store = store_time();
    // Under ping-pong one consumer stores while the other multiplies.
    const double multiply =
        std::ceil(static_cast<double>(schedule_.steps) / shape_.cluster_k) * step + costs_.tile_change;
    const double tile = shape_.is_pingpong ? std::max(multiply, (multiply + store) / 2) : multiply + store;
    const unsigned waves = (schedule_.whole_tiles + schedule_.workers - 1) / schedule_.workers;
    double busy = waves * tile;
    double tail = store;
    if (schedule_.split_tiles == 0) {
      busy -= tile - multiply;
    } else {
      const double share = static_cast<double>(schedule_.split_tiles) / schedule_.split_workers;
      busy += share * schedule_.steps * step + (share > 1 ? tile - multiply : 0) + skew_time(share);
      tail += join_time(share);
    }
    if (shape_.joined_parts() > 1)
      tail +=
          costs_.cluster_join * shape_.joined_parts() + costs_.cluster_join_per_megabyte * mega * shape_.inbox_bytes();

    // Work draws power, which lowers the clock, so idle multiprocessors are partly made up for.
    const double block_steps =
        static_cast<double>(schedule_.whole_tiles + schedule_.split_tiles) * schedule_.steps * shape_.sharers();
    busy += block_steps * (costs_.power_per_million_sums * mega * rows_ * columns_ * passes() +
                           costs_.power_per_l2_megabyte * loaded_megabytes_);

    const double memory = bytes_ * per_byte() / bandwidth_share;
    const bool leaves_room = 2 * blocks_ <= residents_ * hardware_.multiprocessors;
    const double launch = (leaves_room ? costs_.launch_beside_the_last : costs_.launch) +
                          (shape_.cluster() > 1 ? costs_.cluster_launch : 0);
    return launch + overlapped(busy, memory) + costs_.unhidden_memory_share * std::min(busy, memory) + tail;
  }

 private:
  [[nodiscard]] double per_byte() const { return 1 / (mega * hardware_.bytes_per_second); }
  /// How often a step keeps the tensor cores for 128 bytes of k.
  [[nodiscard]] double passes() const { return shape_.method == in_pieces ? 6 : shape_.b_tiles_per_stage(); }

  [[nodiscard]] double step_time() const {
    const int slices_in_tile = shape_.tile_m / slice_rows;
    const double tensor = per_sum * shape_.tile_m * shape_.tile_n * passes();
    const double read_bytes =
        passes() * slices_in_tile * ((shape_.method == decoded ? 0 : slice_rows) + shape_.tile_n) * step_bytes;
    const double shared =
        costs_.per_shared_megabyte * mega * (read_bytes + shape_.stage_bytes() * shape_.stages_per_step());
    const double fetching = costs_.per_fetched_megabyte * loaded_megabytes_;
    // What a consumer does between its turns at the tensor cores, and what that takes from the others.
    double alone = costs_.least_step;
    double decoding = 0;
    if (shape_.method == decoded) {
      alone = costs_.decoding_latency / shape_.block_k + tensor / shape_.consumers * costs_.unhidden_decoding_share;
      decoding = costs_.decoding * slices_in_tile;
    } else if (shape_.method != direct) {
      const bool has_scales = task_.formula.has_scales_along_k();
      alone = tensor / shape_.consumers +
              shape_.slices() * (has_scales ? costs_.scaling_latency : costs_.promoting_latency) +
              costs_.per_promoted_sum * shape_.sums_per_thread();
    }
    // Blocks that share a multiprocessor are not dealt out evenly.
    const double even = blocks_ / hardware_.multiprocessors;
    const double crowd =
        std::ceil(even) + costs_.uneven_share * std::max(0.0, std::min<double>(residents_, 2 * even) - std::ceil(even));
    return overlapped(crowd * tensor, crowd * shared, crowd * fetching, crowd * decoding, alone,
                      costs_.load_latency * shape_.stages_per_step() / (shape_.stages - 1),
                      costs_.per_l2_megabyte * blocks_ * loaded_megabytes_);
  }

  [[nodiscard]] double store_time() const {
    double factor = shape_.d_is_transposed ? costs_.transposed_store_factor : 1;
    if (!stores_by_copy_engine(task_, shape_)) factor = costs_.plain_store_factor;
    const auto operations = static_cast<double>(task_.formula.post_ops.size() + task_.formula.auxiliaries.size());
    return costs_.store +
           mega * rows_ * columns_ *
               (costs_.per_stored_megabyte * shape_.d_bytes * factor + costs_.per_million_operations * operations) +
           costs_.per_held_sum * shape_.sums_per_thread();
  }

  /// `share` is the number of split tiles to a worker.
  [[nodiscard]] double join_time(double share) const {
    const double slot_megabytes = mega * sizeof(float) * shape_.tile_m * shape_.tile_n;
    return costs_.join + std::max(2.0, 1 / share) * (costs_.join_per_part + costs_.join_per_megabyte * slot_megabytes) +
           costs_.join_per_total_megabyte * slot_megabytes * schedule_.slot_count() * shape_.cluster();
  }

  [[nodiscard]] double skew_time(double share) const {
    if (schedule_.split_workers % schedule_.split_tiles == 0) return 0;
    const double loaded = share * schedule_.steps * blocks_ * loaded_megabytes_ / mega;
    return costs_.skew_share * per_byte() * loaded * std::min(1.0, bytes_ / (4 * hardware_.l2_bytes));
  }

  const Hardware& hardware_;
  const Task& task_;
  const Shape& shape_;
  const Schedule& schedule_;
  const Costs& costs_;
  int residents_;
  double blocks_ = schedule_.workers * shape_.cluster();
  double bytes_ = compulsory_bytes(task_);
  // Of a tile, leaving out what lies outside the operands.
  double rows_ = static_cast<double>(std::min<std::int64_t>(task_.m, shape_.tile_m));
  double columns_ = static_cast<double>(std::min<std::int64_t>(task_.n, shape_.tile_n));
  /// What a block fetches from L2 in a step.
  double loaded_megabytes_ = mega * shape_.stages_per_step() *
                             (rows_ / shape_.tile_m * shape_.a_bytes() / shape_.cluster_n +
                              columns_ * step_bytes * shape_.b_tiles_per_stage() / shape_.cluster_m);
};

}  // namespace

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, const Schedule& schedule,
                        const Costs& costs) {
  return mega * Model(hardware, task, settings, schedule, costs).total();
}

}  // namespace gemmsmith::detail::cuda::hopper
