// Assigns the tiles of a product to persistent workers. Shared with the host, so plain C++ without headers.
//
// A worker is a cluster of blocks, and a tile is what it covers. The first `whole_tiles` are assigned in turn. The
// k-tiles of the remaining `split_tiles` are laid end to end and cut evenly among `split_workers`, which is
// stream-K; if the workers are a multiple of those tiles, it is a plain split of k.
//
//     split tiles   |-------- 0 --------|-------- 1 --------|
//     workers       |---- 0 -----|----- 1 -----|----- 2 ----|
#pragma once

namespace gemmsmith::detail::cuda {

/// Steps [first_k_tile, last_k_tile) of one tile.
struct Work {
  unsigned tile;
  unsigned first_k_tile;
  unsigned last_k_tile;
};

struct TilePlace {
  unsigned matrix;
  unsigned row;
  unsigned column;
};

/// Division is slow enough to delay a short kernel, whose quotients are mostly zero.
constexpr unsigned quotient(unsigned dividend, unsigned divisor) { return dividend < divisor ? 0 : dividend / divisor; }

/// The row of cell number `index` in a staircase whose rows have 1, 2, 3... cells.
constexpr unsigned staircase_row(unsigned index) {
  unsigned row = 0;
  for (unsigned bit = 1U << 15U; bit != 0; bit /= 2) {
    if ((row + bit) * (row + bit + 1) / 2 <= index) row += bit;
  }
  return row;
}

struct PlaceInGroup {
  unsigned across;
  unsigned along;
};

/// Hilbert's curve through a square whose side is a power of two. It ends next to where the following square's starts.
constexpr PlaceInGroup hilbert_place(unsigned side, unsigned index) {
  PlaceInGroup place{0, 0};
  for (unsigned half = 1; half < side; half *= 2, index /= 4) {
    const unsigned quadrant = index % 4;
    if (quadrant == 0) place = {place.along, place.across};
    if (quadrant == 1) place = {place.across + half, place.along};
    if (quadrant == 2) place = {place.across + half, place.along + half};
    if (quadrant == 3) place = {half - 1 - place.along, 2 * half - 1 - place.across};
  }
  return place;
}

/// The workers [first, first + count) that share a split tile, in the order of k.
struct SplitWorkers {
  unsigned first;
  unsigned count;
};

/// split_tiles * k_tiles * split_workers must fit in 32 bits, and every split worker must get a k-tile.
struct Schedule {
  unsigned tile_rows;
  unsigned tile_columns;
  unsigned k_tiles;
  unsigned workers;
  unsigned whole_tiles;
  unsigned split_tiles;
  unsigned split_workers;
  /// Tiles are numbered across a raster group of this many rows, or columns, then along it, so that a wave of workers
  /// covers a near square and shares its operands in L2.
  unsigned raster_group;
  bool groups_are_columns;
  /// Each whole square of a raster group is walked along Hilbert's curve. `raster_group` must then be a power of two.
  bool is_hilbert;

  /// Of one matrix, if only those that touch a triangle are computed. A tile's height must be a multiple of its width,
  /// and `tile_columns` that multiple of `tile_rows`.
  [[nodiscard]] constexpr unsigned tiles_in_triangle() const { return tile_columns * (tile_rows + 1) / 2; }

  /// `triangle` is 1 for the lower and -1 for the upper, which is the lower turned about its centre. A raster group is
  /// a rectangle, walked as usual, and then a smaller staircase.
  [[nodiscard]] constexpr TilePlace place_in_triangle(unsigned tile, int triangle) const {
    const unsigned ratio = tile_columns / tile_rows;
    const unsigned matrix = quotient(tile, tiles_in_triangle());
    const unsigned in_matrix = tile - matrix * tiles_in_triangle();
    const unsigned top = staircase_row(in_matrix / ratio) / raster_group * raster_group;
    const unsigned height = tile_rows - top < raster_group ? tile_rows - top : raster_group;
    const unsigned width = ratio * (top + 1);
    const unsigned in_group = in_matrix - width * top / 2;
    TilePlace place{matrix, top + in_group % height, in_group / height};
    if (in_group >= width * height) {
      const unsigned rest = in_group - width * height;
      const unsigned row = staircase_row(rest / ratio);
      place = {matrix, top + 1 + row, width + rest - ratio * row * (row + 1) / 2};
    }
    return triangle > 0 ? place : TilePlace{matrix, tile_rows - 1 - place.row, tile_columns - 1 - place.column};
  }

