// Narrow weights, which are A, by a few columns of f32. The tensor cores would round those, so the weights are widened
// exactly and meet them on the ordinary units. A block takes a few lines of weights, and its threads share out k.
//
// variant: a_type, b_type, c_type, d_type, lines, columns, run, threads, formula
#include "cuda/common/device/groups.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/tile_scheduler.hpp"
#include "cuda/common/device/weight_codec.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;

constexpr bool has_four_bits = WeightCodec::has_four_bits;
/// A thread's neighbours along k in one line. They share a scale and a zero point.
using Codes = Vector<unsigned, has_four_bits ? run / 8 : run / 4>;
using Sums = float[lines][columns];

template <int ZeroPoint = role_a_zero_point>
void widen_run(float (&weights)[run], const Codes& codes, const Auxiliaries& auxiliaries, int line, int step) {
  unsigned offset = WeightCodec::Offset::absent();
  if constexpr (applies<ZeroPoint, true>())
    offset = WeightCodec::Offset::of<s32>(auxiliaries.read<index_of_role<ZeroPoint>(), s32>(line, step));
#pragma unroll
  for (int pair = 0; pair < run / 2; ++pair) {
    const unsigned both = has_four_bits ? WeightCodec::decode<-1>(codes.at(pair / 4), pair % 4, offset, 0)
                                        : WeightCodec::decode<-1, true>(codes.at(pair / 2), pair % 2, offset, 0);
    const int first = has_four_bits ? pair / 4 * 8 + pair % 4 : 2 * pair;
    weights[first] = float_of_bits(both << 16U);
    weights[first + (has_four_bits ? 4 : 1)] = float_of_bits(both & 0xFFFF0000U);
  }
}

template <int Scale = role_a_scale>
void add_runs(Sums& sums, const KernelParameters<StridedProduct>& all, const GroupedTile& tile) {
  const StridedProduct& product = all.own;
  const Auxiliaries auxiliaries{all.formula, product.batch, tile.matrix};
  const Elements<a_type> a(product.a, product.a.batch_offset(product.batch, tile.matrix));
  const auto line_at = [&](int index) { return min(tile.row + index, tile.row_end - 1); };
  const float* b[columns];
#pragma unroll
  for (int column = 0; column < columns; ++column) {
    b[column] =
        product.b.matrix<const float>(product.batch, tile.matrix) +
        stored_line<false>(all.formula, min(tile.column + column, tile.column_end - 1)) * product.b.column_stride;
  }
#pragma unroll 1
  for (auto step = static_cast<int>(threadIdx.x * run); step < tile.k_end; step += threads * run) {
    Codes codes[lines];
#pragma unroll
    for (int line = 0; line < lines; ++line) {
      const long long offset = a.first + line_at(line) * product.a.row_stride + step;
      codes[line] = Codes::load(reinterpret_cast<const unsigned*>(a.base + (has_four_bits ? offset >> 1 : offset)));
    }
    Vector<float, 4> values[columns][run / 4];
#pragma unroll
    for (int index = 0; index < columns * run; index += 4)
      values[index / run][index % run / 4] = Vector<float, 4>::load(b[index / run] + step + index % run);
#pragma unroll
    for (int line = 0; line < lines; ++line) {
      float weights[run];
      widen_run(weights, codes[line], auxiliaries, line_at(line), step);
      float scale = 1;
      if constexpr (applies<Scale, true>()) scale = auxiliaries.read<index_of_role<Scale>(), f32>(line_at(line), step);
#pragma unroll
      for (int column = 0; column < columns; ++column) {
        float of_run = 0;
#pragma unroll
        for (int index = 0; index < run; ++index)
          of_run = multiply_add(weights[index], values[column][index / 4].at(index % 4), of_run);
        sums[line][column] = multiply_add(of_run, scale, sums[line][column]);
      }
    }
  }
}

void compute_tile(const KernelParameters<StridedProduct>& all, const GroupedTile& tile) {
  constexpr int outputs = lines * columns;
  __shared__ float of_threads[outputs][threads + 1];
  Sums sums = {};
  if (tile.k_end != 0) add_runs(sums, all, tile);  // A and B may otherwise be null.
  __syncthreads();                                 // The tile before has been read.
#pragma unroll
  for (int output = 0; output < outputs; ++output)
    of_threads[output][threadIdx.x] = sums[output % lines][output / lines];
  __syncthreads();

  constexpr int sharers = threads / outputs;
  const auto output = static_cast<int>(threadIdx.x / sharers);
  float sum = 0;
#pragma unroll
  for (int index = 0; index < outputs; ++index) sum += of_threads[output][threadIdx.x % sharers * outputs + index];
#pragma unroll
  for (int distance = 1; distance < sharers; distance *= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  const int row = tile.row + output % lines;
  const int column = tile.column + output / lines;
  if (threadIdx.x % sharers == 0 && row < tile.row_end && column < tile.column_end)
    FormulaOutput<c_type, d_type>(all.own, all.formula, tile.matrix, tile.k_end).write(row, column, sum);
}

/// The tiles that share their weights follow each other.
template <bool IsGrouped = is_grouped>
GroupedTile find_tile(const KernelParameters<StridedProduct>& all, unsigned number) {
  const StridedProduct& product = all.own;
  const auto place_in = [](unsigned tile, unsigned rows, unsigned across) {
    return TilePlace{tile / across / rows, tile / across % rows, tile % across};
  };
  if constexpr (IsGrouped) {
    return find_grouped_tile<lines, columns>(product, all.formula, number, place_in);
  } else {
    const auto m = static_cast<int>(product.m);
    const auto n = static_cast<int>(product.n);
    const TilePlace place = place_in(number, (m + lines - 1) / lines, (n + columns - 1) / columns);
    return {place.matrix < product.matrices,
            place.matrix,
            static_cast<int>(place.row) * lines,
            static_cast<int>(place.column) * columns,
            m,
            n,
            0,
            static_cast<int>(product.k)};
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads, columns == 1 ? 4 : 3)
    gemv(const __grid_constant__ KernelParameters<StridedProduct> all) {
  take_turn();
#pragma unroll 1
  for (unsigned number = blockIdx.x;; number += gridDim.x) {
    const GroupedTile tile = find_tile(all, number);
    if (!tile.exists) return;
    compute_tile(all, tile);
  }
}

}  // namespace gemmsmith::detail::cuda
