// Copies an operand of any strides and alignment into rows that start on 128-byte boundaries, converting it on the way.
//
// variant: source_type, copy_type, transposes, splits
#include "cuda/adapters/device/repack.hpp"
#include "cuda/common/device/elements.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda::repack {
namespace {

using Source = Stored<variant::source_type>;
using Copy = Stored<variant::copy_type>;

constexpr Tile tile = tile_for(variant::transposes != 0, sizeof(Source));
constexpr int tile_rows = tile.rows;
constexpr int tile_columns = tile.columns;
constexpr int pairs_across = tile_columns / 2;
constexpr int pairs_per_thread = tile_rows * pairs_across / threads;

struct alignas(2 * sizeof(Copy) < 16 ? 2 * sizeof(Copy) : 16) Pair {
  Copy first;
  Copy second;
};

struct Pieces {
  unsigned short codes[3];
};

/// Three bf16 numbers of the value's sign, the largest first, that add up to it. Only the largest piece of the other
/// factor meets the smallest, so an infinity or a NaN goes there: it is then multiplied by zero only if that factor is
/// zero.
[[maybe_unused]] Pieces pieces_of(float value) {
  constexpr unsigned upper_half = 0xFFFF0000U;
  const unsigned bits = bits_of_float(value);
  const auto sign = static_cast<unsigned short>((bits >> 16U) & 0x8000U);
  if (!isfinite(value))
    return {{static_cast<unsigned short>(sign | encode_bf16(1)), 0, static_cast<unsigned short>(encode_bf16(value))}};
  if (value != 0 && (bits >> 16U) == sign) return {{static_cast<unsigned short>(sign | 1U), 0, 0}};
  const float rest = value - float_of_bits(bits & upper_half);
  const float least = rest - float_of_bits(bits_of_float(rest) & upper_half);
  const auto code = [](float piece) { return static_cast<unsigned short>(bits_of_float(piece) >> 16U); };
  return {{code(value), code(rest), code(least)}};
}

template <class Value>
void store_pair(Copy* row, long long column, Value first, Value second) {
  if constexpr (variant::splits != 0) {
    const Pieces left = pieces_of(first);
    const Pieces right = pieces_of(second);
#pragma unroll
    for (int piece = 0; piece < 3; ++piece) {
      *reinterpret_cast<unsigned*>(row + (column / piece_length * 3 + piece) * piece_length + column % piece_length) =
          left.codes[piece] + 0x10000U * right.codes[piece];
    }
  } else {
    *reinterpret_cast<Pair*>(row + column) = {narrow<variant::copy_type, variant::source_type>(first),
                                              narrow<variant::copy_type, variant::source_type>(second)};
  }
}

void copy_tile(const Parameters& parameters, long long matrix, long long first_row, long long first_column) {
  const Strided& source = parameters.source;
  const Source* const corner = source.matrix<const Source>(parameters.batch, matrix) + first_row * source.row_stride +
                               first_column * source.column_stride;
  const auto rows = static_cast<int>(min(parameters.rows - first_row, static_cast<long long>(tile_rows)));
  const auto columns = static_cast<int>(min(parameters.columns - first_column, static_cast<long long>(tile_columns)));
  const auto fetch = [&](int row, int column) {
    return row < rows && column < columns ? corner[row * source.row_stride + column * source.column_stride] : Source{};
  };
  const int own_row = static_cast<int>(threadIdx.x) / pairs_across;
  const int own_column = static_cast<int>(threadIdx.x) % pairs_across * 2;
  const auto row_of = [&](int pair) { return own_row + pair * (threads / pairs_across); };

  // Every load is under way before the first store.
  Source values[2 * pairs_per_thread];
  if constexpr (variant::transposes != 0) {
    __shared__ Source turned[tile_rows][tile_columns + 1];
    const int across = static_cast<int>(threadIdx.x) % tile_rows;
    const auto column_of = [&](int index) {
      return static_cast<int>(threadIdx.x) / tile_rows + index * (threads / tile_rows);
    };
#pragma unroll
    for (int index = 0; index < 2 * pairs_per_thread; ++index) values[index] = fetch(across, column_of(index));
    __syncthreads();  // The tile before has been read.
#pragma unroll
    for (int index = 0; index < 2 * pairs_per_thread; ++index) turned[across][column_of(index)] = values[index];
    __syncthreads();
#pragma unroll
    for (int index = 0; index < 2 * pairs_per_thread; ++index)
      values[index] = turned[row_of(index / 2)][own_column + index % 2];
  } else {
#pragma unroll
    for (int index = 0; index < 2 * pairs_per_thread; ++index)
      values[index] = fetch(row_of(index / 2), own_column + index % 2);
  }

  if (first_column + own_column >= parameters.padded_columns) return;
  Copy* const copy = static_cast<Copy*>(parameters.copy) + (matrix * parameters.rows + first_row) * parameters.pitch;
#pragma unroll
  for (int pair = 0; pair < pairs_per_thread; ++pair) {
    if (row_of(pair) < rows)
      store_pair(copy + row_of(pair) * parameters.pitch, first_column + own_column, values[2 * pair],
                 values[2 * pair + 1]);
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads) repack(const __grid_constant__ Parameters parameters) {
  wait_for_earlier_kernels();
  admit_next_kernel();
  for (unsigned index = blockIdx.x; index < parameters.tiles; index += gridDim.x) {
    const unsigned tile_row = index / parameters.tiles_across;
    copy_tile(parameters, tile_row / parameters.tiles_down,
              static_cast<long long>(tile_row % parameters.tiles_down) * tile_rows,
              static_cast<long long>(index % parameters.tiles_across) * tile_columns);
  }
}

}  // namespace gemmsmith::detail::cuda::repack
