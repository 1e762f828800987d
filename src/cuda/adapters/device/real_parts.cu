// Writes a c64 matrix as an f32 one. An element x + iy of A becomes the row (x y), and one of B the square with the
// rows (x y) and (-y x), so that their product is the real and the imaginary part of the complex one.
#include "cuda/adapters/device/real_parts.hpp"

#include "cuda/common/device/elements.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda {

extern "C" __global__ void __launch_bounds__(real_parts_threads) real_parts(const __grid_constant__ RealPartsJob job) {
  const unsigned length = job.follows_rows ? job.columns : job.rows;
  const unsigned lines = job.follows_rows ? job.rows : job.columns;
  take_turn();
  for (unsigned index = blockIdx.x * real_parts_threads + threadIdx.x; index < job.elements;
       index += gridDim.x * real_parts_threads) {
    const unsigned matrix = index / length / lines;
    const long long row = job.follows_rows ? index / length % lines : index % length;
    const long long column = job.follows_rows ? index % length : index / length % lines;
    const auto [x, y] = conjugate_if(
        job.source.conjugate, job.source.matrix<const Complex<float>>(
                                  job.batch, matrix)[row * job.source.row_stride + column * job.source.column_stride]);
    const long long down = job.copy.row_stride;
    const long long across = job.copy.column_stride;
    float* const corner =
        job.copy.matrix<float>(job.batch, matrix) + (job.is_b ? 2 * row : row) * down + 2 * column * across;
    if (!job.is_b) {
      corner[0] = x;
      corner[across] = y;
    } else if (job.follows_rows) {
      *reinterpret_cast<float2*>(corner) = {x, -y};
      *reinterpret_cast<float2*>(corner + down) = {y, x};
    } else {
      *reinterpret_cast<float2*>(corner) = {x, y};
      *reinterpret_cast<float2*>(corner + across) = {-y, x};
    }
  }
}

}  // namespace gemmsmith::detail::cuda
