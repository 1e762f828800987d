// The producer of the cutting loop: one or two warpgroups that load a k-tile of f32 inputs of any alignment into
// registers, and write their bf16 pieces into a stage. Where pieces cannot stand for a value, the stage gets the k-tile
// as f32 instead, and a flag.
//
// A piece's row holds steps j and j + 32 of the k-tile side by side, so that a warp's loads are contiguous whichever
// way an input lies. A and B agree on that order.
#pragma once

#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/pieces.cuh"
#include "cuda/hopper/device/scheduler.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr int cutters = variant::cutters == 0 ? 128 : variant::cutters;
inline unsigned cutter(unsigned thread = threadIdx.x) { return thread - 128 * variant::consumers; }

/// Of an f32 in an input's part of a flagged stage, which has a padded row for each step of k.
template <bool IsA>
constexpr unsigned uncut_offset(int line, int step) {
  return 4 * (step * ((IsA ? variant::tile_m : variant::tile_n) + 2) + line);
}

/// A thread's part of one input, a k-tile at a time.
template <bool IsA>
class CutInput {
 public:
  void move_to(const Parameters& parameters, const WorkTile& tile) {
    lines_ = IsA ? tile.row_end - tile.row : tile.column_end - tile.column;
    corner_ = moved(parameters.cut[IsA ? 0 : 1].matrix<const float>(parameters.batch, tile.matrix), parameters,
                    (IsA ? tile.row : tile.column), static_cast<int>(tile.first_k_tile) * cut_depth);
  }

  [[nodiscard]] bool is_whole() const { return lines_ >= tile_lines; }

  /// Sends for the next k-tile. `depth` is what is left of k.
  template <bool IsWhole>
  void load(const Parameters& parameters, int depth) {
    const unsigned thread = thread_anew();
    const int lines_left = lines_ - own_line(thread);
    const int steps_left = depth - own_step(thread);
    const float* row = moved(corner_, parameters, own_line(thread), own_step(thread));
#pragma unroll
    for (int count = 0; count < rows; ++count) {
#pragma unroll
      for (int across = 0; across < values / rows; ++across) {
        const int index = index_in_row(count, across);
        const int line = line_of(index);
        const int step = step_of(index);
        const bool is_inside = IsWhole || (is_k_major ? line < (step < steps_left ? lines_left : 0)
                                                      : step < (line < lines_left ? steps_left : 0));
        __builtin_assume(__isGlobal(row));
        values_[index] = is_inside ? row[is_k_major ? step : line] : 0;
      }
      const int here = index_in_row(count, 0);
      const int next = index_in_row(count + 1, 0);
      row = moved(row, parameters, is_k_major ? line_of(next) - line_of(here) : 0, step_of(next) - step_of(here));
      asm("" : "+l"(row));  // Or the compiler takes three instructions to reach each row from the first.
    }
    corner_ = moved(corner_, parameters, 0, cut_depth);
  }

  /// Lines past the edge reach no element of D, so whole chunks of them are skipped.
  void write_pieces(unsigned part, PieceCutter& pieces) const {
#pragma unroll
    for (int chunk = 0; chunk < tile_lines / chunk_lines; ++chunk) {
      if (chunk != 0 && chunk * chunk_lines >= lines_) break;
#pragma unroll
      for (int first = chunk * chunk_values; first < (chunk + 1) * chunk_values; first += 8)
        write_four_pairs(first, part, pieces);
    }
  }

  void write_uncut(unsigned part) const {
#pragma unroll
    for (int index = 0; index < values; ++index)
      store_shared(part + uncut_offset<IsA>(own_line() + line_of(index), own_step() + step_of(index)), values_[index]);
  }

 private:
  static constexpr int tile_lines = IsA ? variant::tile_m : variant::tile_n;
  static constexpr bool is_k_major = (IsA ? variant::a_lies_along_k : variant::b_lies_along_k) != 0;
  static constexpr int chunk_values = chunk_lines * cut_depth / cutters;
  static constexpr int values = tile_lines * cut_depth / cutters;
  /// The contiguous runs in global memory from which a thread takes values.
  static constexpr int rows = is_k_major ? values / 2 : chunk_values;

