// What one launch of the Hopper kernel receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/kernels/schedule.hpp"
#include "cuda/kernels/strided.hpp"

namespace gemmsmith::detail::cuda::hopper {

struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

/// A tensor map starts at the lowest matrix of its batch. After a matrix's two dimensions it has one that counts 16
/// bytes and one that counts 2^32, so the halves of a distance select a matrix, whatever the batch's rank and signs.
struct MappedBatch {
  TensorMap map;
  const void* start;
};

struct Parameters {
  MappedBatch a_map;
  MappedBatch b_map;
  MappedBatch d_map;
  Schedule schedule;
  int m;
  int n;
  float alpha;
  float beta;
  bool reads_c;
  bool d_is_mapped;  ///< If not, D is written with ordinary stores.
  bool a_is_constant;
  bool b_is_constant;
  BatchExtents batch;
  Strided a;
  Strided b;
  Strided c;
  Strided d;
  void* partial_sums;
  unsigned* counters;
};

}  // namespace gemmsmith::detail::cuda::hopper
