// Writes what undoes the ScaleShift of each column of B to C, which has a row of f32 for each matrix. A warp takes a
// column.
//
// variant: b_type, threads, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/scale_shift.cuh"

namespace gemmsmith::detail::cuda {

extern "C" __global__ void __launch_bounds__(variant::threads)
    find_scale_shifts(const __grid_constant__ KernelParameters<StridedProduct> all) {
  constexpr int scale = index_of_role<role_b_scale>();
  constexpr long long warps = variant::threads / 32;
  const StridedProduct& product = all.own;
  const long long group = all.formula.entries[scale].group_rows;
  take_turn();
  for (long long index = blockIdx.x * warps + threadIdx.x / 32; index < product.matrices * product.n;
       index += gridDim.x * warps) {
    const long long matrix = index / product.n;
    const long long column = index - matrix * product.n;
    const Auxiliaries auxiliaries{all.formula, product.batch, matrix};
    float largest = 0;
    for (long long row = threadIdx.x % 32 * group; row < product.k; row += 32 * group)
      largest = fmaxf(largest, fabsf(auxiliaries.read<scale, f32>(row, column)));
    const auto shift = ScaleShift::under<variant::b_type>(largest_among<32>(largest));
    if (threadIdx.x % 32 == 0) product.c.matrix<float>(product.batch, matrix)[column] = shift.inverse();
  }
}

}  // namespace gemmsmith::detail::cuda
