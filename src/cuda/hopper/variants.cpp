#include "cuda/hopper/variants.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "cuda/common/alignment.hpp"
#include "cuda/common/scale_tables.hpp"
#include "cuda/hopper/main_loops.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

using enum Consumers;
constexpr Cluster single{};
constexpr Cluster shares_b{.m = 2};
constexpr Cluster shares_a{.n = 2};
constexpr Cluster halves_k{.k = 2};
constexpr Cluster quarters_k{.k = 4};
constexpr auto clusters =
    std::to_array<Cluster>({single, shares_b, shares_a, halves_k, quarters_k, {2, 2}, {4, 1}, {1, 4}});

constexpr auto tiles = std::to_array<Tile>({
    {128, 256, cooperative}, {128, 224, cooperative},
    {128, 192, cooperative}, {128, 160, cooperative},
    {128, 128, cooperative}, {128, 96, cooperative},
    {128, 64, cooperative},  {128, 48, cooperative},
    {128, 32, cooperative},  {128, 16, cooperative},
    {256, 160, cooperative}, {256, 128, cooperative},
    {128, 192, pingpong},    {128, 176, pingpong},
    {128, 160, pingpong},    {128, 128, pingpong},
    {64, 256, pingpong},     {64, 128, pingpong},
    {64, 64, pingpong},      {64, 128, one},
    {64, 96, one},           {64, 64, one},
    {64, 48, one},           {64, 32, one},
    {64, 16, one},           {64, 8, one},
    {64, 64, one, 2},        {64, 32, one, 2},
    {64, 16, one, 2},        {64, 8, one, 2},
    {64, 16, one, 3},        {64, 8, one, 3},
});

constexpr auto untuned_plain = std::to_array<Variant>({
    {{128, 256, cooperative}, shares_b},
    {{128, 192, cooperative}, shares_b},
    {{128, 128, cooperative}, shares_b},
    {{128, 96, cooperative}, shares_a},
    {{128, 32, cooperative}, shares_b},
    {{128, 160, pingpong}, shares_b},
    {{128, 128, pingpong}, shares_b},
    {{64, 256, pingpong}, shares_b},
    {{64, 64, pingpong}, single, 2},
    {{64, 128, one}, single, 2},
    {{64, 128, one}, shares_a},
    {{64, 128, one}, {.m = 4}},
    {{64, 64, one}, shares_b},
    {{64, 32, one}, halves_k, 2},
    {{64, 16, one}, single, 2},
    {{64, 16, one}, quarters_k, 2},
});

constexpr auto untuned_in_pieces =
    std::to_array<Variant>({{{128, 128, cooperative}, shares_b}, {{128, 64, cooperative}}, {{64, 64, one}}});

constexpr auto untuned_promoted = std::to_array<Variant>({
    {{256, 128, cooperative}, shares_a},
    {{128, 128, cooperative}},
    {{128, 64, cooperative}},
    {{64, 64, one}},
    {{128, 16, cooperative}, halves_k, 2},
    {{64, 16, one}, single, 2},
});

constexpr auto untuned_mixed_input = std::to_array<Variant>({
    {{128, 256, cooperative}, shares_b},
    {{128, 128, cooperative}},
    {{128, 64, cooperative}},
    {{64, 64, one}, halves_k, 2},
    {{64, 16, one}, single, 3},
    {{64, 16, one, 2}, halves_k, 2},
    {{128, 16, cooperative}, single, 2},
    {{64, 8, one, 4}, halves_k, 2},
    {{64, 8, one, 2}, halves_k, 4},
    {{64, 8, one}, halves_k, 7},
});

// The same for groups along m or n. Those end anywhere, so a tile that is long in that direction is often half empty.
constexpr auto grouped_plain = std::to_array<Variant>({
    {{128, 256, cooperative}},
    {{128, 256, cooperative}, shares_a},
    {{128, 256, cooperative}, shares_b},
    {{128, 192, cooperative}, shares_a},
    {{128, 128, cooperative}},
    {{64, 256, pingpong}},
    {{64, 128, one}, single, 2},
    {{64, 64, one}, single, 2},
    {{64, 32, one}, single, 2},
    {{64, 16, one}, single, 2},
    {{64, 16, one}, halves_k, 2},
});

constexpr auto grouped_promoted = std::to_array<Variant>({
    {{256, 128, cooperative}, shares_a},
    {{128, 256, cooperative}},
    {{128, 256, cooperative}, shares_a},
    {{128, 128, cooperative}},
    {{64, 64, one}},
    {{64, 16, one}, single, 2},
});

