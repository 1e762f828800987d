// The two families of the multistage kernel: `mma` on the tensor cores of sm_80 and newer, and `fma` on the ordinary
// units.
#include <algorithm>
#include <limits>

#include "cuda/catalog.hpp"
#include "cuda/common/alignment.hpp"
#include "cuda/common/formula_launch.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/multistage/launch.hpp"
#include "cuda/multistage/tiles.hpp"
#include "support/fail.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace multistage {
namespace {

constexpr int max_parts = 16;

/// The multiply-adds of one multiprocessor in a cycle, from NVIDIA's tables of throughput.
double peak_rate(const Hardware& hardware, const Task& task, const Settings& settings) {
  const bool is_for_servers = hardware.capability % 10 == 0 && hardware.capability < 110;
  const double generation = hardware.capability >= 90 ? 2 : 1;
  // mma.sync reaches about five eighths of what WGMMA does.
  const double half_rate =
      is_for_servers ? (hardware.capability >= 90 ? 1280 : 1024) : (settings.sums_in_f16 ? 512 : 256);
  const double parts = facts(task.a.type).is_complex ? 4 : 1;
  if (settings.shape.unit == fma_unit) return (hardware.capability == 80 ? 64 : 128) / parts;
  if (facts(task.a.type).is_double)
    return (is_for_servers ? 64 * (settings.has_tall_f64_mma ? generation : 1) : 2) / parts;
  return half_rate * 2 / settings.shape.element_bytes;
}

double estimate_seconds(const Hardware& hardware, const Task& task, const Settings& settings, float efficiency,
                        int processors) {
  constexpr double cycle = 1 / 1.7e9;
  constexpr double launch = 3e-6;
  constexpr double least_step = 0.25e-6;
  constexpr double per_stored_sum = 0.3e-9;
  constexpr double handover = 1.5e-6;
  const Tile& tile = settings.shape.tile;
  const double sums = tile.m * tile.n;
  const auto steps = static_cast<double>(divide_up(task.k, std::int64_t{tile.depth} * settings.parts));
  const std::int64_t blocks_each = divide_up(tile_count(task, tile) * settings.parts, processors);
  const auto rounds = static_cast<double>(divide_up(blocks_each, settings.blocks_per_multiprocessor));
  const double step = sums * tile.depth * cycle / (peak_rate(hardware, task, settings) * efficiency);
  const double multiplying = steps * std::max(static_cast<double>(blocks_each) * step, rounds * least_step);
  const double memory =
      static_cast<double>((task.m + task.n) * task.k * task.batch.count() * settings.shape.element_bytes) /
      (0.8 * hardware.bytes_per_second);
  const double storing = sums * per_stored_sum;
  return launch + std::max(multiplying, memory) + rounds * (storing + handover) +
         (settings.parts - 1) * (storing + handover);
}

class MultistageFamily final : public CudaFamily {
 public:
  MultistageFamily(Gpu& gpu, bool uses_tensor_cores) : CudaFamily(gpu), uses_tensor_cores_(uses_tensor_cores) {}

  [[nodiscard]] std::string_view name() const override { return uses_tensor_cores_ ? "mma" : "fma"; }

  [[nodiscard]] Features features() const override { return dense_features; }
  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    constexpr std::int64_t max_count = std::int64_t{1} << 26;
    const DType input = task.b.type;
    if (hardware().capability < 80) return "it needs sm_80 or newer";
    if (const std::string_view reason = rejection_of_types(task); !reason.empty()) return reason;
    const auto is_loadable = [&](const Layout& lines) {
      return lines.packing == 0 && (is_k_major(lines) || (bytes_of(input) > 1 && has_aligned_rows(transposed(lines))));
    };
    if (!has_weights(task) && !is_loadable(task.a)) return unaligned_a;
    if (!is_loadable(transposed(task.b))) return unaligned_b;
    if (std::max({std::abs(task.a.row_stride), std::abs(task.a.column_stride), std::abs(task.b.row_stride),
                  std::abs(task.b.column_stride)}) *
            bytes_of(input) >
        std::numeric_limits<int>::max()) {
      return "a leading dimension is 2 GiB or more";
    }
    if (std::max({task.m / 16, task.n / 16, task.k / 16,
                  divide_up(task.m, 64) * divide_up(task.n, 16) * task.batch.count()}) > max_count) {
      return "an extent is over 2^30, or the number of tiles is over 2^26";
    }
    return {};
  }

