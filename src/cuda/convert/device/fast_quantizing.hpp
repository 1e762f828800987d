// The parameters of the kernels that quantise from registers. Shared with the host, so plain C++ without headers.
//
// Their matrices are turned so that the source's rows are contiguous. A thread takes runs of neighbours in a row.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

inline constexpr int quantized_run = 8;

struct QuantizedOutput {
  Strided codes;
  Strided scales;
};

/// A team of threads takes a group. The rows that share their groups make a band.
struct TeamQuantizing {
  Strided from;
  QuantizedOutput to;
  BatchExtents batch;
  unsigned rows;
  unsigned columns;
  unsigned group_rows;
  unsigned group_columns;
  unsigned bands;
  unsigned groups_in_band;
  unsigned groups;
  // The base-2 logarithms of a team's threads, and of those that lie side by side in one row.
  unsigned team_bits;
  unsigned across_bits;
};

inline constexpr int max_team = 1024;
inline constexpr int runs_in_stretch = 4;  ///< For each thread.
inline constexpr int max_cluster = 8;

enum MatrixPass : unsigned char {
  finds_scale,
  writes_codes,
  does_both,  ///< The launch is one cluster, with a block for each stretch.
};

/// The runs of one matrix, which has one scale, are numbered along its rows. A block takes stretches of them.
struct MatrixQuantizing {
  Strided from;
  QuantizedOutput to;
  unsigned* counters;  ///< Two, if several blocks find the scale.
  unsigned runs_in_row;
  unsigned runs;
  unsigned stretches;
  MatrixPass pass;
};

inline constexpr int quantized_tile = 128;
inline constexpr int tile_quantizing_threads = (quantized_tile / quantized_run) * (quantized_tile / quantized_run);

/// What shares a scale within a tile.
enum TileGroups : unsigned char { each_row, each_column, whole_tile };

/// A block takes a square tile.
struct TileQuantizing {
  Strided from;
  QuantizedOutput to[2];
  BatchExtents batch;
  unsigned rows;
  unsigned columns;
  unsigned tiles_down;
  unsigned tiles_across;
};

}  // namespace gemmsmith::detail::cuda