/// Also for gates, which leave no registers for the crowded variants.
constexpr auto grouped_mixed_input = std::to_array<Variant>({
    {{128, 256, cooperative}},
    {{128, 128, cooperative}},
    {{128, 64, cooperative}},
    {{64, 32, one}, single, 2},
    {{64, 16, one}, single, 3},
    {{64, 16, one}, single, 2},
    {{64, 16, one, 2}, halves_k, 2},
    {{64, 8, one}, single, 4},
    {{64, 8, one, 2}, halves_k, 2},
    {{64, 8, one}, halves_k, 4},
});

constexpr auto untuned_transposing = std::to_array<Variant>({
    {{128, 256, cooperative}, shares_b},
    {{128, 192, cooperative}, shares_b},
    {{128, 128, cooperative}, shares_b},
    {{128, 64, cooperative}},
    {{64, 128, one}, single, 2},
    {{64, 64, one}, single, 2},
    {{64, 16, one}, single, 2},
});

struct VariantList {
  MainLoop main_loop;
  bool is_for_groups;
  std::span<const Variant> untuned;
};

constexpr auto variant_lists = std::to_array<VariantList>({
    {plain, false, untuned_plain},
    {in_pieces, false, untuned_in_pieces},
    {promoted, false, untuned_promoted},
    {mixed_input, false, untuned_mixed_input},
    {transposing, false, untuned_transposing},
    {plain, true, grouped_plain},
    {promoted, true, grouped_promoted},
    {mixed_input, true, grouped_mixed_input},
});

std::size_t list_for(const Task& task) {
  const MainLoop main_loop = main_loop_for(task);
  const bool is_for_groups =
      task.grouping == Grouping::m || task.grouping == Grouping::n || (task.formula.gate && main_loop != plain);
  const auto* const found = std::ranges::find_if(variant_lists, [&](const VariantList& list) {
    return list.main_loop == main_loop && list.is_for_groups == is_for_groups;
  });
  return static_cast<std::size_t>(found - variant_lists.begin());
}

/// Whether the accumulators, and whatever else the main loop holds, fit in the registers.
bool fits(MainLoop main_loop, const Variant& variant) {
  const auto& [tile, cluster, occupancy] = variant;
  // Only with packed weights is a k-tile so few bytes that one producer and one consumer fall behind memory.
  // The parts meet by st.async, which needs a cluster of more than one block.
  if (tile.k_slices > 1) return main_loop == mixed_input && cluster == halves_k && occupancy <= 2;
  if (occupancy > 2 && (main_loop != mixed_input || tile.consumers != one || tile.n > (occupancy == 3 ? 64 : 32)))
    return false;
  if (cluster.m * cluster.n > 2)
    return main_loop == plain && occupancy == 1 && tile.consumers != pingpong && tile.m <= 128 && tile.n >= 64 &&
           tile.n <= 160;
  if (main_loop == plain) return true;
  // These loops wait for their own accumulators, which the other consumer must be there to cover.
  if (tile.consumers == pingpong) return false;
  if (main_loop == transposing) return tile.m <= 128;
  if (main_loop == mixed_input) return tile.m <= 128 && cluster.n == 1;
  if (main_loop == in_pieces)
    return tile.m <= 128 && tile.n <= 128 && tile.n % 32 == 0 && cluster.n * cluster.k == 1 && occupancy == 1;
  return tile.n <= (tile.m == 256 ? 128 : 160);
}

/// Whether a task suits a variant that puts over a thousand threads on a multiprocessor, with some 48 registers each.
/// Those are for one narrow tile of columns, and a post-op or an unusual group of zero points would make them spill.
bool is_light(const Task& task) {
  const std::int64_t group = group_along_k(task.formula, Role::a_zero_point);
  const std::int64_t scale_group = group_along_k(task.formula, Role::a_scale);
  return task.n <= 8 && task.formula.has_nothing_but_auxiliaries() && weight_form_of(task) == packed_weights &&
         (scale_group == 0 || scale_group >= 32) && is_integer(task.a.type) && task.formula.auxiliaries.size() <= 3 &&
         (group == 0 || group == weight_tile_depth);
}

std::vector<Variant> list_tuning_variants(const VariantList& list) {
  std::vector<Variant> variants;
  for (const Tile& tile : tiles) {
    for (const Cluster& cluster : clusters) {
      for (int occupancy = 1; occupancy <= 4; ++occupancy) {
        const Variant variant{tile, cluster, occupancy};
        if (fits(list.main_loop, variant) && std::ranges::count(list.untuned, variant) == 0)
          variants.push_back(variant);
      }
    }
  }
  return variants;
}

