// Runs ahead of a product: clears amax, and writes the sums of A's rows and B's columns.
//
// variant: a_type, b_type, a_is_packed, b_is_packed, threads, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;

/// A block takes `width` lines at a time, and cuts each into `width` interleaved parts.
constexpr int width = 32;
static_assert(width * width == threads);

template <int SumType, int Type, bool IsPacked, bool IsOfA>
Stored<SumType> sum_part(const AnyLayoutProduct& product, long long matrix, long long line, long long part) {
  if (product.k == 0) return 0;
  const Strided& operand = IsOfA ? product.a : product.b;
  const unsigned long packing = IsOfA ? product.a_packing : product.b_packing;
  const Elements<Type> elements(operand, operand.batch_offset(product.batch, matrix));
  Stored<SumType> sum = 0;
  for (long long step = part; step < product.k; step += width) {
    sum += elements.template read<SumType>(
        offset_of<IsPacked>(operand, packing, IsOfA ? line : step, IsOfA ? step : line));
  }
  return sum;
}

template <int Auxiliary, int Type, bool IsPacked, bool IsOfA>
void sum_lines(const KernelParameters<AnyLayoutProduct>& parameters) {
  constexpr int accumulator_type = is_integer(Type) ? s64 : epilogue_type;
  __shared__ Stored<accumulator_type> parts[width][width + 1];
  const AnyLayoutProduct& product = parameters.own;
  const Strided& operand = IsOfA ? product.a : product.b;
  const long long lines = IsOfA ? product.m : product.n;
  const long long groups = (lines + width - 1) / width;
  // Neighbouring threads follow the operand's shorter stride.
  const bool along_depth = (llabs(operand.column_stride) <= llabs(operand.row_stride)) == IsOfA;
  const unsigned own_line = along_depth ? threadIdx.x / width : threadIdx.x % width;
  const unsigned own_part = along_depth ? threadIdx.x % width : threadIdx.x / width;
  for (long long index = blockIdx.x; index < product.matrices * groups; index += gridDim.x) {
    const long long matrix = index / groups;
    const long long line = index % groups * width + own_line;
    auto sum = line < lines ? sum_part<accumulator_type, Type, IsPacked, IsOfA>(product, matrix, line, own_part) : 0;
    parts[own_line][own_part] = sum;
    __syncthreads();
    if (own_part == 0 && line < lines) {
      for (int part = 1; part < width; ++part) sum += parts[own_line][part];
      Auxiliaries{parameters.formula, product.batch, matrix}.write<Auxiliary, accumulator_type>(IsOfA ? line : 0,
                                                                                                IsOfA ? 0 : line, sum);
    }
    __syncthreads();  // The parts are still being read.
  }
}

template <int Amax, int RowSums, int ColumnSums>
void write_outputs(const KernelParameters<AnyLayoutProduct>& parameters) {
  if constexpr (Amax >= 0) {
    if (blockIdx.x == 0 && threadIdx.x == 0) *static_cast<float*>(parameters.formula.entries[Amax].strided.data) = 0;
  }
  if constexpr (RowSums >= 0) sum_lines<RowSums, a_type, a_is_packed != 0, true>(parameters);
  if constexpr (ColumnSums >= 0) sum_lines<ColumnSums, b_type, b_is_packed != 0, false>(parameters);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads)
    auxiliary_outputs(const __grid_constant__ KernelParameters<AnyLayoutProduct> parameters) {
  take_turn();
  write_outputs<index_of_role<role_amax>(), index_of_role<role_a_row_sums>(), index_of_role<role_b_column_sums>()>(
      parameters);
}

}  // namespace gemmsmith::detail::cuda
