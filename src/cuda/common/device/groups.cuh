// Finds the slices of a grouped product, and their tiles, from the ends that lie on the device.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/warp_scan.cuh"

namespace gemmsmith::detail::cuda {

/// One slice of the extent that is cut, and its tiles in a numbering that runs through all groups.
struct Group {
  unsigned index;
  int begin;
  int end;
  unsigned first_tile;
  unsigned last_tile;  ///< One past the last.
};

/// Every lane of a warp must call it, and visits a run of the groups. A slice has `tiles_across` tiles for each
/// `TileLines` of it. Whatever the ends hold, the slices follow each other and stay inside `extent`.
template <int TileLines, class Visitor, int Ends = index_of_role<role_group_ends>()>
void for_each_group(const KernelFormula& formula, long long count, long long extent, unsigned tiles_across,
                    Visitor visitor) {
  const auto* const ends = static_cast<const int*>(formula.entries[Ends].strided.data);
  const LaneRun run = run_of_lane(static_cast<unsigned>(count));
  const auto walk = [&](int begin, unsigned first_tile, auto visit) {
    Group group{0, 0, begin, 0, first_tile};
#pragma unroll 4
    for (unsigned index = run.first; index < run.last; ++index) {
      const int end = max(group.end, min(ends[index], static_cast<int>(extent)));
      const unsigned tiles = (static_cast<unsigned>(end - group.end) + TileLines - 1) / TileLines * tiles_across;
      group = {index, group.end, end, group.last_tile, group.last_tile + tiles};
      visit(group);
    }
    return group;
  };
  const auto ignore = [](const Group& /*group*/) {};
  const auto begin = static_cast<int>(largest_of_lanes_before(static_cast<unsigned>(walk(0, 0, ignore).end)));
  const unsigned first_tile = sum_of_lanes_before(walk(begin, 0, ignore).last_tile);
  walk(begin, first_tile, visitor);
}

/// The one group that `is_wanted`, or else one without tiles. Every lane of a warp must call it.
template <int TileLines, class Predicate>
Group find_group(const KernelFormula& formula, long long count, long long extent, unsigned tiles_across,
                 Predicate is_wanted) {
  Group found{};
  bool has_found = false;
  for_each_group<TileLines>(formula, count, extent, tiles_across, [&](const Group& group) {
    if (!is_wanted(group)) return;
    found = group;
    has_found = true;
  });
  const auto finder = static_cast<unsigned>(max(__ffs(static_cast<int>(__ballot_sync(~0U, has_found))) - 1, 0));
  return {from_lane(found.index, finder), from_lane(found.begin, finder), from_lane(found.end, finder),
          from_lane(found.first_tile, finder), from_lane(found.last_tile, finder)};
}

/// A tile of a grouped product, and the bounds of its group. Along k they are both 0 if the group is empty.
struct GroupedTile {
  bool exists;
  unsigned matrix;
  int row;
  int column;
  int row_end;
  int column_end;
  int k_begin;
  int k_end;
};

/// For kernels whose blocks each look for their own tile. `place_in(tile, rows, columns)` gives the row and the column
/// of a tile in a grid of so many. Every lane of a warp must call it.
template <int TileM, int TileN, class PlaceIn>
GroupedTile find_grouped_tile(const StridedProduct& product, const KernelFormula& formula, unsigned tile,
                              PlaceIn place_in) {
  const auto tiles_of = [](long long lines, int size) { return static_cast<unsigned>((lines + size - 1) / size); };
  unsigned rows = tiles_of(product.m, TileM);
  unsigned columns = tiles_of(product.n, TileN);
  GroupedTile found{true, 0, 0, 0, static_cast<int>(product.m), static_cast<int>(product.n), 0, 0};
  if constexpr (cuts_k) {
    found.matrix = tile / (rows * columns);
    const Group group = find_group<1>(formula, product.matrices, product.k, 0,
                                      [&](const Group& one) { return one.index == found.matrix; });
    found.k_begin = group.begin == group.end ? 0 : group.begin;
    found.k_end = group.begin == group.end ? 0 : group.end;
    tile -= found.matrix * rows * columns;
  } else {
    const Group group = find_group<(cuts_m ? TileM : TileN)>(
        formula, product.matrices, cuts_m ? product.m : product.n, cuts_m ? columns : rows,
        [&](const Group& one) { return one.first_tile <= tile && tile < one.last_tile; });
    if (group.last_tile == 0) return {};
    found.matrix = group.index;
    found.k_end = static_cast<int>(product.k);
    (cuts_m ? found.row : found.column) = group.begin;
    (cuts_m ? found.row_end : found.column_end) = group.end;
    (cuts_m ? rows : columns) = tiles_of(group.end - group.begin, cuts_m ? TileM : TileN);
    tile -= group.first_tile;
  }
  const auto place = place_in(tile, rows, columns);
  found.row += static_cast<int>(place.row) * TileM;
  found.column += static_cast<int>(place.column) * TileN;
  return found;
}

}  // namespace gemmsmith::detail::cuda
