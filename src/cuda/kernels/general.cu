// The kernel that takes every product: any types, strides and alignment. Each element is summed in the order of k.
//
// variant: a_type, b_type, c_type, d_type, compute_type, tile, threads
#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/overlap.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;
using Compute = Stored<compute_type>;

constexpr int depth = 16;
constexpr int side = 16;  // The threads form a square, and each owns every side-th row and column of the tile.
constexpr int owned = tile / side;
static_assert(side * side == threads);

/// One column of padding keeps stores along the depth off a single bank.
using Panel = Compute[depth][tile + 1];

/// Where a tile's rows of A, or columns of B, lie.
struct Lines {
  long long matrix;
  long long first;
  long long count;
  long long line_stride;
  long long depth_stride;
};

/// Fills a panel, with zeros past the edges. Neighbouring threads follow the operand's shorter stride.
template <int Source>
void load_panel(Panel& panel, const Strided& operand, const Lines& lines, long long first_step, long long k) {
  const auto* const corner = operand.matrix_at<const Stored<Source>>(lines.matrix) + lines.first * lines.line_stride;
  const bool along_depth = llabs(lines.depth_stride) <= llabs(lines.line_stride);
#pragma unroll
  for (int pass = 0; pass < depth * tile / threads; ++pass) {
    const int index = pass * threads + static_cast<int>(threadIdx.x);
    const int line = along_depth ? index / depth : index % tile;
    const int step = along_depth ? index % depth : index / tile;
    const long long offset = line * lines.line_stride + (first_step + step) * lines.depth_stride;
    const bool is_inside = line < lines.count && first_step + step < k;
    panel[step][line] = is_inside ? load<compute_type, Source>(operand, corner + offset) : Compute{};
  }
}

void compute_tile(const StridedProduct& product, long long matrix, long long first_row, long long first_column) {
  __shared__ Panel a_panel;
  __shared__ Panel b_panel;
  const auto& [m, n, k, matrices, batch, a, b, c, d, alpha, beta] = product;
  const Lines rows{a.batch_offset(batch, matrix), first_row, m - first_row, a.row_stride, a.column_stride};
  const Lines columns{b.batch_offset(batch, matrix), first_column, n - first_column, b.column_stride, b.row_stride};
  const int own_row = static_cast<int>(threadIdx.x) / side;
  const int own_column = static_cast<int>(threadIdx.x) % side;

  Compute sums[owned][owned] = {};
  for (long long first_step = 0; first_step < k; first_step += depth) {
    load_panel<a_type>(a_panel, a, rows, first_step, k);
    load_panel<b_type>(b_panel, b, columns, first_step, k);
    __syncthreads();
#pragma unroll 4
    for (int step = 0; step < depth; ++step) {
#pragma unroll
      for (int index = 0; index < owned * owned; ++index) {
        Compute& sum = sums[index / owned][index % owned];
        sum = multiply_add(a_panel[step][own_row + index / owned * side],
                           b_panel[step][own_column + index % owned * side], sum);
      }
    }
    __syncthreads();  // The panels are still being read.
  }

  const auto* const addends = is_zero(beta) ? nullptr : c.matrix<const Stored<c_type>>(batch, matrix);
  auto* const output = d.matrix<Stored<d_type>>(batch, matrix);
#pragma unroll
  for (int index = 0; index < owned * owned; ++index) {
    const long long row = first_row + own_row + index / owned * side;
    const long long column = first_column + own_column + index % owned * side;
    if (row >= m || column >= n) continue;
    Compute value = scalar<compute_type>(alpha) * sums[index / owned][index % owned];
    if (!is_zero(beta)) {
      const Compute addend = load<compute_type, c_type>(c, addends + row * c.row_stride + column * c.column_stride);
      value = multiply_add(scalar<compute_type>(beta), addend, value);
    }
    output[row * d.row_stride + column * d.column_stride] = convert<d_type, compute_type>(value);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads) general(const StridedProduct product) {
  wait_for_earlier_kernels();
  const long long tile_rows = (product.m + tile - 1) / tile;
  const long long tile_columns = (product.n + tile - 1) / tile;
  for (long long index = blockIdx.x; index < product.matrices * tile_rows * tile_columns; index += gridDim.x) {
    const long long tile_row = index / tile_columns;
    compute_tile(product, tile_row / tile_rows, tile_row % tile_rows * tile, index % tile_columns * tile);
  }
}

}  // namespace gemmsmith::detail::cuda
