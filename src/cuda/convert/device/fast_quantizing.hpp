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

/// A team of threads takes a group, which is part of one row.
struct RowQuantizing {
  Strided from;
  QuantizedOutput to;
  BatchExtents batch;
  unsigned rows;
  unsigned columns;
  unsigned group;
  unsigned groups_in_row;
  unsigned groups;
  unsigned team_bits;  ///< The base-2 logarithm of its threads.
};

inline constexpr int matrix_quantizing_threads = 256;
inline constexpr int runs_in_stretch = 4;  ///< For each thread.

/// The runs of one matrix, which has one scale, are numbered along its rows. A block takes stretches of them.
struct MatrixQuantizing {
  Strided from;
  QuantizedOutput to;
  unsigned* counters;  ///< Two, if several blocks find the scale.
  unsigned runs_in_row;
  unsigned runs;
  unsigned stretches;
  bool finds_scale;  ///< If not, it has been found, and the codes are written.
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