/// Whether the parts that serve gates, gathering, groups, narrow weights and output scales can work in this shape.
bool suits_features(const Task& task, const Shape& shape) {
  const int accumulators = shape.accumulators_per_thread();
  // Two sets of scales in groups of 16 take the registers of 32 accumulators.
  const int most_gated = shape.main_loop == mixed_input && group_along_k(task.formula, Role::a_scale) == 16 ? 96 : 128;
  if (shape.gated == input_a && (shape.row_blocks() > 1 || accumulators > most_gated)) return false;
  if (shape.gated == input_b &&
      (accumulators > 128 || shape.b().lines % (shape.b_is_k_major ? 8 : wgmma_rows) != 0 || shape.tile_n % 8 != 0))
    return false;
  if (shape.main_loop == promoted && shape.tile_n > 160) return false;
  if (shape.gathered != no_input) {
    constexpr int most_lines_for_a_thread = 16;
    const OperandTile lines = shape.gathered == input_a ? shape.a() : shape.b();
    if (lines.multicast_blocks > 1 || 8 * lines.lines > most_lines_for_a_thread * shape.copiers()) return false;
  }
  if (task.grouping != Grouping::none && (accumulators > 128 || shape.multicast_blocks() > 2)) return false;
  if (task.grouping == Grouping::k && shape.reduced_parts() > 1) return false;
  if (shape.main_loop == mixed_input && shape.weight_form == plain_weights && shape.tile_n > 32) return false;
  if (shape.weight_form == plain_transposed_weights && shape.tile_m != shape.a().group_lines) return false;
  // A subtile is as wide as an output scale's group, and leaves no registers for another.
  return task.formula.find(Role::output_scale) == nullptr ||
         (shape.tile_n == k_tile_bytes && shape.row_blocks() == 1 && !shape.d_is_transposed);
}

}  // namespace

std::span<const Variant> untuned_variants(const Task& task) { return variant_lists[list_for(task)].untuned; }

std::span<const Variant> tuning_variants(const Task& task) {
  static const auto lists = [] {
    std::array<std::vector<Variant>, variant_lists.size()> all;
    std::ranges::transform(variant_lists, all.begin(), list_tuning_variants);
    return all;
  }();
  return lists[list_for(task)];
}

