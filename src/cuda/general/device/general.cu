// The kernel that takes every product: any types, layouts and formula. Each element is summed in the order of k,
// in parts of `part_length` unless that is 0.
//
// variant: a_type, b_type, c_type, d_type, compute_type, a_is_packed, b_is_packed, part_length, tile, threads, formula
#include "cuda/common/device/groups.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/tile_scheduler.hpp"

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

/// A block's work, and where its matrix or its group ends.
struct WorkTile {
  long long matrix;
  long long row;
  long long column;
  long long row_end;
  long long column_end;
  long long k_begin;
  long long k_end;
};

/// Fills a panel with the tile's rows of A, or its columns of B, and with zeros past the edges. Zero points, and scales
/// that vary along k, are applied here. Neighbouring threads follow the operand's shorter stride.
template <int Source, bool IsPacked, bool IsOfA>
void load_panel(Panel& panel, const AnyLayoutProduct& product, const Auxiliaries& auxiliaries, const WorkTile& work,
                long long first_k) {
  const long long first_line = IsOfA ? work.row : work.column;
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
    if (first_line + line < (IsOfA ? work.row_end : work.column_end) && first_k + step < work.k_end) {
      const long long row = IsOfA ? first_line + line : first_k + step;
      const long long column = IsOfA ? first_k + step : first_line + line;
      const long long stored = stored_line<IsOfA>(auxiliaries.formula, first_line + line);
      const long long offset = IsOfA ? offset_of<IsPacked>(operand, product.a_packing, stored, column)
                                     : offset_of<IsPacked>(operand, product.b_packing, row, stored);
      value = conjugate_if(operand.conjugate, elements.template read<compute_type>(offset));
      if constexpr (applies<zero_point, true>())
        value -= auxiliaries.read<index_of_role<zero_point>(), compute_type>(row, column);
      if constexpr (applies<scale, true>())
        value *= auxiliaries.read<index_of_role<scale>(), compute_type>(row, column);
    }
    panel[step][line] = value;
  }
}

void compute_tile(const KernelParameters<AnyLayoutProduct>& parameters, const WorkTile& work) {
  __shared__ Panel a_panel;
  __shared__ Panel b_panel;
  const AnyLayoutProduct& product = parameters.own;
  const Auxiliaries auxiliaries{parameters.formula, product.batch, work.matrix};
  const int own_row = static_cast<int>(threadIdx.x) / threads_across;
  const int own_column = static_cast<int>(threadIdx.x) % threads_across;

  Compute accumulators[owned][owned] = {};
  Compute of_earlier_parts[owned][owned] = {};
  for (long long first_k = work.k_begin; first_k < work.k_end; first_k += depth) {
    load_panel<a_type, a_is_packed != 0, true>(a_panel, product, auxiliaries, work, first_k);
    load_panel<b_type, b_is_packed != 0, false>(b_panel, product, auxiliaries, work, first_k);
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
    const bool is_last = first_k + depth >= work.k_end;
    if (!is_last && (first_k - work.k_begin + depth) % max(part_length, 1) != 0) continue;
#pragma unroll
    for (int index = 0; index < owned * owned; ++index) {
      Compute& accumulator = accumulators[index / owned][index % owned];
      Compute& total = of_earlier_parts[index / owned][index % owned];
      total = total + accumulator;
      accumulator = is_last ? total : Compute{};
    }
  }

  FormulaOutput<c_type, d_type> output(product, parameters.formula, work.matrix, work.k_end);
  // A copy of the formula for each element would take long to compile.
  constexpr int copies = table_count + post_op_count == 0 ? owned * owned : 1;
#pragma unroll copies
  for (int index = 0; index < owned * owned; ++index) {
    const long long row = work.row + own_row + index / owned * threads_across;
    const long long column = work.column + own_column + index % owned * threads_across;
    if (row < work.row_end && column < work.column_end)
      output.write(row, column, accumulators[index / owned][index % owned]);
  }
}

/// False if there is no tile with this number.
template <bool IsGrouped = is_grouped>
bool find_tile(const KernelParameters<AnyLayoutProduct>& parameters, long long index, WorkTile& work) {
  const StridedProduct& product = parameters.own;
  const long long tile_rows = (product.m + tile - 1) / tile;
  const long long tile_columns = (product.n + tile - 1) / tile;
  if (index >= product.matrices * tile_rows * tile_columns) return false;
  if constexpr (IsGrouped) {
    const GroupedTile found = find_grouped_tile<tile, tile>(product, parameters.formula, static_cast<unsigned>(index),
                                                            [](unsigned number, unsigned /*rows*/, unsigned columns) {
                                                              return TilePlace{0, number / columns, number % columns};
                                                            });
    work = {found.matrix, found.row, found.column, found.row_end, found.column_end, found.k_begin, found.k_end};
    return found.exists;
  } else {
    const long long tile_row = index / tile_columns;
    work = {tile_row / tile_rows,
            tile_row % tile_rows * tile,
            index % tile_columns * tile,
            product.m,
            product.n,
            0,
            product.k};
    return true;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads)
    general(const __grid_constant__ KernelParameters<AnyLayoutProduct> parameters) {
  take_turn();
  WorkTile work{};
  for (long long index = blockIdx.x; find_tile(parameters, index, work); index += gridDim.x)
    compute_tile(parameters, work);
}

}  // namespace gemmsmith::detail::cuda
