// What one launch of the Hopper kernel receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/kernels/schedule.hpp"
#include "cuda/kernels/strided.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// A tensor map has five dimensions, and a matrix takes two.
inline constexpr int mapped_batch_rank = 3;

struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

/// A tensor map knows only positive strides, so index i of a batch dimension is at coordinate first + direction * i.
/// Direction 0 broadcasts.
struct BatchCoordinates {
  int first[mapped_batch_rank];
  int direction[mapped_batch_rank];
};

struct Parameters {
  TensorMap a_map;
  TensorMap b_map;
  TensorMap d_map;
  Schedule schedule;
  int m;
  int n;
  float alpha;
  float beta;
  bool reads_c;
  bool d_is_mapped;  ///< If not, D is written with ordinary stores.
  bool a_is_constant;
  bool b_is_constant;
  BatchExtents batch;  ///< The first extent is 1.
  BatchCoordinates a_batch;
  BatchCoordinates b_batch;
  BatchCoordinates d_batch;
  Strided c;
  Strided d;
  void* partial_sums;
  unsigned* counters;
};

}  // namespace gemmsmith::detail::cuda::hopper