  // Lanes lie along the contiguous direction. A warp takes every fourth or eighth line, or its share of the pairs of
  // steps.
  static int own_line(unsigned thread = threadIdx.x) {
    return static_cast<int>(is_k_major ? cutter(thread) / 32 : thread % 32);
  }
  static int own_step(unsigned thread = threadIdx.x) {
    return static_cast<int>(is_k_major ? thread % 32 : cutter(thread) / 32 * chunk_values / 2);
  }
  // How far one of a thread's values lies from its first. Neighbours form a pair.
  static constexpr int line_of(int index) {
    return is_k_major ? index / 2 * (cutters / 32) : index / chunk_values * chunk_lines;
  }
  static constexpr int step_of(int index) {
    return (is_k_major ? 0 : index % chunk_values / 2) + index % 2 * cut_depth / 2;
  }
  static constexpr int index_in_row(int row, int across) {
    return is_k_major ? 2 * row + across : across * chunk_values + row % (rows / 2) * 2 + row / (rows / 2);
  }

  static const float* moved(const float* place, const Parameters& parameters, int lines, int steps) {
    const Strided& input = parameters.cut[IsA ? 0 : 1];
    const auto leading = static_cast<int>(IsA == is_k_major ? input.row_stride : input.column_stride);
    return place + static_cast<long long>(is_k_major ? lines : steps) * leading + (is_k_major ? steps : lines);
  }

  /// Where a pair of the largest pieces goes. The swizzle repeats every eight lines.
  static unsigned offset_of_pair(int index) {
    const int line = line_of(index);
    return line / 8 * 8 * k_tile_bytes +
           swizzled<k_tile_bytes>((own_line() + line % 8) * k_tile_bytes + (own_step() + step_of(index)) * 4);
  }

  void write_four_pairs(int first, unsigned part, PieceCutter& pieces) const {
    PiecePairs cut[4];
#pragma unroll
    for (int pair = 0; pair < 4; ++pair)
      cut[pair] = pieces.cut(values_[first + 2 * pair], values_[first + 2 * pair + 1]);
#pragma unroll
    for (int piece = 0; piece < 3; ++piece, part += tile_lines * k_tile_bytes) {
      if constexpr (is_k_major) {
#pragma unroll
        for (int pair = 0; pair < 4; ++pair)
          store_shared(part + offset_of_pair(first + 2 * pair), cut[pair].pairs[piece]);
      } else {
        store_shared(part + offset_of_pair(first),
                     uint4{cut[0].pairs[piece], cut[1].pairs[piece], cut[2].pairs[piece], cut[3].pairs[piece]});
      }
    }
  }

  const float* corner_ = nullptr;
  int lines_ = 0;  ///< To the edge, which may be beyond the tile.
  float values_[values] = {};
};

/// For every thread of the producer. A warp cannot wait for an old load without waiting for a newer one,
/// so a whole k-tile is loaded at once, while its stage is still in use.
template <class InputA = CutInput<true>, class InputB = CutInput<false>>
void produce_pieces(const Parameters& parameters, Pipeline pipeline) {
  DenseScheduler scheduler(parameters, 0);
  InputA a;
  InputB b;
  await_pipeline();
  while (scheduler.advance()) {
    const WorkTile tile = scheduler.tile();
    a.move_to(parameters, tile);
    b.move_to(parameters, tile);
    take_turn();
#pragma unroll 1
    for (int depth = min(tile.k_end, static_cast<int>(tile.last_k_tile) * cut_depth) -
                     static_cast<int>(tile.first_k_tile) * cut_depth;
         depth > 0; depth -= cut_depth, pipeline.advance()) {
      if (a.is_whole() && b.is_whole() && depth >= cut_depth) {
        a.template load<true>(parameters, depth);
        b.template load<true>(parameters, depth);
      } else {
        a.template load<false>(parameters, depth);
        b.template load<false>(parameters, depth);
      }
      pipeline.wait_until_empty();
      PieceCutter pieces;
      a.write_pieces(pipeline.a_tile(), pieces);
      b.write_pieces(pipeline.b_tile(), pieces);
      const bool is_uncut = meet_and_vote<cutters>(of_cutters, pieces.has_failed());
      if (is_uncut) [[unlikely]] {
        a.write_uncut(pipeline.a_tile());
        b.write_uncut(pipeline.b_tile());
        meet<cutters>(of_cutters);
      }
      if (cutter() == 0) {
        store_shared(pipeline.scales<true>(), static_cast<unsigned>(is_uncut));
        pipeline.full().arrive();
      }
      __syncwarp();  // Shows the compiler that the warp is converged, so that the scheduler keeps to uniform registers.
    }
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
