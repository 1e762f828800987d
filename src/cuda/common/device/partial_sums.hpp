// Where the parts of a split k leave their sums for a second kernel. Shared with the host, so plain C++ without
// headers.
#pragma once

#include "cuda/common/device/strided.hpp"

namespace gemmsmith::detail::cuda {

/// Row-major matrices: all the parts of one matrix of D, then those of the next.
struct PartialMatrices {
  void* data;
  unsigned parts;
  unsigned rows;
  unsigned pitch;  ///< A whole number of runs.

  template <class Accumulator>
  [[nodiscard]] Accumulator* row(unsigned matrix, unsigned part, unsigned index) const {
    return static_cast<Accumulator*>(data) +
           static_cast<unsigned long long>((matrix * parts + part) * rows + index) * pitch;
  }
};

inline constexpr int reduction_threads = 256;
/// Of the neighbouring sums that a thread takes together.
inline constexpr int reduction_run_bytes = 16;

struct ReductionParameters {
  StridedProduct product;
  PartialMatrices partials;
  // The partial sums are for this window of D.
  long long first_matrix;
  long long first_row;
  unsigned runs;
  unsigned lanes;  ///< The threads that share the parts of one run. One adds them in turn.
};

}  // namespace gemmsmith::detail::cuda
