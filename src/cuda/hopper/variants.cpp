#include "cuda/hopper/variants.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "cuda/common/alignment.hpp"
#include "cuda/hopper/main_loops.hpp"

namespace gemmsmith::detail::cuda::hopper {
namespace {

using enum Consumers;
constexpr Cluster single{};
constexpr Cluster shares_b{.m = 2};
constexpr Cluster shares_a{.n = 2};
constexpr Cluster shares_both{.m = 2, .n = 2};
constexpr Cluster shares_b_widely{.m = 4};
constexpr Cluster shares_a_widely{.n = 4};
constexpr Cluster halves_k{.k = 2};
constexpr Cluster quarters_k{.k = 4};
constexpr auto clusters = std::to_array<Cluster>(
    {single, shares_b, shares_a, halves_k, quarters_k, shares_both, shares_b_widely, shares_a_widely});
/// Only for the tiles that narrow.
constexpr auto further_clusters = std::to_array<Cluster>(
    {{.m = 4, .n = 2}, {.m = 2, .n = 4}, {.m = 2, .k = 2}, {.n = 2, .k = 2}, {.m = 2, .k = 4}, {.n = 2, .k = 4}});

constexpr auto tiles = std::to_array<Tile>({
    {128, 256, cooperative}, {128, 224, cooperative}, {128, 208, cooperative}, {128, 192, cooperative},
    {128, 160, cooperative}, {128, 144, cooperative}, {128, 128, cooperative}, {128, 96, cooperative},
    {128, 64, cooperative},  {128, 48, cooperative},  {128, 32, cooperative},  {128, 16, cooperative},
    {256, 160, cooperative}, {256, 128, cooperative}, {128, 176, pingpong},    {128, 160, pingpong},
    {128, 128, pingpong},    {64, 256, pingpong},     {64, 128, pingpong},     {64, 64, pingpong},
    {64, 192, one},          {64, 128, one},          {64, 96, one},           {64, 64, one},
    {64, 48, one},           {64, 32, one},           {64, 16, one},           {64, 8, one},
    {64, 64, one, 2},        {64, 32, one, 2},        {64, 16, one, 2},        {64, 8, one, 2},
    {64, 16, one, 3},        {64, 8, one, 3},
});

constexpr Tile up_to_256x160{256, 160, cooperative, 1, true};
constexpr Tile up_to_128x256{128, 256, cooperative, 1, true};
constexpr Tile up_to_128x128{128, 128, cooperative, 1, true};
constexpr Tile up_to_64x192{64, 192, one, 1, true};
constexpr Tile up_to_64x128{64, 128, one, 1, true};
constexpr std::array narrowing_tiles{up_to_128x256, up_to_128x128, up_to_64x192, up_to_64x128};

// Ordinary products have a list for each layout, of the variants that gained most on drawn problems. The swap turns
// a row-major D into a column-major one, so a product is offered two lists, which complete each other.
constexpr auto plain_k_major = std::to_array<Variant>({
    {up_to_128x256, shares_b},
    {up_to_128x256},
    {up_to_128x128, shares_b},
    {up_to_128x128, shares_a_widely},
    {{128, 160, pingpong}, shares_b},
    {{128, 128, pingpong}, shares_a},
    {up_to_64x128, shares_a},
    {up_to_64x128, {.m = 2, .k = 4}},
    {up_to_64x128, single, 2},
    {{64, 64, pingpong}, single, 2},
    {{64, 64, one}, single, 2},
    {{64, 64, one}, halves_k, 2},
    {{64, 16, one}, quarters_k, 2},
});

constexpr auto plain_k_major_to_columns = std::to_array<Variant>({
    {up_to_128x256},
    {up_to_128x256, shares_a},
    {up_to_256x160},
    {up_to_128x128},
    {up_to_128x128, shares_a},
    {up_to_128x128, shares_both},
    {up_to_128x128, {.n = 2, .k = 2}},
    {up_to_64x128, shares_a},
    {up_to_64x128, {.m = 4, .n = 2}},
    {up_to_64x128, shares_a, 2},
    {{128, 32, cooperative}, single, 2},
    {{64, 64, one}, quarters_k, 2},
    {{64, 32, one}, halves_k, 2},
    {{64, 32, one}, quarters_k, 2},
    {{64, 16, one}, single, 2},
});

constexpr auto plain_n_major = std::to_array<Variant>({
    {up_to_128x256, shares_b},
    {up_to_128x256, shares_a},
    {up_to_128x256, shares_both},
    {up_to_256x160, shares_b},
    {up_to_128x128, shares_a},
    {up_to_128x128, {.m = 4, .n = 2}},
    {{128, 128, pingpong}, shares_b},
    {up_to_128x128, halves_k},
    {up_to_64x128, shares_a},
    {up_to_64x128, {.n = 2, .k = 2}},
    {up_to_64x128, single, 2},
    {{64, 64, pingpong}, shares_a},
    {{64, 64, pingpong}, shares_b},
    {{64, 64, pingpong}, single, 2},
    {{64, 64, one}, halves_k, 2},
    {{64, 64, one}, quarters_k, 2},
    {{64, 32, one}, halves_k, 2},
});

constexpr auto plain_n_major_to_columns = std::to_array<Variant>({
    {up_to_128x256, shares_b},
    {up_to_128x128},
    {up_to_128x128, shares_b_widely},
    {up_to_128x128, shares_a_widely},
    {up_to_128x128, {.n = 2, .k = 2}},
    {up_to_128x128, {.m = 2, .k = 4}},
    {up_to_64x192, shares_b_widely},
    {up_to_64x192, shares_both},
    {up_to_64x128, shares_b},
    {up_to_64x128, shares_b_widely},
    {up_to_64x128, {.m = 4, .n = 2}},
    {up_to_64x128, {.m = 2, .k = 4}},
    {{64, 32, one}, shares_b, 2},
    {{64, 32, one}, quarters_k, 2},
});

/// For what rules out many tiles or the swap: gates, triangles, gathering, groups along k and output scales.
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
    {{64, 128, one}, shares_b_widely},
    {{64, 64, one}, shares_b},
    {{64, 32, one}, halves_k, 2},
    {{64, 16, one}, single, 2},
    {{64, 16, one}, quarters_k, 2},
});

