// Widens narrow weights of any layout, with their zero points and the scales that vary along k. The weights are B, and
// the copy is D, which is column-major. A block takes a stretch of one column.
//
// variant: b_type, copy_type, compute_type, packing_low and packing_high (28 bits each), threads, run, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;

constexpr unsigned long packing = static_cast<unsigned long>(packing_high) << 28U | packing_low;

template <int ZeroPoint = role_b_zero_point, int Scale = role_b_scale>
Stored<copy_type> widened_weight(const Elements<b_type>& weights, const Strided& b, const Auxiliaries& auxiliaries,
                                 long long row, long long column) {
  auto value = weights.read<compute_type>(offset_of<packing != 0>(b, packing, row, column));
  if constexpr (applies<ZeroPoint, true>())
    value -= auxiliaries.read<index_of_role<ZeroPoint>(), compute_type>(row, column);
  if constexpr (applies<Scale, true>()) value *= auxiliaries.read<index_of_role<Scale>(), compute_type>(row, column);
  return narrow<copy_type, compute_type>(value);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads)
    dequantize_weights(const __grid_constant__ KernelParameters<StridedProduct> all) {
  const StridedProduct& product = all.own;
  const long long stretches = (product.k + threads * run - 1) / (threads * run);
  take_turn();
  for (long long index = blockIdx.x; index < product.matrices * product.n * stretches; index += gridDim.x) {
    const long long any_column = index / stretches;
    const long long matrix = any_column / product.n;
    const long long column = any_column - matrix * product.n;
    const Elements<b_type> weights(product.b, product.b.batch_offset(product.batch, matrix));
    const Auxiliaries auxiliaries{all.formula, product.batch, matrix};
    auto* const copy = product.d.matrix<Stored<copy_type>>(product.batch, matrix) + column * product.d.column_stride;
    const long long first = (index - any_column * stretches) * threads * run + threadIdx.x;
    Stored<copy_type> values[run];
#pragma unroll
    for (int turn = 0; turn < run; ++turn)
      values[turn] =
          widened_weight(weights, product.b, auxiliaries, min(first + turn * threads, product.k - 1), column);
#pragma unroll
    for (int turn = 0; turn < run; ++turn) {
      if (first + turn * threads < product.k) copy[first + turn * threads] = values[turn];
    }
  }
}

}  // namespace gemmsmith::detail::cuda
