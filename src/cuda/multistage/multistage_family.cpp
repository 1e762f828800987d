// The two families of the multistage kernel: `mma` on the tensor cores of sm_80 and newer, and `fma` on the ordinary
// units.
#include <algorithm>
#include <limits>
#include <optional>

#include "cuda/common/alignment.hpp"
#include "cuda/common/corrected_family.hpp"
#include "cuda/common/gates.hpp"
#include "cuda/common/reduction.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/common/summation_order.hpp"
#include "cuda/common/workspace.hpp"
#include "cuda/multistage/cost_model.hpp"
#include "cuda/multistage/tiles.hpp"
#include "support/format.hpp"
#include "support/integers.hpp"

namespace gemmsmith::detail::cuda {
namespace multistage {
namespace {

/// Of A or B. Nothing if the unit cannot load it.
std::optional<Source> source_of(const Task& task, bool is_a, Unit unit) {
  const Layout lines = is_a ? task.a : transposed(loaded_b(task.b, has_interleaved_gates(task)));
  const int element = bytes_of(lines.type);
  const bool is_k_major = lines.column_stride == 1;
  if (lines.packing != 0 || (!is_k_major && (lines.row_stride != 1 || element == 1))) return std::nullopt;
  const std::int64_t leading = is_k_major ? lines.row_stride : lines.column_stride;
  if (!is_k_major && (is_a ? task.a_stored_rows : task.b_stored_columns) != 0) return std::nullopt;
  // A group may start at any element.
  const bool cuts_runs = task.grouping == (is_k_major ? Grouping::k : is_a ? Grouping::m : Grouping::n);
  const int aligned = std::min(lines.alignment, stride_alignment(cuts_runs ? 1 : leading, lines.type));
  if (aligned < (element == 1 ? 16 : element) || std::abs(leading) > std::numeric_limits<int>::max() / element)
    return std::nullopt;
  // A shifted row has padding for one run, not for one of gates and one of values.
  const bool has_halves = task.formula.gate && !has_interleaved_gates(task) && has_gate_of_a(task) == is_a;
  if (aligned == 2 && !is_k_major && has_halves) return std::nullopt;
  // The ordinary units transpose what is k-major, an element at a time. Only 16-bit types gain from sizes in between.
  const bool copies_elements = (unit == fma_unit && is_k_major) || (aligned < 16 && element > 2);
  return Source{is_k_major, static_cast<unsigned char>(copies_elements ? element : aligned)};
}

std::span<const Variant> variants_of(const Task& task, Unit unit) {
  if (has_weights(task)) return weight_variants;
  return is_fp8(task.b.type) ? fp8_variants : variants_for(unit, bytes_of(task.b.type));
}

Gated gated_input(const Task& task) {
  if (!task.formula.gate) return ungated;
  return has_gate_of_a(task) ? gated_a : has_interleaved_gates(task) ? interleaved_b : gated_b;
}

std::string_view rejection_of_gate(const Task& task) {
  if (!task.formula.gate) return {};
  if (bytes_of(task.b.type) > 2 || epilogue_type(task) != DType::f32)
    return "a gate needs inputs of at most 16 bits, and an epilogue in f32";
  if (task.a.pointer_array || task.b.pointer_array) return "a gate cannot follow an array of pointers";
  return has_interleaved_gates(task) && has_gate_of_a(task) ? interleaved_in_a : "";
}

/// Whether the kernel has the registers for this tile, and its halves are whole fragments and whole tiles of weights.
bool is_viable(const Task& task, const Shape& shape) {
  const Tile& tile = shape.tile;
  // Unaligned rows need registers that the largest 16-bit tiles lack.
  if (shape.element_bytes == 2 && tile.m * tile.n > 128 * 128 &&
      std::min(shape.a_source.copy_bytes, shape.b_source.copy_bytes) < max_alignment)
    return false;
  if (shape.rows_in_d(tile.warp_m) < 16 || shape.columns_in_d(tile.warp_n) < 16) return false;
  if (shape.weight_bits != 0 && shape.rows_in_d(tile.m) % weight_tile_lines != 0) return false;
  return task.triangle == Triangle::none || shape.rows_in_d(tile.m) % shape.columns_in_d(tile.n) == 0;
}

/// A gate's gradient takes many registers.
short blocks_per_multiprocessor(const Task& task, const Variant& variant) {
  const short usual = variant.blocks_per_multiprocessor;
  return static_cast<short>(task.formula.gate_gradient && usual > 2 ? usual * 2 / 3 : usual);
}

/// Whether a tile that is smaller, or one that is larger, is sure to be better. Planning is quicker for not estimating
/// it.
bool is_hopeless(const Task& task, const Shape& shape, int processors) {
  const Tile& tile = shape.tile;
  const Geometry typical = multiplied_matrices(task);
  const bool is_mostly_empty = (tile.m > 32 && tile.m >= 2 * typical.m) || (tile.n > 32 && tile.n >= 2 * typical.n);
  const bool could_grow = tile.n < 64 && typical.n >= 4 * std::int64_t{tile.n} && typical.m >= 64 && typical.k > 64;
  return is_mostly_empty || (could_grow && tile_count(task, shape) > std::int64_t{32} * processors);
}

class MultistageFamily final : public CorrectedFamily {
 public:
  MultistageFamily(Gpu& gpu, bool uses_tensor_cores)
      : CorrectedFamily(gpu, multistage_kernel), uses_tensor_cores_(uses_tensor_cores) {}

