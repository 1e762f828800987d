// Widens narrow weights of any layout, with their zero points and the scales that vary along k. The weights are B, and
// the copy is D. If it shifts scales, C holds what find_scale_shifts wrote. A block takes a stretch of one line, which
// is a column or a row as the weights lie.
//
// variant: b_type, copy_type, compute_type, packing_low and packing_high (28 bits each), threads, run, follows_k,
// shifts_scales, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/scale_shift.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;

constexpr unsigned long packing = static_cast<unsigned long>(packing_high) << 28U | packing_low;

template <int ZeroPoint = role_b_zero_point, int Scale = role_b_scale>
Stored<copy_type> widened_weight(const Elements<b_type>& weights, const Strided& b, const Auxiliaries& auxiliaries,
                                 const float* factors, long long row, long long column) {
  auto value = weights.read<compute_type>(offset_of<packing != 0>(b, packing, row, column));
  if constexpr (applies<ZeroPoint, true>())
    value -= auxiliaries.read<index_of_role<ZeroPoint>(), compute_type>(row, column);
  if constexpr (applies<Scale, true>()) {
    const auto scale = auxiliaries.read<index_of_role<Scale>(), compute_type>(row, column);
    value *= shifts_scales != 0 ? scale * ScaleShift{factors[column]}.inverse() : scale;
  }
  return narrow<copy_type, compute_type>(value);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads)
    dequantize_weights(const __grid_constant__ KernelParameters<StridedProduct> all) {
  const StridedProduct& product = all.own;
  const long long length = follows_k != 0 ? product.k : product.n;
  const long long lines = follows_k != 0 ? product.n : product.k;
  const long long stretches = (length + threads * run - 1) / (threads * run);
  take_turn();
  for (long long index = blockIdx.x; index < product.matrices * lines * stretches; index += gridDim.x) {
    const long long any_line = index / stretches;
    const long long matrix = any_line / lines;
    const long long line = any_line - matrix * lines;
    const Elements<b_type> weights(product.b, product.b.batch_offset(product.batch, matrix));
    const Auxiliaries auxiliaries{all.formula, product.batch, matrix};
    auto* const copy = product.d.matrix<Stored<copy_type>>(product.batch, matrix) +
                       line * (follows_k != 0 ? product.d.column_stride : product.d.row_stride);
    const float* const factors = shifts_scales != 0 ? product.c.matrix<float>(product.batch, matrix) : nullptr;
    const long long first = (index - any_line * stretches) * threads * run + threadIdx.x;
    Stored<copy_type> values[run];
#pragma unroll
    for (int turn = 0; turn < run; ++turn) {
      const long long along = min(first + turn * threads, length - 1);
      values[turn] = widened_weight(weights, product.b, auxiliaries, factors, follows_k != 0 ? along : line,
                                    follows_k != 0 ? line : along);
    }
#pragma unroll
    for (int turn = 0; turn < run; ++turn) {
      if (first + turn * threads < length) copy[first + turn * threads] = values[turn];
    }
  }
}

}  // namespace gemmsmith::detail::cuda
