// Adds up weighted rows that an index names. A thread makes runs of neighbours in one row of the result.
//
// variant: from_type, to_type, weight_type (or -1), sum_type, run (if several, they are aligned in both matrices), and
// how many runs and terms a thread loads at once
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

/// Makes the runs of a row that start `column` and on, `step` apart.
void combine_runs(const CombiningParameters& job, long long row, long long column, long long step) {
  const auto* const indices = static_cast<const int*>(job.indices.data) + row * job.indices.row_stride;
  const auto* const from = static_cast<const Stored<from_type>*>(job.from.data);
  Sum sums[runs][run] = {};
  for (long long first = 0; first < job.terms && job.from_rows != 0; first += terms) {
    int rows[terms];
#pragma unroll
    for (int term = 0; term < terms; ++term)
      rows[term] = first + term < job.terms ? indices[(first + term) * job.indices.column_stride] : -1;
    Run loaded[terms][runs] = {};
    Sum weights[terms] = {};
#pragma unroll
    for (int term = 0; term < terms; ++term) {
      if (rows[term] < 0 || rows[term] >= job.from_rows) continue;
      weights[term] = weight_at(job.weights, row, first + term);
#pragma unroll
      for (int turn = 0; turn < runs; ++turn) {
        if (const long long own = column + turn * step; own < job.columns)
          loaded[term][turn] = Run::load(from + rows[term] * job.from.row_stride + own * job.from.column_stride);
      }
    }
#pragma unroll
    for (int index = 0; index < terms * runs * run; ++index) {
      const int term = index / (runs * run);
      Sum& sum = sums[index / run % runs][index % run];
      sum = multiply_add(weights[term], widened<sum_type, from_type>(loaded[term][index / run % runs].at(index % run)),
                         sum);
    }
  }
#pragma unroll
  for (int turn = 0; turn < runs; ++turn, column += step) {
    Vector<Stored<to_type>, run> results{};
#pragma unroll
    for (int index = 0; index < run; ++index) results.set(index, to_output<to_type, sum_type>(sums[turn][index]));
    if (column < job.columns)
      results.store(static_cast<Stored<to_type>*>(job.to.data) + row * job.to.row_stride +
                    column * job.to.column_stride);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(combining_threads)
    combine_rows(const __grid_constant__ CombiningParameters job) {
  for (long long index = static_cast<long long>(blockIdx.x) * combining_threads + threadIdx.x; index < job.threads;
       index += static_cast<long long>(gridDim.x) * combining_threads) {
    const long long row = index / job.threads_in_row;
    take_turn();
    combine_runs(job, row, (index - row * job.threads_in_row) * run, job.threads_in_row * run);
  }
}

}  // namespace gemmsmith::detail::cuda