constexpr auto untuned_in_pieces =
    std::to_array<Variant>({{{128, 128, cooperative}, shares_b}, {{128, 64, cooperative}}, {{64, 64, one}}});

constexpr auto untuned_cutting = std::to_array<Variant>({
    {{128, 128, cooperative}},
    {{128, 96, cooperative}},
    {{128, 64, cooperative}},
    {{64, 64, one}, halves_k},
    {{64, 32, one}, single, 2},
    {{64, 32, one}, halves_k, 2},
});

constexpr auto untuned_promoted = std::to_array<Variant>({
    {{256, 128, cooperative}, shares_a},
    {{128, 192, cooperative}, shares_b},
    {{128, 128, cooperative}},
    {{128, 64, cooperative}},
    {{64, 64, one}},
    {{64, 64, one}, halves_k, 2},
    {{128, 16, cooperative}, halves_k, 2},
    {{64, 16, one}, single, 2},
});

constexpr auto untuned_mixed_input = std::to_array<Variant>({
    {{128, 256, cooperative}, shares_b},
    {{128, 208, cooperative}, shares_b},
    {{128, 192, cooperative}, shares_b},
    {{128, 128, cooperative}},
    {{128, 64, cooperative}},
    {{64, 64, one}, halves_k, 2},
    {{64, 16, one}, single, 3},
    {{64, 16, one, 2}, halves_k, 2},
    {{128, 16, cooperative}, single, 2},
    {{64, 16, one}, halves_k, 4},
    {{64, 8, one, 3}, halves_k, 2},
    {{64, 8, one}, halves_k, 4},
    {{64, 8, one, 2}, halves_k, 2},
    {{64, 8, one}, quarters_k, 4},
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
    {{128, 192, cooperative}, shares_a},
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
    {{64, 128, one}, quarters_k},
    {{64, 64, one}, single, 2},
    {{64, 16, one}, single, 2},
});

/// What a list is for. The last four say how B and D lie.
enum class Use : std::uint8_t { any, groups, k_major, k_major_to_columns, n_major, n_major_to_columns };

struct VariantList {
  MainLoop main_loop;
  Use use;
  std::span<const Variant> untuned;
};

constexpr auto variant_lists = std::to_array<VariantList>({
    {plain, Use::k_major, plain_k_major},
    {plain, Use::k_major_to_columns, plain_k_major_to_columns},
    {plain, Use::n_major, plain_n_major},
    {plain, Use::n_major_to_columns, plain_n_major_to_columns},
    {plain, Use::any, untuned_plain},
    {in_pieces, Use::any, untuned_in_pieces},
    {cutting, Use::any, untuned_cutting},
    {promoted, Use::any, untuned_promoted},
    {mixed_input, Use::any, untuned_mixed_input},
    {transposing, Use::any, untuned_transposing},
    {plain, Use::groups, grouped_plain},
    {promoted, Use::groups, grouped_promoted},
    {mixed_input, Use::groups, grouped_mixed_input},
});

