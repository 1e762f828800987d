// Deals the tiles of a product to persistent workers. Shared with the host, so plain C++ without headers.
//
// A worker is a cluster of blocks, and a tile is what it covers. The first `whole_tiles` are dealt in turn. The steps
// of k in the remaining `split_tiles` are laid end to end and cut evenly among `split_workers`, which is stream-K; if
// the workers are a multiple of those tiles, it is a plain split of k.
//
//     split tiles   |-------- 0 --------|-------- 1 --------|
//     workers       |---- 0 -----|----- 1 -----|----- 2 ----|
#pragma once

namespace gemmsmith::detail::cuda {

/// Steps [first_step, last_step) of one tile.
struct Work {
  unsigned tile;
  unsigned first_step;
  unsigned last_step;
};

struct TilePlace {
  unsigned matrix;
  unsigned row;
  unsigned column;
};

/// Division is slow enough to delay a short kernel, whose quotients are mostly zero.
constexpr unsigned quotient(unsigned dividend, unsigned divisor) { return dividend < divisor ? 0 : dividend / divisor; }

struct PlaceInBand {
  unsigned across;
  unsigned along;
};

/// Hilbert's curve through a square whose side is a power of two. It ends next to where the following square's starts.
constexpr PlaceInBand hilbert_place(unsigned side, unsigned index) {
  PlaceInBand place{0, 0};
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
struct Sharers {
  unsigned first;
  unsigned count;
};

/// split_tiles * steps * split_workers must fit in 32 bits, and every split worker must get a step.
struct Schedule {
  unsigned tile_rows;
  unsigned tile_columns;
  unsigned steps;
  unsigned workers;
  unsigned whole_tiles;
  unsigned split_tiles;
  unsigned split_workers;
  /// Tiles are numbered across a band of this many rows, or columns, then along it, so that a wave of workers covers
  /// a near square and shares its operands in L2.
  unsigned band;
  bool bands_are_columns;
  /// Each whole square of a band is walked along Hilbert's curve. `band` must then be a power of two.
  bool is_hilbert;

  [[nodiscard]] constexpr TilePlace place(unsigned tile) const {
    const unsigned across = bands_are_columns ? tile_columns : tile_rows;
    const unsigned along = bands_are_columns ? tile_rows : tile_columns;
    const unsigned matrix = quotient(tile, across * along);
    const unsigned in_matrix = tile - matrix * across * along;
    const unsigned band_index = quotient(in_matrix, band * along);
    const unsigned in_band = in_matrix - band_index * band * along;
    const unsigned left = across - band_index * band;
    const unsigned width = left < band ? left : band;
    PlaceInBand spot{in_band % width, in_band / width};
    if (const unsigned square = spot.along & ~(band - 1); is_hilbert && width == band && square + band <= along) {
      spot = hilbert_place(band, in_band - square * band);
      spot.along += square;
    }
    const unsigned first = band_index * band + spot.across;
    // Odd bands run backwards, to start on the operand that the band before left in L2.
    const unsigned second = band_index % 2 == 0 ? spot.along : along - 1 - spot.along;
    return bands_are_columns ? TilePlace{matrix, second, first} : TilePlace{matrix, first, second};
  }

  [[nodiscard]] constexpr unsigned split_start(unsigned worker) const {
    return worker * split_tiles * steps / split_workers;
  }

  [[nodiscard]] constexpr Sharers sharers(unsigned tile) const {
    const unsigned start = (tile - whole_tiles) * steps;
    const unsigned first = ((start + 1) * split_workers - 1) / (split_tiles * steps);
    const unsigned last = ((start + steps) * split_workers - 1) / (split_tiles * steps);
    return {first, last - first + 1};
  }

  /// With at least a tile's worth of steps each, no more than two workers share a tile, and only one stores its sums.
  [[nodiscard]] constexpr bool shares_in_pairs() const {
    return split_tiles >= split_workers || 2 * split_tiles == split_workers;
  }

  /// Where the sharer at `position` leaves its partial sums, as a number below slot_count().
  [[nodiscard]] constexpr unsigned slot(unsigned tile, const Sharers& group, unsigned position) const {
    return shares_in_pairs() ? group.first : group.first + position + (tile - whole_tiles);
  }
  [[nodiscard]] constexpr unsigned slot_count() const {
    if (split_tiles == 0) return 0;
    return shares_in_pairs() ? split_workers - 1 : split_workers + split_tiles - 1;
  }
};

/// One worker's sequence of work.
class WorkQueue {
 public:
  constexpr WorkQueue(const Schedule& schedule, unsigned worker) : next_tile_(worker) {
    if (worker < schedule.split_workers) {
      split_begin_ = schedule.split_start(worker);
      split_end_ = schedule.split_start(worker + 1);
    }
  }

  constexpr bool next(const Schedule& schedule, Work& work) {
    if (next_tile_ < schedule.whole_tiles) {
      work = {next_tile_, 0, schedule.steps};
      next_tile_ += schedule.workers;
      return true;
    }
    if (split_end_ == split_begin_) return false;
    // Backwards: the head of a tile comes before the tail of the one before it. All workers then stay near the same
    // step of k, which keeps their operands in L2.
    const unsigned tile = (split_end_ - 1) / schedule.steps;
    const unsigned start = tile * schedule.steps;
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