std::optional<Shape> make_shape(const Task& task, MainLoop main_loop, const Variant& variant,
                                const Hardware& hardware) {
  constexpr int reserved_per_block = 1024;
  constexpr int max_reduction_buffer_bytes = 48 << 10;
  const auto& [tile, cluster, occupancy] = variant;
  const int shared_bytes = (hardware.shared_bytes + reserved_per_block) / occupancy - reserved_per_block;
  if (task.triangle != Triangle::none && tile.m * cluster.m % (tile.n * cluster.n) != 0) return std::nullopt;
  const bool streams = staged_inputs(task) != 0;
  const std::optional<NormalGate>& gate = task.formula.gate;
  const Input gated = !gate ? no_input : gate->is_of_a ? input_a : input_b;
  const int tile_n = gated == input_b ? tile.n / 2 : tile.n;
  Shape shape{.tile_m = tile.m,
              .tile_n = tile_n,
              .consumers = tile.consumers == one ? tile.k_slices : 2,
              .k_slices = tile.k_slices,
              .cluster_m = cluster.m,
              .cluster_n = cluster.n,
              .cluster_k = cluster.k,
              .stages = 0,
              .store_buffers = 0,
              .max_subtile_columns = 64,
              .d_bytes = bytes_of(task.d.type),
              .cached_auxiliaries = cached_auxiliaries(task),
              .weight_bits = main_loop == mixed_input ? facts(task.a.type).bits : 0,
              .main_loop = main_loop,
              .is_pingpong = tile.consumers == pingpong,
              .reallocates_registers = false,
              .a_is_k_major = task.a.packing != 0 || has_aligned_rows(task.a),
              .b_is_k_major = !has_interleaved_gates(task) && has_aligned_rows(transposed(task.b)),
              .d_is_transposed = tile_n >= 32 && task.d.row_stride == 1 && task.d.column_stride != 1,
              .staged_inputs = static_cast<unsigned char>(count_bits(staged_inputs(task))),
              .staged_outputs = static_cast<unsigned char>(count_bits(staged_outputs(task)) * (gate ? 2 : 1)),
              .weight_form = main_loop == mixed_input ? weight_form_of(task) : packed_weights,
              .gated = gated,
              .is_interleaved = has_interleaved_gates(task),
              .gathered = task.a_stored_rows != 0      ? input_a
                          : task.b_stored_columns != 0 ? input_b
                                                       : no_input,
              .a_scale_lines = static_cast<short>(scale_lines(task, true, tile.m)),
              .b_scale_lines = static_cast<short>(scale_lines(task, false, tile_n)),
              .groups = static_cast<short>(task.grouping == Grouping::none ? 0 : task.batch[0])};
  const int accumulators = shape.accumulators_per_thread();
  shape.reallocates_registers =
      shape.consumers == 2 && accumulators > (main_loop == plain && task.formula.is_empty() ? 64 : 48);
  if (!suits_features(task, shape)) return std::nullopt;
  // The formula is unrolled over a subtile, and its operands need registers.
  if (accumulators > 128 || occupancy > 2 ||
      (accumulators == 128 && (main_loop != plain || is_integer(task.d.type) || shape.d_is_transposed)))
    shape.max_subtile_columns = 32;
  if (gate || task.formula.gate_gradient) shape.max_subtile_columns = 32;
  if (task.formula.operations() > 6) shape.max_subtile_columns = 16;
  if (main_loop == mixed_input && accumulators >= 96)
    shape.max_subtile_columns = 32 / shape.d_bytes;  // Leaves room for a stage.
  const auto stages_with = [&](int buffers) {
    shape.store_buffers = buffers;
    return std::min(max_stages, (shared_bytes - shape.shared_bytes()) /
                                    (shape.stage_bytes() + shape.scale_bytes(true) + shape.scale_bytes(false) + 16));
  };
  const bool scales_output = task.formula.find(Role::output_scale) != nullptr;
  if (scales_output) shape.max_subtile_columns = k_tile_bytes;
  // Staged inputs wait in the store buffers: all of them if there is room, else four small subtiles at a
  // time.
  int stages = stages_with(streams ? std::max(shape.subtiles(), 2) : 2);
  if (scales_output) {
    if (stages < 4 && !streams) stages = stages_with(1);
  } else if (!streams && stages < 4 && shape.groups + shape.staged_outputs + shape.cache_bytes() != 0) {
    // A fourth stage is worth more than wide subtiles.
    const int wide = shape.max_subtile_columns;
    shape.max_subtile_columns = wide / 2;
    if (stages_with(2) > stages && shape.subtile_columns() >= 16) {
      stages = stages_with(2);
    } else {
      shape.max_subtile_columns = wide;
    }
  } else if (streams && stages < 4) {
    shape.max_subtile_columns = std::min(shape.max_subtile_columns, 64 / shape.d_bytes);
    stages = stages_with(4);
  }
  shape.stages = stages - stages % shape.k_slices;  // So that each stage has one consumer.
  const int spare = (shared_bytes - shape.shared_bytes()) / (4 * shape.consumers * shape.buffer_bytes());
  shape.store_buffers = std::clamp(shape.subtiles(), shape.store_buffers, shape.store_buffers + std::max(spare, 0));

  const bool is_crowded =
      occupancy > 1 && (shape.reallocates_registers || shape.stages < (main_loop == mixed_input ? 3 : 4) ||
                        (occupancy > 2 && gate && (shape.weight_form == plain_weights || tile.n > 16)) ||
                        (occupancy * shape.threads() > 1024 && !is_light(task)));
  const bool splits_badly = shape.reduced_parts() > 1 && (shape.is_pingpong || shape.stages < 3 * shape.k_slices ||
                                                          shape.reduction_buffer_bytes() > max_reduction_buffer_bytes);
  // Boxes are whole swizzle patterns of eight rows, and at least 16 bytes wide.
  const bool has_bad_boxes = shape.b().box_rows() % 8 != 0 || shape.b().lines % shape.cluster_m != 0 ||
                             shape.subtile_columns() * shape.d_bytes < 16;
  // Beside so many accumulators, ping-pong has registers only for the simplest epilogue.
  const bool spills = shape.is_pingpong && accumulators > 176 && !(task.formula.is_empty() && is_half(task.d.type));
  if (shape.stages < 3 || is_crowded || splits_badly || has_bad_boxes || spills) return std::nullopt;
  return shape;
}

}  // namespace gemmsmith::detail::cuda::hopper