  [[nodiscard]] std::string_view name() const override { return uses_tensor_cores_ ? "mma" : "fma"; }

  [[nodiscard]] Features features() const override {
    Features features = dense_features.with(elementwise_features)
                            .with({Feature::triangle, Feature::mirror, Feature::groups, Feature::gather});
    features.add(Feature::skip_flag, !uses_tensor_cores_);
    features.add(Feature::gate, uses_tensor_cores_);
    return features;
  }

  [[nodiscard]] std::string_view rejects(const Task& task) const override {
    constexpr std::int64_t max_extent = std::int64_t{1} << 30;
    if (!hardware().features.has_multistage) return "it needs sm_80 or newer";
    for (const std::string_view reason : {rejection_of_types(task), rejection_of_gate(task)}) {
      if (!reason.empty()) return reason;
    }
    const Unit unit = unit_for(task);
    const std::optional<Source> b = source_of(task, false, unit);
    if (has_weights(task)) {
      if (!b || b->copy_bytes != max_alignment) return unaligned_b;
    } else if (!b || !source_of(task, true, unit)) {
      return "A and B need contiguous rows or columns, less than 2 GiB apart; 8-bit ones aligned, and along k";
    }
    if (std::max({task.m, task.n, task.k, most_tiles(task, 16, 16)}) > max_extent)
      return "an extent, or the number of tiles, is over 2^30";
    return {};
  }

  void list_uncorrected(const Request& request, double hopeless_seconds, Candidates& candidates) const override {
    const Task& task = request.task;
    const Unit unit = unit_for(task);
    const bool is_outclassed = has_a_better_unit(task);
    if (is_outclassed && !request.is_exhaustive) return;
    const int element = bytes_of(task.b.type);
    const int weight_bits = has_weights(task) ? facts(task.a.type).bits : 0;
    Source a = source_of(task, true, unit).value_or(Source{true, max_alignment});
    Source b = source_of(task, false, unit).value_or(Source{});
    // Two narrow sizes would be one more variant to compile.
    if (std::max(a.copy_bytes, b.copy_bytes) < max_alignment)
      a.copy_bytes = b.copy_bytes = std::min(a.copy_bytes, b.copy_bytes);
    const int least_copy = std::min(a.copy_bytes, b.copy_bytes);
    for (const Variant& variant : variants_of(task, unit)) {
      if ((variant.use == for_unaligned && least_copy == max_alignment) ||
          (variant.use == for_odd_pitches && least_copy != 2))
        continue;
      const Tile& tile = variant.tile;
      const Shape shape{tile,
                        unit,
                        static_cast<unsigned char>(element),
                        static_cast<unsigned char>(weight_bits),
                        a,
                        b,
                        gated_input(task)};
      if (!is_viable(task, shape)) continue;
      bool tuning_only = variant.use == for_tuner || is_outclassed ||
                         (weight_bits == 0 && element > 1 && is_hopeless(task, shape, request.limits.processors));
      Settings settings{.shape = shape,
                        .blocks_per_multiprocessor = blocks_per_multiprocessor(task, variant),
                        .accumulates_in_f16 = task.a.type == DType::f16 && task.d.type == DType::f16 &&
                                              task.formula.is_empty() &&
                                              task.numerics.accumulation == Accumulation::relaxed,
                        .has_tall_f64_mma = facts(task.a.type).is_double && hardware().features.has_tall_f64_mma,
                        .reduces_in_cluster = false,
                        .parts = 1,
                        .max_blocks = max_blocks(request)};
      tuning_only = tuning_only || least_seconds(hardware(), task, settings) > hopeless_seconds;
      if ((tuning_only && !request.is_exhaustive) ||
          settings.shape.shared_bytes(tile.stages) + 128 > hardware().shared_bytes)
        continue;
      list_parts(request, settings, tuning_only, candidates);
      // Hopper has the older instruction too, so the kernel of other GPUs can be tested there.
      if (request.is_exhaustive && settings.has_tall_f64_mma && tile.m == 64 && tile.n == 64) {
        settings.has_tall_f64_mma = false;
        list_parts(request, settings, true, candidates);
      }
    }
  }

