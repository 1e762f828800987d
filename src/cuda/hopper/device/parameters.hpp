// What one launch of the Hopper kernel receives. Shared with the host, so plain C++ without headers.
#pragma once

#include "cuda/common/device/strided.hpp"
#include "cuda/common/device/tile_scheduler.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// It starts at the lowest matrix of its batch. After a matrix's two dimensions it has one that counts 16 bytes and one
/// that counts 2^32, so the halves of a distance select a matrix, whatever the batch's rank and signs.
struct alignas(128) TensorMap {
  unsigned long long opaque[16];
};

/// Where the matrices of a batch lie, in bytes from the start of their tensor map.
struct MappedBatch {
  long long first;
  long long strides[batch_rank];
  long long to_gates;  ///< From a matrix to its twin.
};

/// The first use of each 64 bytes is a cache miss that a short kernel feels, so what every launch reads comes first.
struct Parameters {
  Schedule schedule;
  int m;
  int n;
  int k;
  float alpha;

  bool is_batched;
  bool reads_c;
  bool d_is_mapped;  ///< If not, D is written with ordinary stores.
  /// D and the staged operands are made of runs: their lines are contiguous, start and end on multiples of 16 bytes,
  /// and are less than 2 GiB apart.
  bool has_runs;
  bool a_is_constant;
  bool b_is_constant;
  bool a_is_read_once;
  bool b_is_read_once;
  bool admits_next_early;  ///< Once its first loads are under way, and not its last.

  unsigned char prefetched_k_tiles;  ///< How many are prefetched before the kernel before has ended.
  // Of the launch's shape. Only a kernel whose widths vary reads them.
  unsigned char eighth_of_tile_n;
  unsigned char stages;
  alignas(64) Strided d;
  Strided c;
  float beta;
  double wide_alpha;
  double wide_beta;
  const void* weights;       ///< A, if it is decoded. Its batch lies as `a_batch` says.
  long long weight_stride;   ///< In bytes, from one tile of lines to the next.
  const void* gathered;      ///< The input whose lines are gathered. Its batch lies as a mapped one's would.
  unsigned gathered_stride;  ///< In bytes, from one line to the next.
  Strided cut[2];            ///< A and B, if they are cut into pieces.
  void* partial_sums;
  unsigned* counters;
  SkipFlagArgument skip_flag;
  BatchExtents batch;
  MappedBatch a_batch;
  MappedBatch b_batch;
  MappedBatch d_batch;
  TensorMap a_maps[2];  ///< The second has a box that ends with the last line.
  TensorMap b_maps[2];
  TensorMap d_map;
};

}  // namespace gemmsmith::detail::cuda::hopper
