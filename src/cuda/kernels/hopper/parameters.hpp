// What one launch of the Hopper kernel receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/kernels/schedule.hpp"
#include "cuda/kernels/strided.hpp"

namespace gemmsmith::detail::cuda::hopper {

struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

/// Every tensor map spans all of memory from this address on. After a matrix's two dimensions it has one that counts
/// 16 bytes and one that counts 2^32, so the halves of an address select a matrix of any batch: strided, reversed,
/// broadcast, or given by pointers.
inline constexpr unsigned long long first_mapped_address = 4096;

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
  BatchExtents batch;
  Strided a;
  Strided b;
  Strided c;
  Strided d;
  void* partial_sums;
  unsigned* counters;
};

}  // namespace gemmsmith::detail::cuda::hopper
