// The parameter of convert_matrix.cu. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

/// Quantising takes all three, in this order. A plain copy takes the last.
enum class ConversionPass : unsigned char { clear_ranges, find_ranges, write };

struct ConversionParameters {
  ConversionPass pass;
  bool along_rows;  ///< Whether consecutive threads take consecutive columns.
  long long rows;
  long long columns;
  long long stored_rows;  ///< With the spare elements of a packed destination.
  long long stored_columns;
  long long matrices;
  BatchExtents batch;
  Strided from;
  Strided to;
  unsigned long from_packing;
  unsigned long to_packing;
  /// A table with one entry along a dimension has a group as long as that dimension.
  long long group_rows;
  long long group_columns;
  Strided scales;
  Strided zero_points;
  Strided ranges;  ///< Pairs of words, as the host's Range.
  long long range_count;
};

}  // namespace gemmsmith::detail::cuda