  [[nodiscard]] std::string describe(const Configuration& configuration) const override {
    const auto settings = configuration.as<Settings>();
    const Tile& tile = settings.shape.tile;
    std::string text = concat(tile.m, "x", tile.n, "-depth", tile.depth, "-stages", tile.stages, "-warps",
                              tile.m / tile.warp_m, "by", tile.n / tile.warp_n);
    if (settings.shape.unit == pieces_unit) text += "-pieces";
    if (settings.accumulates_in_f16) text += "-f16sums";
    if (settings.shape.unit == word_mma_unit && settings.shape.element_bytes >= 8 && !settings.has_tall_f64_mma)
      text += "-m8";
    if (settings.parts != 1) text += concat(settings.reduces_in_cluster ? "-clusterk" : "-split", settings.parts);
    return text;
  }

  [[nodiscard]] double estimate(const Task& task, const Configuration& configuration, const Costs& costs,
                                Traits* traits) const override {
    return estimate_seconds(hardware(), task, configuration.as<Settings>(), costs, traits);
  }

  [[nodiscard]] std::vector<KernelSource> sources(const Task& task, const Candidate& candidate) const override {
    const auto settings = candidate.configuration.as<Settings>();
    std::vector<KernelSource> sources = with_auxiliary_outputs(task, source_for(task, settings));
    if (settings.has_second_kernel()) sources.push_back(Reduction::source(task));
    return sources;
  }

  [[nodiscard]] std::unique_ptr<Kernel> build(const Task& task, const Candidate& candidate) const override {
    return make_kernel(gpu(), task, candidate.configuration.as<Settings>());
  }

 private:
  [[nodiscard]] Unit unit_for(const Task& task) const {
    if (!uses_tensor_cores_) return fma_unit;
    if (bytes_of(task.b.type) <= 2) return half_mma_unit;
    return part_of(task.b.type) == DType::f32 && !permits_tf32(task.numerics.math) ? pieces_unit : word_mma_unit;
  }

  [[nodiscard]] std::string_view rejection_of_types(const Task& task) const {
    const DType input = task.b.type;
    if (!uses_tensor_cores_ && part_of(input) != DType::f32) return "it takes only f32 and c64";
    const DType narrow_accumulator = is_integer(input) ? DType::s32 : DType::f32;
    if (compute_type(task) != (bytes_of(input) <= 2 ? narrow_accumulator : input))
      return "the accumulators must be wider than the unit's";
    if (has_weights(task)) return has_compact_tables(task) ? decoder_rejects(task) : huge_tables;
    if (is_fp8(task.a.type) && is_fp8(input)) {
      if (!hardware().features.has_fp8_mma) return "FP8 needs sm_89 or newer";
      return has_compact_tables(task) ? rejection_of_block_scales(task) : huge_tables;
    }
    if (task.formula.reaches_inside_sum())
      return "only FP8, and the weights of a 16-bit product, may have tables inside the sum";
    if (is_int8(task.a.type) && is_int8(input)) return {};
    if (input != task.a.type || !is_wide_float(input)) return "the unit does not take this pair of types";
    return unit_for(task) == pieces_unit ? pieces_reject(task) : "";
  }

