// Sorts the tokens' choices by expert, keeping their order. Each block counts all the choices for itself and then
// places its share, so blocks never wait for each other, and one launch needs no scratch memory.
//
// variant: choice_type, is_tight (the choices are one array in row-major order)
#include "cuda/common/device/elements.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/warp_scan.cuh"
#include "cuda/routing/device/parameters.hpp"

namespace gemmsmith::detail::cuda {
namespace {

/// -1 for a choice that names none, or lies at `end` or beyond.
int expert_of(const RoutingParameters& job, unsigned choice, unsigned end) {
  if (choice >= end) return -1;
  const long long offset = variant::is_tight != 0 ? choice
                                                  : choice / job.top_k * job.choices.row_stride +
                                                        choice % job.top_k * job.choices.column_stride;
  const long long expert = static_cast<const Stored<variant::choice_type>*>(job.choices.data)[offset];
  return expert >= 0 && expert < job.experts ? static_cast<int>(expert) : -1;
}

/// For each expert, its choices before `first`, and those from there on.
void count_choices(const RoutingParameters& job, unsigned first, unsigned* earlier, unsigned* later) {
  constexpr unsigned together = 8;  // Loads in flight.
  for (unsigned start = threadIdx.x; start < job.count; start += together * blockDim.x) {
    int experts[together];
#pragma unroll
    for (unsigned turn = 0; turn < together; ++turn)
      experts[turn] = expert_of(job, start + turn * blockDim.x, job.count);
#pragma unroll
    for (unsigned turn = 0; turn < together; ++turn) {
      if (experts[turn] >= 0) atomicAdd((start + turn * blockDim.x < first ? earlier : later) + experts[turn], 1U);
    }
  }
}

/// For one warp. It turns `earlier` into the block's first row of each expert, and `later` into the groups' ends.
void find_rows(unsigned experts, unsigned* earlier, unsigned* later) {
  const auto [first, last] = run_of_lane(experts);
  unsigned rows = 0;
  for (unsigned expert = first; expert < last; ++expert) rows += earlier[expert] + later[expert];
  unsigned row = sum_of_lanes_before(rows);
  for (unsigned expert = first; expert < last; ++expert) {
    row = earlier[expert] += row;
    row = later[expert] += row;
  }
}

/// The rows of as many choices as there are threads. The warps take their turns in order.
int take_row(int expert, unsigned warps, unsigned* next_rows) {
  const unsigned peers = __match_any_sync(~0U, expert);
  const auto rank = static_cast<unsigned>(__popc(peers & ((1U << (threadIdx.x % 32)) - 1)));
  unsigned first = 0;
  for (unsigned warp = 0; warp < warps; ++warp) {
    if (warp == threadIdx.x / 32 && expert >= 0 && rank == 0) {
      first = next_rows[expert];
      next_rows[expert] = first + static_cast<unsigned>(__popc(peers));
    }
    __syncthreads();
  }
  first = __shfl_sync(~0U, first, __ffs(static_cast<int>(peers)) - 1);
  return expert < 0 ? -1 : static_cast<int>(first + rank);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(max_routing_threads)
    route_tokens(const __grid_constant__ RoutingParameters job) {
  extern __shared__ unsigned next_rows[];
  unsigned* const ends = next_rows + job.experts;
  const unsigned first = blockIdx.x * job.share;
  const unsigned last = min(first + job.share, job.count);
  for (unsigned index = threadIdx.x; index < 2 * job.experts; index += blockDim.x) next_rows[index] = 0;
  __syncthreads();
  take_turn();
  count_choices(job, first, next_rows, ends);
  __syncthreads();
  if (threadIdx.x < 32) find_rows(job.experts, next_rows, ends);
  __syncthreads();
  for (unsigned expert = threadIdx.x; blockIdx.x == 0 && expert < job.experts; expert += blockDim.x)
    job.group_ends[expert] = static_cast<int>(ends[expert]);

  const auto describe_row = [&](int row, int token, int choice) {
    job.row_tokens[row] = token;
    if (job.row_choices != nullptr) job.row_choices[row] = choice;
  };
  for (unsigned start = first; start < last; start += blockDim.x) {
    const unsigned choice = start + threadIdx.x;
    const int row = take_row(expert_of(job, choice, last), (min(last - start, blockDim.x) + 31) / 32, next_rows);
    if (choice >= last) continue;
    job.choice_rows[choice] = row;
    if (row >= 0) describe_row(row, static_cast<int>(choice / job.top_k), static_cast<int>(choice));
    if (choice >= ends[job.experts - 1]) describe_row(static_cast<int>(choice), -1, -1);
  }
}

}  // namespace gemmsmith::detail::cuda
