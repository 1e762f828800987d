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

constexpr auto untuned_direct = std::to_array<Variant>({
    {{128, 256, cooperative}, shares_b},
    {{128, 192, cooperative}, shares_b},
    {{128, 128, cooperative}, shares_b},
    {{128, 160, pingpong}, shares_b},
    {{128, 128, pingpong}, shares_b},
    {{128, 32, cooperative}, shares_b},
    {{64, 128, one}, single, 2},
    {{64, 128, one}, {.m = 4}},
    {{64, 64, one}, shares_b},
    {{64, 32, one}, halves_k, 2},
    {{64, 16, one}, single, 2},
    {{64, 16, one}, quarters_k, 2},
});

constexpr auto untuned_in_pieces = std::to_array<Variant>({{{128, 128, cooperative}, shares_b}, {{64, 64, one}}});

constexpr auto untuned_promoted = std::to_array<Variant>({
    {{256, 128, cooperative}, shares_a},
    {{128, 128, cooperative}},
    {{128, 64, cooperative}},
    {{64, 64, one}},
    {{128, 16, cooperative}, halves_k, 2},
    {{64, 16, one}, single, 2},
});

constexpr auto untuned_decoded = std::to_array<Variant>({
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

/// Whether the sums, and whatever else the main loop holds, fit in the registers.
bool fits(Method method, const Variant& variant) {
  const auto& [tile, cluster, residents] = variant;
  // Only with packed weights is a step so few bytes that one producer and one consumer fall behind memory.
  // The parts meet by st.async, which needs a cluster of more than one block.
  if (tile.parts_of_k > 1) return method == decoded && cluster == halves_k && residents <= 2;
  if (residents > 2 && (method != decoded || tile.consumers != one || tile.n > (residents == 3 ? 64 : 32)))
    return false;
  if (cluster.m * cluster.n > 2)
    return method == direct && residents == 1 && tile.consumers != pingpong && tile.m <= 128 && tile.n >= 64 &&
           tile.n <= 160;
  if (method == direct) return true;
  // These loops wait for their own sums, which the other consumer must be there to cover.
  if (tile.consumers == pingpong) return false;
  if (method == decoded) return tile.m <= 128 && cluster.n == 1;
  if (method == in_pieces)
    return tile.m <= 128 && tile.n <= 128 && tile.n % 32 == 0 && cluster.n * cluster.k == 1 && residents == 1;
  return tile.n <= (tile.m == 256 ? 128 : 160);
}

/// Whether a task suits a variant that puts over a thousand threads on a multiprocessor, with some 48 registers each.
/// Those are for one narrow tile of columns, and a post-op or an unusual group of zero points would make them spill.
bool is_light(const Task& task) {
  const std::int64_t group = group_along_k(task.formula, Role::a_zero_point);
  return task.n <= 8 && task.formula.has_nothing_but_auxiliaries() && task.formula.auxiliaries.size() <= 3 &&
         (group == 0 || group == weight_tile_depth);
}

std::vector<Variant> list_tuning_variants(Method method) {
  std::vector<Variant> variants;
  for (const Tile& tile : tiles) {
    for (const Cluster& cluster : clusters) {
      for (int residents = 1; residents <= 4; ++residents) {
        const Variant variant{tile, cluster, residents};
        if (fits(method, variant) && std::ranges::count(untuned_variants(method), variant) == 0)
          variants.push_back(variant);
      }
    }
  }
  return variants;
}

}  // namespace

std::span<const Variant> untuned_variants(Method method) {
  using Variants = std::span<const Variant>;
  return std::array<Variants, 4>{untuned_direct, untuned_in_pieces, untuned_promoted, untuned_decoded}[method];
}

std::span<const Variant> tuning_variants(Method method) {
  static const std::array lists{list_tuning_variants(direct), list_tuning_variants(in_pieces),
                                list_tuning_variants(promoted), list_tuning_variants(decoded)};
  return lists[method];
}

std::optional<Shape> make_shape(const Task& task, Method method, const Variant& variant, const Hardware& hardware) {
  constexpr int reserved_per_block = 1024;
  constexpr int max_inbox_bytes = 48 << 10;
  const auto& [tile, cluster, residents] = variant;
  const int shared_bytes = (hardware.shared_bytes + reserved_per_block) / residents - reserved_per_block;
  const bool streams = streamed_auxiliary(task) >= 0;
  Shape shape{.tile_m = tile.m,
              .tile_n = tile.n,
              .consumers = tile.consumers == one ? tile.parts_of_k : 2,
              .block_k = tile.parts_of_k,
              .cluster_m = cluster.m,
              .cluster_n = cluster.n,
              .cluster_k = cluster.k,
              .stages = 0,
              .store_buffers = 0,
              .max_slab_columns = 64,
              .d_bytes = bytes_of(task.d.type),
              .cached_auxiliaries = cached_auxiliaries(task),
              .weight_bits = method == decoded ? facts(task.a.type).bits : 0,
              .method = method,
              .is_pingpong = tile.consumers == pingpong,
              .lends_registers = false,
              .a_is_k_major = method == decoded || has_aligned_rows(task.a),
              .b_is_k_major = has_aligned_rows(transposed(task.b)),
              .d_is_transposed = tile.n >= 32 && task.d.row_stride == 1 && task.d.column_stride != 1};
  const int sums = shape.sums_per_thread();
  shape.lends_registers = shape.consumers == 2 && sums > (method == direct && task.formula.is_empty() ? 64 : 48);
  // The formula is unrolled over a slab, and its operands need registers.
  if (sums > 128 || residents > 2 ||
      (sums == 128 && (method != direct || is_integer(task.d.type) || shape.d_is_transposed)))
    shape.max_slab_columns = 32;
  if (task.formula.post_ops.size() + task.formula.auxiliaries.size() > 6) shape.max_slab_columns = 16;
  if (method == decoded && tile.n >= 192) shape.max_slab_columns = 32 / shape.d_bytes;  // Leaves room for a stage.
  const auto stages_with = [&](int buffers) {
    shape.store_buffers = buffers;
    return std::min(max_stages, (shared_bytes - shape.shared_bytes()) / (shape.stage_bytes() + 16));
  };
  // A streamed auxiliary operand waits in the store buffers: all of it if there is room, else four small slabs at a
  // time.
  int stages = stages_with(streams ? std::max(shape.slabs(), 2) : 2);
  if (streams && stages < 4) {
    shape.max_slab_columns = std::min(shape.max_slab_columns, 64 / shape.d_bytes);
    stages = stages_with(4);
  }
  shape.stages = stages - stages % shape.block_k;  // So that each stage has one consumer.
  const int spare = (shared_bytes - shape.shared_bytes()) / (4 * shape.consumers * shape.slab_bytes());
  shape.store_buffers = std::clamp(shape.slabs(), shape.store_buffers, shape.store_buffers + std::max(spare, 0));

  const bool is_crowded = residents > 1 && (shape.lends_registers || shape.stages < (method == decoded ? 3 : 4) ||
                                            (residents * shape.threads() > 1024 && !is_light(task)));
  const bool splits_badly = shape.joined_parts() > 1 && (shape.is_pingpong || shape.stages < 3 * shape.block_k ||
                                                         shape.inbox_bytes() > max_inbox_bytes);
  // Boxes are whole swizzle patterns of eight rows, and at least 16 bytes wide.
  const bool has_bad_boxes = shape.b().box_rows() % 8 != 0 || shape.b().lines % shape.cluster_m != 0 ||
                             shape.slab_columns() * shape.d_bytes < 16;
  const bool has_too_many_scales = tile.n > 64 && scales_each_column(task, tile.n);
  // Beside so many sums, ping-pong has registers only for the simplest epilogue.
  const bool spills = shape.is_pingpong && sums > 176 && !(task.formula.is_empty() && is_half(task.d.type));
  if (shape.stages < 3 || is_crowded || splits_badly || has_bad_boxes || has_too_many_scales || spills)
    return std::nullopt;
  return shape;
}

}  // namespace gemmsmith::detail::cuda::hopper
