// Adds up weighted rows that an index names. A thread makes a run of neighbours in one row of the result.
//
// variant: from_type, to_type, weight_type (or -1), sum_type, run (if several, they are aligned in both matrices)
#include "cuda/common/device/epilogue_math.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/routing/device/parameters.hpp"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;
using Sum = Stored<sum_type>;
using Run = Vector<Stored<from_type>, run>;

template <int Type = weight_type>
Sum weight_at(const Strided& weights, long long row, long long term) {
  if constexpr (Type < 0) {
    return 1;
  } else {
    return widened<sum_type, Type>(
        static_cast<const Stored<Type>*>(weights.data)[row * weights.row_stride + term * weights.column_stride]);
  }
}

void combine_run(const CombiningParameters& job, long long row, long long column) {
  constexpr int together = 8;  // Loads in flight.
  const auto* const indices = static_cast<const int*>(job.indices.data) + row * job.indices.row_stride;
  const auto* const from = static_cast<const Stored<from_type>*>(job.from.data) + column * job.from.column_stride;
  Sum sums[run] = {};
  for (long long first = 0; first < job.terms && job.from_rows != 0; first += together) {
    int rows[together];
#pragma unroll
    for (int turn = 0; turn < together; ++turn)
      rows[turn] = first + turn < job.terms ? indices[(first + turn) * job.indices.column_stride] : -1;
    Run runs[together] = {};
    Sum weights[together] = {};
#pragma unroll
    for (int turn = 0; turn < together; ++turn) {
      if (rows[turn] < 0 || rows[turn] >= job.from_rows) continue;
      runs[turn] = Run::load(from + rows[turn] * job.from.row_stride);
      weights[turn] = weight_at(job.weights, row, first + turn);
    }
#pragma unroll
    for (int turn = 0; turn < together && first + turn < job.terms; ++turn) {
#pragma unroll
      for (int index = 0; index < run; ++index)
        sums[index] = multiply_add(weights[turn], widened<sum_type, from_type>(runs[turn].at(index)), sums[index]);
    }
  }
  Vector<Stored<to_type>, run> results{};
#pragma unroll
  for (int index = 0; index < run; ++index) results.set(index, to_output<to_type, sum_type>(sums[index]));
  results.store(static_cast<Stored<to_type>*>(job.to.data) + row * job.to.row_stride + column * job.to.column_stride);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(combining_threads)
    combine_rows(const __grid_constant__ CombiningParameters job) {
  for (long long index = static_cast<long long>(blockIdx.x) * combining_threads + threadIdx.x; index < job.runs;
       index += static_cast<long long>(gridDim.x) * combining_threads) {
    const long long row = index / job.runs_in_row;
    take_turn();
    combine_run(job, row, (index - row * job.runs_in_row) * run);
  }
}

}  // namespace gemmsmith::detail::cuda