  void list(const Request& request, Candidates& candidates) const override {
    const Task& task = request.task;
    const int element = bytes_of(task.b.type);
    const int weight_bits = has_weights(task) ? facts(task.a.type).bits : 0;
    Unit unit = fma_unit;
    if (uses_tensor_cores_) unit = element <= 2 ? half_mma_unit : word_mma_unit;
    // Where a better unit takes the same problem, only the tuner tries this one.
    const bool is_outclassed = uses_tensor_cores_
                                   ? hardware().capability == 90 && element <= 2 && bytes_of(task.d.type) <= 4 &&
                                         !is_four_bits(task.d.type) && !task.a.pointer_array && !task.b.pointer_array
                                   : permits_tf32(task.numerics.math) && has_aligned_rows_or_columns(task.a) &&
                                         has_aligned_rows_or_columns(task.b);
    for (const Variant& variant : weight_bits == 0 ? variants_for(unit, element) : weight_variants) {
      const bool tuning_only = variant.tuning_only || is_outclassed;
      Settings settings{
          .shape = {variant.tile, unit, static_cast<unsigned char>(element), static_cast<unsigned char>(weight_bits),
                    is_k_major(task.a), is_k_major(transposed(task.b))},
          .blocks_per_multiprocessor = variant.blocks_per_multiprocessor,
          .sums_in_f16 = task.a.type == DType::f16 && task.d.type == DType::f16 && task.formula.is_empty() &&
                         task.numerics.accumulation == Accumulation::relaxed,
          .has_tall_f64_mma = facts(task.a.type).is_double && hardware().capability >= 90,
          .parts = 1,
          .max_blocks = max_blocks(request)};
      if ((tuning_only && !request.is_exhaustive) || settings.shape.shared_bytes() + 128 > hardware().shared_bytes)
        continue;
      list_parts(request, settings, variant.efficiency, tuning_only, candidates);
      // Hopper has the older instruction too, so the kernel of other GPUs can be tested there.
      if (request.is_exhaustive && settings.has_tall_f64_mma && variant.tile.m == 64 && !variant.tuning_only) {
        settings.has_tall_f64_mma = false;
        list_parts(request, settings, variant.efficiency, true, candidates);
      }
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto settings = configuration.as<Settings>();
    const Tile& tile = settings.shape.tile;
    std::string text = concat(tile.m, "x", tile.n, "-depth", tile.depth, "-stages", tile.stages, "-warps",
                              tile.m / tile.warp_m, "by", tile.n / tile.warp_n);
    if (settings.sums_in_f16) text += "-f16sums";
    if (settings.shape.unit == word_mma_unit && settings.shape.element_bytes >= 8 && !settings.has_tall_f64_mma)
      text += "-m8";
    if (settings.parts != 1) text += concat("-split", settings.parts);
    return text;
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    return with_auxiliary_outputs(task, source_for(task, candidate.configuration.as<Settings>()));
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_kernel(gpu(), task, candidate.configuration.as<Settings>());
  }

 private:
  [[nodiscard]] std::string_view rejection_of_types(const Task& task) const {
    const DType input = task.b.type;
    if (!uses_tensor_cores_ && input != DType::f32 && input != DType::c64) return "it takes only f32 and c64";
    const DType narrow_sums = is_integer(input) ? DType::s32 : DType::f32;
    if (compute_type(task) != (bytes_of(input) <= 2 ? narrow_sums : input))
      return "the sums must be wider than the unit's";
    if (has_weights(task)) return has_compact_tables(task) ? decoder_rejects(task) : huge_tables;
    if (task.formula.reaches_inside_sum()) return "only the weights of a 16-bit product may have tables inside the sum";
    if (is_int8(task.a.type) && is_int8(input)) return {};
    if (input != task.a.type || !is_wide_float(input) || (uses_tensor_cores_ && input == DType::c64))
      return "the unit does not take this pair of types";
    return uses_tensor_cores_ && input == DType::f32 && !permits_tf32(task.numerics.math)
               ? "f32 inputs need a math mode that permits tf32"
               : "";
  }

  /// `lines` has A's rows, or B's columns, as its rows. The ordinary units copy those an element at a time.
  [[nodiscard]] bool is_k_major(const Layout& lines) const {
    return uses_tensor_cores_ ? has_aligned_rows(lines)
                              : lines.column_stride == 1 && lines.alignment >= bytes_of(lines.type);
  }

  void list_parts(const Request& request, Settings settings, float efficiency, bool tuning_only,
                  Candidates& candidates) const {
    const Task& task = request.task;
    const int processors = request.limits.processors;
    const std::int64_t tiles = tile_count(task, settings.shape.tile);
    // Every tile adds the steps of k in order, so the bits depend only on the instruction.
    const SummationOrder in_order = uses_tensor_cores_
                                        ? mix(hash_bytes("mma.sync over the whole of k"),
                                              (settings.sums_in_f16 ? 2U : 0U) + (settings.has_tall_f64_mma ? 1U : 0U))
                                        : fused_multiply_add_order;
    for (; settings.parts <= max_parts; settings.parts *= 2) {
      const std::size_t bytes = workspace_bytes(task, settings);
      const bool fills_idle_processors =
          tiles * settings.parts <= std::int64_t{2} * processors * settings.blocks_per_multiprocessor;
      if (settings.parts > 1 &&
          (!fills_idle_processors || task.k < std::int64_t{4} * settings.shape.tile.depth * settings.parts ||
           tiles > std::int64_t{CounterPool::slice_words} || bytes > max_partial_sum_bytes)) {
        return;
      }
      candidates.push_back({.family = this,
                            .configuration = Configuration(settings),
                            .seconds = estimate_seconds(hardware(), task, settings, efficiency, processors),
                            .workspace_bytes = bytes,
                            .order = settings.parts == 1 ? in_order : varying_order,
                            .tuning_only = tuning_only});
    }
  }

  bool uses_tensor_cores_;
};

}  // namespace
}  // namespace multistage

std::unique_ptr<Family> make_mma_family(Gpu& gpu) { return std::make_unique<multistage::MultistageFamily>(gpu, true); }
std::unique_ptr<Family> make_fma_family(Gpu& gpu) { return std::make_unique<multistage::MultistageFamily>(gpu, false); }

}  // namespace gemmsmith::detail::cuda