  template <int Triangle>
  [[nodiscard]] constexpr TilePlace place_of(unsigned tile) const {
    if constexpr (Triangle == 0) return place(tile);
    return place_in_triangle(tile, Triangle);
  }

  [[nodiscard]] constexpr TilePlace place(unsigned tile) const {
    const unsigned across = groups_are_columns ? tile_columns : tile_rows;
    const unsigned along = groups_are_columns ? tile_rows : tile_columns;
    const unsigned matrix = quotient(tile, across * along);
    const unsigned in_matrix = tile - matrix * across * along;
    const unsigned group_index = quotient(in_matrix, raster_group * along);
    const unsigned in_group = in_matrix - group_index * raster_group * along;
    const unsigned left = across - group_index * raster_group;
    const unsigned width = left < raster_group ? left : raster_group;
    PlaceInGroup spot{in_group % width, in_group / width};
    if (const unsigned square = spot.along & ~(raster_group - 1);
        is_hilbert && width == raster_group && square + raster_group <= along) {
      spot = hilbert_place(raster_group, in_group - square * raster_group);
      spot.along += square;
    }
    const unsigned first = group_index * raster_group + spot.across;
    // Odd raster groups run backwards, to start on the operand that the raster group before left in L2.
    const unsigned second = group_index % 2 == 0 ? spot.along : along - 1 - spot.along;
    return groups_are_columns ? TilePlace{matrix, second, first} : TilePlace{matrix, first, second};
  }

  /// In the same order, but in a grid of its own, as each group of a grouped product has.
  [[nodiscard]] constexpr TilePlace place_in(unsigned tile, unsigned rows, unsigned columns) const {
    Schedule own{};
    own.tile_rows = rows;
    own.tile_columns = columns;
    own.raster_group = raster_group;
    own.groups_are_columns = groups_are_columns;
    return own.place(tile);
  }

  [[nodiscard]] constexpr unsigned split_start(unsigned worker) const {
    return worker * split_tiles * k_tiles / split_workers;
  }

  [[nodiscard]] constexpr SplitWorkers workers_of(unsigned tile) const {
    const unsigned start = (tile - whole_tiles) * k_tiles;
    const unsigned first = ((start + 1) * split_workers - 1) / (split_tiles * k_tiles);
    const unsigned last = ((start + k_tiles) * split_workers - 1) / (split_tiles * k_tiles);
    return {first, last - first + 1};
  }

  /// With at least a tile's worth of k-tiles each, no more than two workers share a tile, and only one stores its
  /// accumulators.
  [[nodiscard]] constexpr bool shares_in_pairs() const {
    return split_tiles >= split_workers || 2 * split_tiles == split_workers;
  }

  /// Where the sharer at `position` leaves its partial sums, as a number below slot_count().
  [[nodiscard]] constexpr unsigned slot(unsigned tile, const SplitWorkers& group, unsigned position) const {
    return shares_in_pairs() ? group.first : group.first + position + (tile - whole_tiles);
  }
  [[nodiscard]] constexpr unsigned slot_count() const {
    if (split_tiles == 0) return 0;
    return shares_in_pairs() ? split_workers - 1 : split_workers + split_tiles - 1;
  }
};

/// One worker's sequence of work.
class WorkSequence {
 public:
  constexpr WorkSequence(const Schedule& schedule, unsigned worker) : next_tile_(worker) {
    if (worker < schedule.split_workers) {
      split_begin_ = schedule.split_start(worker);
      split_end_ = schedule.split_start(worker + 1);
    }
  }

  constexpr bool next(const Schedule& schedule, Work& work) {
    if (next_tile_ < schedule.whole_tiles) {
      work = {next_tile_, 0, schedule.k_tiles};
      next_tile_ += schedule.workers;
      return true;
    }
    if (split_end_ == split_begin_) return false;
    // Backwards: the head of a tile comes before the tail of the one before it. All workers then stay near the same
    // k-tile, which keeps their operands in L2.
    const unsigned tile = (split_end_ - 1) / schedule.k_tiles;
    const unsigned start = tile * schedule.k_tiles;
    const unsigned begin = start > split_begin_ ? start : split_begin_;
    work = {schedule.whole_tiles + tile, begin - start, split_end_ - start};
    split_end_ = begin;
    return true;
  }

 private:
  unsigned next_tile_;
  unsigned split_begin_ = 0;
  unsigned split_end_ = 0;
};

}  // namespace gemmsmith::detail::cuda
