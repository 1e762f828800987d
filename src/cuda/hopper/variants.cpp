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
  if (main_loop == mixed_input) return tile.m <= 128 && cluster.n == 1;
  if (main_loop == in_pieces)
    return tile.m <= 128 && tile.n <= 128 && tile.n % 32 == 0 && cluster.n * cluster.k == 1 && occupancy == 1;
  return tile.n <= (tile.m == 256 ? 128 : 160);
}

/// Whether a task suits a variant that puts over a thousand threads on a multiprocessor, with some 48 registers each.
/// Those are for one narrow tile of columns, and a post-op or an unusual group of zero points would make them spill.
bool is_light(const Task& task) {
  const std::int64_t group = group_along_k(task.formula, Role::a_zero_point);
  return task.n <= 8 && task.formula.has_nothing_but_auxiliaries() && task.formula.auxiliaries.size() <= 3 &&
         (group == 0 || group == weight_tile_depth);
}

std::vector<Variant> list_tuning_variants(MainLoop main_loop) {
  std::vector<Variant> variants;
  for (const Tile& tile : tiles) {
    for (const Cluster& cluster : clusters) {
      for (int occupancy = 1; occupancy <= 4; ++occupancy) {
        const Variant variant{tile, cluster, occupancy};
        if (fits(main_loop, variant) && std::ranges::count(untuned_variants(main_loop), variant) == 0)
          variants.push_back(variant);
      }
    }
  }
  return variants;
}

}  // namespace

std::span<const Variant> untuned_variants(MainLoop main_loop) {
  using Variants = std::span<const Variant>;
  return std::array<Variants, 4>{untuned_plain, untuned_in_pieces, untuned_promoted, untuned_mixed_input}[main_loop];
}

std::span<const Variant> tuning_variants(MainLoop main_loop) {
  static const std::array lists{list_tuning_variants(plain), list_tuning_variants(in_pieces),
                                list_tuning_variants(promoted), list_tuning_variants(mixed_input)};
  return lists[main_loop];
}

std::optional<Shape> make_shape(const Task& task, MainLoop main_loop, const Variant& variant,
                                const Hardware& hardware) {
  constexpr int reserved_per_block = 1024;
  constexpr int max_reduction_buffer_bytes = 48 << 10;
  const auto& [tile, cluster, occupancy] = variant;
  const int shared_bytes = (hardware.shared_bytes + reserved_per_block) / occupancy - reserved_per_block;
  if (task.triangle != Triangle::none && tile.m * cluster.m % (tile.n * cluster.n) != 0) return std::nullopt;
  const bool streams = staged_inputs(task) != 0;
  Shape shape{.tile_m = tile.m,
              .tile_n = tile.n,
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
              .a_is_k_major = main_loop == mixed_input || has_aligned_rows(task.a),
              .b_is_k_major = has_aligned_rows(transposed(task.b)),
              .d_is_transposed = tile.n >= 32 && task.d.row_stride == 1 && task.d.column_stride != 1,
              .staged_inputs = static_cast<unsigned char>(count_bits(staged_inputs(task))),
              .staged_outputs = static_cast<unsigned char>(count_bits(staged_outputs(task)))};
  const int accumulators = shape.accumulators_per_thread();
  shape.reallocates_registers =
      shape.consumers == 2 && accumulators > (main_loop == plain && task.formula.is_empty() ? 64 : 48);
  // The formula is unrolled over a subtile, and its operands need registers.
  if (accumulators > 128 || occupancy > 2 ||
      (accumulators == 128 && (main_loop != plain || is_integer(task.d.type) || shape.d_is_transposed)))
    shape.max_subtile_columns = 32;
  if (task.formula.post_ops.size() + task.formula.auxiliaries.size() > 6) shape.max_subtile_columns = 16;
  if (main_loop == mixed_input && tile.n >= 192)
    shape.max_subtile_columns = 32 / shape.d_bytes;  // Leaves room for a stage.
  const auto stages_with = [&](int buffers) {
    shape.store_buffers = buffers;
    return std::min(max_stages, (shared_bytes - shape.shared_bytes()) / (shape.stage_bytes() + 16));
  };
  // Staged inputs wait in the store buffers: all of them if there is room, else four small subtiles at a
  // time.
  int stages = stages_with(streams ? std::max(shape.subtiles(), 2) : 2);
  if (streams && stages < 4) {
    shape.max_subtile_columns = std::min(shape.max_subtile_columns, 64 / shape.d_bytes);
    stages = stages_with(4);
  }
  shape.stages = stages - stages % shape.k_slices;  // So that each stage has one consumer.
  const int spare = (shared_bytes - shape.shared_bytes()) / (4 * shape.consumers * shape.buffer_bytes());
  shape.store_buffers = std::clamp(shape.subtiles(), shape.store_buffers, shape.store_buffers + std::max(spare, 0));

  const bool is_crowded =
      occupancy > 1 && (shape.reallocates_registers || shape.stages < (main_loop == mixed_input ? 3 : 4) ||
                        (occupancy * shape.threads() > 1024 && !is_light(task)));
  const bool splits_badly = shape.reduced_parts() > 1 && (shape.is_pingpong || shape.stages < 3 * shape.k_slices ||
                                                          shape.reduction_buffer_bytes() > max_reduction_buffer_bytes);
  // Boxes are whole swizzle patterns of eight rows, and at least 16 bytes wide.
  const bool has_bad_boxes = shape.b().box_rows() % 8 != 0 || shape.b().lines % shape.cluster_m != 0 ||
                             shape.subtile_columns() * shape.d_bytes < 16;
  const bool has_too_many_scales = tile.n > 64 && scales_each_column(task, tile.n);
  // Beside so many accumulators, ping-pong has registers only for the simplest epilogue.
  const bool spills = shape.is_pingpong && accumulators > 176 && !(task.formula.is_empty() && is_half(task.d.type));
  if (shape.stages < 3 || is_crowded || splits_badly || has_bad_boxes || has_too_many_scales || spills)
    return std::nullopt;
  return shape;
}

}  // namespace gemmsmith::detail::cuda::hopper
