// The kernel that takes every product: any types, layouts and formula. Each element is summed in the order of k,
// in parts of `part_length` unless that is 0.
//
// variant: a_type, b_type, c_type, d_type, compute_type, a_is_packed, b_is_packed, part_length, tile, threads, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;
using Compute = Stored<compute_type>;

constexpr int depth = 16;
constexpr int threads_across = 16;  // The threads form a square, and each owns rows and columns that far apart.
constexpr int owned = tile / threads_across;
static_assert(threads_across * threads_across == threads);

/// One column of padding keeps stores along the depth off a single bank.
using Panel = Compute[depth][tile + 1];

/// Fills a panel with the tile's rows of A, or its columns of B, and with zeros past the edges. Zero points, and scales
/// that vary along k, are applied here. Neighbouring threads follow the operand's shorter stride.
template <int Source, bool IsPacked, bool IsOfA>
void load_panel(Panel& panel, const AnyLayoutProduct& product, const Auxiliaries& auxiliaries, long long first_line,
                long long first_k) {
  constexpr int zero_point = IsOfA ? role_a_zero_point : role_b_zero_point;
  constexpr int scale = IsOfA ? role_a_scale : role_b_scale;
  const Strided& operand = IsOfA ? product.a : product.b;
  const Elements<Source> elements(operand, operand.batch_offset(product.batch, auxiliaries.matrix));
  const bool along_depth = (llabs(operand.column_stride) <= llabs(operand.row_stride)) == IsOfA;
#pragma unroll
  for (int pass = 0; pass < depth * tile / threads; ++pass) {
    const int index = pass * threads + static_cast<int>(threadIdx.x);
    const int line = along_depth ? index / depth : index % tile;
    const int step = along_depth ? index % depth : index / tile;
    Compute value{};
    if (first_line + line < (IsOfA ? product.m : product.n) && first_k + step < product.k) {
      const long long row = IsOfA ? first_line + line : first_k + step;
      const long long column = IsOfA ? first_k + step : first_line + line;
      const long long offset = offset_of<IsPacked>(operand, IsOfA ? product.a_packing : product.b_packing, row, column);
      value = conjugate_if(operand.conjugate, elements.template read<compute_type>(offset));
      if constexpr (applies<zero_point, true>())
        value -= auxiliaries.read<index_of_role<zero_point>(), compute_type>(row, column);
      if constexpr (applies<scale, true>())
        value *= auxiliaries.read<index_of_role<scale>(), compute_type>(row, column);
    }
    panel[step][line] = value;
  }
}

void compute_tile(const KernelParameters<AnyLayoutProduct>& parameters, long long matrix, long long first_row,
                  long long first_column) {
  __shared__ Panel a_panel;
  __shared__ Panel b_panel;
  const AnyLayoutProduct& product = parameters.own;
  const Auxiliaries auxiliaries{parameters.formula, product.batch, matrix};
  const int own_row = static_cast<int>(threadIdx.x) / threads_across;
  const int own_column = static_cast<int>(threadIdx.x) % threads_across;

  Compute accumulators[owned][owned] = {};
  Compute of_earlier_parts[owned][owned] = {};
  for (long long first_k = 0; first_k < product.k; first_k += depth) {
    load_panel<a_type, a_is_packed != 0, true>(a_panel, product, auxiliaries, first_row, first_k);
    load_panel<b_type, b_is_packed != 0, false>(b_panel, product, auxiliaries, first_column, first_k);
    __syncthreads();
#pragma unroll 4
    for (int step = 0; step < depth; ++step) {
#pragma unroll
      for (int index = 0; index < owned * owned; ++index) {
        Compute& accumulator = accumulators[index / owned][index % owned];
        accumulator = multiply_add(a_panel[step][own_row + index / owned * threads_across],
                                   b_panel[step][own_column + index % owned * threads_across], accumulator);
      }
    }
    __syncthreads();  // The panels are still being read.
    if (part_length == 0) continue;
    const bool is_last = first_k + depth >= product.k;
    if (!is_last && (first_k + depth) % max(part_length, 1) != 0) continue;
#pragma unroll
    for (int index = 0; index < owned * owned; ++index) {
      Compute& accumulator = accumulators[index / owned][index % owned];
      Compute& total = of_earlier_parts[index / owned][index % owned];
      total = total + accumulator;
      accumulator = is_last ? total : Compute{};
    }
  }

  FormulaOutput<c_type, d_type> output(product, parameters.formula, matrix, product.k);
  // A copy of the formula for each element would take long to compile.
  constexpr int copies = auxiliary_count + post_op_count == 0 ? owned * owned : 1;
#pragma unroll copies
  for (int index = 0; index < owned * owned; ++index) {
    const long long row = first_row + own_row + index / owned * threads_across;
    const long long column = first_column + own_column + index % owned * threads_across;
    if (row < product.m && column < product.n) output.write(row, column, accumulators[index / owned][index % owned]);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads)
    general(const __grid_constant__ KernelParameters<AnyLayoutProduct> parameters) {
  const StridedProduct& product = parameters.own;
  wait_for_prior_grids();
  launch_dependents();
  const long long tile_rows = (product.m + tile - 1) / tile;
  const long long tile_columns = (product.n + tile - 1) / tile;
  for (long long index = blockIdx.x; index < product.matrices * tile_rows * tile_columns; index += gridDim.x) {
    const long long tile_row = index / tile_columns;
    compute_tile(parameters, tile_row / tile_rows, tile_row % tile_rows * tile, index % tile_columns * tile);
  }
}

}  // namespace gemmsmith::detail::cuda
