// The parameter of convert_matrix.cu. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

inline constexpr int conversion_threads = 256;

enum class ConversionPass : unsigned char {
  copy,    ///< Every stored element, from the source or by the tables, and zeros for a packed destination's padding.
  tables,  ///< Each group's scale and zero point.
  values,  ///< Each group's elements, by the tables.
  both,
};

/// A team of threads takes a group, or one of several shares of it. A line is a row or a column, whichever lies along
/// memory.
struct Groups {
  BatchExtents own_batch;     ///< The batch's extents where each matrix has its own tables, and 1 elsewhere.
  BatchExtents shared_batch;  ///< The other extents.
  long long shared_matrices;
  long long count;
  long long along_lines;  ///< How many groups a line crosses.
  long long across_lines;
  unsigned team;  ///< A power of two.
  unsigned shares;
  unsigned* counters;  ///< With several shares: three words for each group, zero before and after.
};

/// The groups of the product whose result is being quantised. Lines past the last one's end are left alone.
struct ProductCut {
  const int* ends;  ///< Null if every line counts.
  unsigned count;
  bool cuts_rows;
};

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
  Groups groups;
  ProductCut cut;
};

}  // namespace gemmsmith::detail::cuda
