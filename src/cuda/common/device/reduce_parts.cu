// Adds up the parts of a product whose k was split, always in the same order, and writes D.
//
// variant: accumulator_type, c_type, d_type, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/partial_sums.hpp"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using Accumulator = Stored<variant::accumulator_type>;

constexpr int length = reduction_run_bytes / sizeof(Accumulator);
using Run = Vector<Accumulator, length>;

void add(Run& sums, const Run& others) {
#pragma unroll
  for (int index = 0; index < length; ++index) sums.set(index, sums.at(index) + others.at(index));
}

/// Of every `lanes`-th part.
Run sum_of_parts(const Accumulator* first, unsigned long long stride, unsigned lane, unsigned lanes, unsigned parts) {
  constexpr unsigned together = 8;  // Loads in flight, which pay the latency of L2 once.
  Run sums{};
  for (unsigned done = lane; done < parts; done += together * lanes) {
    Run runs[together];
#pragma unroll
    for (unsigned turn = 0; turn < together; ++turn)
      runs[turn] = done + turn * lanes < parts ? Run::load(first + (done + turn * lanes) * stride) : Run{};
#pragma unroll
    for (const Run& run : runs) add(sums, run);
  }
  return sums;
}

}  // namespace

extern "C" __global__ void __launch_bounds__(reduction_threads)
    reduce_parts(const __grid_constant__ KernelParameters<ReductionParameters> all) {
  __shared__ Run of_threads[reduction_threads];
  const auto& [product, partials, first_matrix, first_row, runs, lanes] = all.own;
  const unsigned across = reduction_threads / lanes;
  const unsigned lane = threadIdx.x / across;
  // The first use of a parameter is a cache miss, which can pass while the parts are still being summed.
  asm volatile("" ::"l"(product.c.data), "l"(product.d.data), "l"(product.d.column_stride),
               "f"(product.alpha.narrow_real), "d"(product.beta.imaginary));
  for (unsigned first = blockIdx.x * across; first < runs; first += gridDim.x * across) {
    const unsigned run = first + threadIdx.x % across;
    const unsigned any_row = run * length / partials.pitch;
    const unsigned column = run * length - any_row * partials.pitch;
    const unsigned matrix = any_row / partials.rows;
    const unsigned row = any_row - matrix * partials.rows;
    const bool is_wanted =
        run < runs && (is_in_triangle(first_row + row, column) || is_in_triangle(first_row + row, column + length - 1));
    take_turn();
    Run sums = sum_of_parts(partials.row<const Accumulator>(matrix, 0, row) + column,
                            static_cast<unsigned long long>(partials.rows) * partials.pitch, lane, lanes,
                            is_wanted ? partials.parts : 0);
    for (unsigned half = lanes / 2; half != 0; half /= 2) {
      if (lane >= half && lane < 2 * half) of_threads[threadIdx.x] = sums;
      __syncthreads();
      if (lane < half) add(sums, of_threads[threadIdx.x + half * across]);
    }
    if (lanes > 1) __syncthreads();  // The sums have been read before the next turn stores its own.
    if (!is_wanted || lane != 0) continue;
    FormulaOutput<variant::c_type, variant::d_type> output(product, all.formula, first_matrix + matrix, product.k);
#pragma unroll
    for (int index = 0; index < length; ++index) {
      if (column + index < product.n) output.write(first_row + row, column + index, sums.at(index));
    }
  }
}

}  // namespace gemmsmith::detail::cuda