  /// Where another unit is sure to be faster, only the tuner tries this one.
  [[nodiscard]] bool has_a_better_unit(const Task& task) const {
    if (!uses_tensor_cores_) return permits_tf32(task.numerics.math) && task.k >= 32;
    const bool wgmma_takes_types = hardware().features.has_wgmma && bytes_of(task.b.type) <= 2 &&
                                   bytes_of(task.d.type) <= 4 && !is_four_bits(task.d.type) && !task.a.pointer_array &&
                                   !task.b.pointer_array;
    if (!wgmma_takes_types) return false;
    const bool is_indexed = task.grouping != Grouping::none || task.a_stored_rows + task.b_stored_columns != 0;
    if (is_indexed && task.numerics.reproducibility != Reproducibility::invariant) return false;
    // WGMMA's bits then serve every size and alignment.
    if (has_weights(task) || bytes_of(task.b.type) == 1 || task.numerics.reproducibility == Reproducibility::invariant)
      return true;
    const bool is_aligned = has_aligned_rows_or_columns(task.a) && has_aligned_rows_or_columns(task.b) &&
                            has_aligned_rows_or_columns(task.d);
    return is_aligned && task.k > 128 && std::max(task.m, task.n) > 128 && std::min(task.m, task.n) > 32;
  }

  void list_parts(const Request& request, Settings settings, bool tuning_only, Candidates& candidates) const {
    const Task& task = request.task;
    const auto add = [&](std::int64_t parts) {
      settings.parts = static_cast<int>(parts);
      const std::size_t bytes = workspace_bytes(task, settings);
      if (bytes > max_partial_sum_bytes) return;
      candidates.push_back({.family = this,
                            .configuration = Configuration(settings),
                            .seconds = estimate_seconds(hardware(), task, settings, h100_costs),
                            .workspace_bytes = bytes,
                            .order = parts == 1 ? order_of(settings) : varying_order,
                            .tuning_only = tuning_only});
    };
    add(1);
    const std::int64_t tiles = tile_count(task, settings.shape);
    const std::int64_t processors = request.limits.processors;
    const std::int64_t slots = processors * settings.blocks_per_multiprocessor;
    const std::int64_t most_parts = task.k / (2 * std::int64_t{settings.shape.tile.depth});
    if (tiles == 0 || tiles > 2 * slots || task.has_skip_flag || task.grouping != Grouping::none || task.formula.gate)
      return;
    // As many as fill each multiprocessor once, twice or wholly, and some others.
    const auto add_fillings = [&](std::int64_t filled, std::int64_t least, std::int64_t most, auto... others) {
      std::array choices{filled / tiles, 2 * filled / tiles, filled * settings.blocks_per_multiprocessor / tiles,
                         std::int64_t{others}...};
      std::ranges::sort(choices);
      for (std::int64_t last = least - 1; const std::int64_t choice : choices) {
        if (const std::int64_t parts = std::min({choice, most, most_parts}); parts > last) add(last = parts);
      }
    };
    // Two or three even out the last wave.
    const int few = 3 * tiles > processors ? 3 : 0;
    // A larger tile has no registers to spare. A block of a cluster has one tile, so it cannot keep to a cap.
    constexpr int most_cluster_blocks = 8;
    if (!hardware().features.has_clusters || settings.shape.tile.m * settings.shape.tile.n > 64 * 64 ||
        tiles * most_cluster_blocks > settings.max_blocks) {
      add_fillings(processors, 2, most_parts, few - 1, few);
      return;
    }
    add_fillings(processors, 3, most_parts);
    settings.reduces_in_cluster = true;
    const std::int64_t filled = filled_by_clusters(request.limits.processors, most_cluster_blocks);
    add_fillings(filled, 2, most_cluster_blocks, 3 * filled / tiles, few - 1, few);
  }

  /// Every tile adds the values of k in order, so the bits depend only on the instruction. With pieces they also depend
  /// on whether another row of the tile has a value that pieces cannot hold.
  static SummationOrder order_of(const Settings& settings) {
    if (settings.shape.unit == fma_unit) return fused_multiply_add_order;
    if (settings.shape.unit == pieces_unit) return varying_order;
    return mix(hash_bytes("mma.sync over the whole of k"),
               (settings.accumulates_in_f16 ? 2U : 0U) + (settings.has_tall_f64_mma ? 1U : 0U));
  }

  bool uses_tensor_cores_;
};

}  // namespace
}  // namespace multistage

std::unique_ptr<Family> make_mma_family(Gpu& gpu) { return std::make_unique<multistage::MultistageFamily>(gpu, true); }
std::unique_ptr<Family> make_fma_family(Gpu& gpu) { return std::make_unique<multistage::MultistageFamily>(gpu, false); }

}  // namespace gemmsmith::detail::cuda