Use use_for(const Task& task, const Kind& kind) {
  if (task.grouping == Grouping::m || task.grouping == Grouping::n || (task.formula.gate && kind.main_loop != plain))
    return Use::groups;
  if (!kind.is_ordinary || kind.main_loop != plain) return Use::any;
  const bool has_rows = task.d.column_stride == 1;
  if (has_aligned_rows(transposed(task.b))) return has_rows ? Use::k_major : Use::k_major_to_columns;
  return has_rows ? Use::n_major : Use::n_major_to_columns;
}

std::size_t list_for(const Task& task, const Kind& kind) {
  const Use use = use_for(task, kind);
  const auto* const found = std::ranges::find_if(
      variant_lists, [&](const VariantList& list) { return list.main_loop == kind.main_loop && list.use == use; });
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
           tile.n <= (tile.m == 64 ? 192 : 160);
  if (main_loop == plain) return true;
  // These loops wait for their own accumulators, which the other consumer must be there to cover.
  if (tile.consumers == pingpong) return false;
  if (main_loop == transposing) return tile.m <= 128;
  if (main_loop == mixed_input) return tile.m <= 128 && cluster.n == 1;
  if (main_loop == cutting)
    return tile.m <= 128 && tile.n <= 128 && tile.n % chunk_lines == 0 && cluster.m * cluster.n == 1 &&
           (occupancy == 1 || tile.m + tile.n <= 128);
  if (main_loop == in_pieces)
    return tile.m <= 128 && tile.n <= 128 && tile.n % 32 == 0 && cluster.n * cluster.k == 1 && occupancy == 1;
  return tile.n <= (tile.m == 256 ? 128 : 192);
}

/// Whether a tile that narrows can take this one's place.
bool is_covered(const Variant& variant) {
  const Tile& tile = variant.tile;
  return variant.occupancy == 1 && tile.n >= 32 && tile.m <= 128 && tile.consumers != pingpong;
}

std::vector<Variant> narrowing_variants() {
  std::vector<Variant> variants;
  for (const Tile& tile : narrowing_tiles) {
    for (const Cluster& cluster : clusters) variants.push_back({tile, cluster});
    for (const Cluster& cluster : further_clusters) variants.push_back({tile, cluster});
  }
  for (const Cluster& cluster : {single, shares_b, shares_a, halves_k}) variants.push_back({up_to_64x128, cluster, 2});
  for (const Cluster& cluster : {single, shares_b, shares_a}) variants.push_back({up_to_256x160, cluster});
  return variants;
}

std::vector<Variant> list_tuning_variants(const VariantList& list) {
  const bool narrows = list.use >= Use::k_major;
  std::vector<Variant> variants = narrows ? narrowing_variants() : std::vector<Variant>{};
  for (const Tile& tile : tiles) {
    for (const Cluster& cluster : clusters) {
      for (int occupancy = 1; occupancy <= 4; ++occupancy) {
        const Variant variant{tile, cluster, occupancy};
        if (fits(list.main_loop, variant) && !(narrows && is_covered(variant))) variants.push_back(variant);
      }
    }
  }
  std::erase_if(variants, [&](const Variant& variant) {
    // Where blocks of a cluster split k, the compiler would keep a wider tile's accumulators in local memory.
    return (variant.cluster.k > 1 && variant.tile.n > 128) || std::ranges::count(list.untuned, variant) != 0;
  });
  return variants;
}

}  // namespace

Kind::Kind(const Task& task)
    : main_loop(main_loop_for(task)),
      is_ordinary((main_loop == plain || main_loop == transposing) &&
                  features_of(task).beyond(dense_features).empty()) {}

std::span<const Variant> untuned_variants(const Task& task, const Kind& kind) {
  return variant_lists[list_for(task, kind)].untuned;
}

std::span<const Variant> tuning_variants(const Task& task, const Kind& kind) {
  static const auto lists = [] {
    std::array<std::vector<Variant>, variant_lists.size()> all;
    std::ranges::transform(variant_lists, all.begin(), list_tuning_variants);
    return all;
  }();
  return lists[list_for(task, kind)];
}

}  // namespace gemmsmith::detail::cuda::hopper
