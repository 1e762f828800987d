// Copies A, B or both, from any strides and alignment into rows that start on 128-byte boundaries, converting them on
// the way.
//
// variant: a_type and b_type (or -1 for an input that is not copied), a_transposes, b_transposes, a_copy_type,
// b_copy_type, splits
#include "cuda/adapters/device/repack.hpp"

#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/skip_flag.cuh"
#include "cuda/common/device/vector.cuh"

namespace gemmsmith::detail::cuda::repack {
namespace {

struct Pieces {
  unsigned short codes[3];
  bool loses_bits = false;
};

/// Three bf16 numbers of the value's sign, the largest first, that add up to it. Only the largest piece of the other
/// input meets the smallest, so an infinity or a NaN goes there: it is then multiplied by zero only if that input is
/// zero.
[[maybe_unused]] Pieces pieces_of(float value) {
  constexpr unsigned upper_half = 0xFFFF0000U;
  const unsigned bits = bits_of_float(value);
  const auto sign = static_cast<unsigned short>((bits >> 16U) & 0x8000U);
  if (!isfinite(value))
    return {{static_cast<unsigned short>(sign | encode_bf16(1)), 0, static_cast<unsigned short>(encode_bf16(value))}};
  if (value != 0 && (bits >> 16U) == sign) return {{static_cast<unsigned short>(sign | 1U), 0, 0}, true};
  const float rest = value - float_of_bits(bits & upper_half);
  const float least = rest - float_of_bits(bits_of_float(rest) & upper_half);
  const auto code = [](float piece) { return static_cast<unsigned short>(bits_of_float(piece) >> 16U); };
  return {{code(value), code(rest), code(least)}, (bits_of_float(least) & ~upper_half) != 0};
}

template <int SourceType, int CopyType, bool Transposes>
class Copier {
  using Source = Stored<SourceType>;
  using Copy = Stored<CopyType>;
  static constexpr int tile_rows = tile_for(Transposes, sizeof(Source)).rows;
  static constexpr int tile_columns = tile_for(Transposes, sizeof(Source)).columns;
  static constexpr int pairs_across = tile_columns / 2;
  static constexpr int pairs_per_thread = tile_rows * pairs_across / threads;

 public:
  static constexpr int shared_bytes = Transposes ? tile_rows * (tile_columns + 1) * sizeof(Source) : 16;

  /// Returns whether this thread's pieces lost a bit.
  static bool copy_tile(const Job& job, unsigned number, void* shared) {
    const unsigned tile_row = number / job.tiles_across;
    const long long matrix = tile_row / job.tiles_down;
    const long long first_row = static_cast<long long>(tile_row % job.tiles_down) * tile_rows;
    const long long first_column = static_cast<long long>(number % job.tiles_across) * tile_columns;
    const Strided& source = job.source;
    const Source* const corner = source.matrix<const Source>(job.batch, matrix) + first_row * source.row_stride +
                                 first_column * source.column_stride;
    const auto rows = static_cast<int>(min(job.rows - first_row, static_cast<long long>(tile_rows)));
    const auto columns = static_cast<int>(min(job.columns - first_column, static_cast<long long>(tile_columns)));
    Source values[2 * pairs_per_thread];
    load(values, static_cast<Source*>(shared), [&](int row, int column) {
      // Behind a branch, each load would wait for the one before.
      const Source nearest =
          corner[min(row, rows - 1) * source.row_stride + min(column, columns - 1) * source.column_stride];
      return column < columns ? nearest : Source{};
    });

    bool loses_bits = false;
    if (first_column + own_column() >= job.padded_columns) return loses_bits;
    Copy* const copy = static_cast<Copy*>(job.copy) + (matrix * job.rows + first_row) * job.pitch;
#pragma unroll
    for (int pair = 0; pair < pairs_per_thread; ++pair) {
      if (row_of(pair) < rows)
        loses_bits |= store_pair(copy + row_of(pair) * job.pitch, first_column + own_column(), values[2 * pair],
                                 values[2 * pair + 1]);
    }
    return loses_bits;
  }

 private:
  struct alignas(2 * sizeof(Copy) < 16 ? 2 * sizeof(Copy) : 16) Pair {
    Copy first;
    Copy second;
  };

  static int own_column() { return static_cast<int>(threadIdx.x) % pairs_across * 2; }
  static int row_of(int pair) { return static_cast<int>(threadIdx.x) / pairs_across + pair * (threads / pairs_across); }

  /// Every load is under way before the first store.
  template <class Fetch>
  static void load(Source (&values)[2 * pairs_per_thread], Source* turned, Fetch fetch) {
    if constexpr (Transposes) {
      const int across = static_cast<int>(threadIdx.x) % tile_rows;
      const auto column_of = [&](int index) {
        return static_cast<int>(threadIdx.x) / tile_rows + index * (threads / tile_rows);
      };
#pragma unroll
      for (int index = 0; index < 2 * pairs_per_thread; ++index) values[index] = fetch(across, column_of(index));
      __syncthreads();  // The tile before has been read.
#pragma unroll
      for (int index = 0; index < 2 * pairs_per_thread; ++index)
        turned[across * (tile_columns + 1) + column_of(index)] = values[index];
      __syncthreads();
#pragma unroll
      for (int index = 0; index < 2 * pairs_per_thread; ++index)
        values[index] = turned[row_of(index / 2) * (tile_columns + 1) + own_column() + index % 2];
    } else {
#pragma unroll
      for (int index = 0; index < 2 * pairs_per_thread; ++index)
        values[index] = fetch(row_of(index / 2), own_column() + index % 2);
    }
  }

  static bool store_pair(Copy* row, long long column, Source first, Source second) {
    if constexpr (variant::splits != 0) {
      const Pieces left = pieces_of(first);
      const Pieces right = pieces_of(second);
#pragma unroll
      for (int piece = 0; piece < 3; ++piece) {
        *reinterpret_cast<unsigned*>(row + (column / piece_length * 3 + piece) * piece_length + column % piece_length) =
            left.codes[piece] + 0x10000U * right.codes[piece];
      }
      return left.loses_bits || right.loses_bits;
    } else {
      *reinterpret_cast<Pair*>(row + column) = {narrow<CopyType, SourceType>(first),
                                                narrow<CopyType, SourceType>(second)};
      return false;
    }
  }
};

template <int CopyType, bool Transposes>
class Copier<-1, CopyType, Transposes> {
 public:
  static constexpr int shared_bytes = 16;
  static bool copy_tile(const Job& /*job*/, unsigned /*number*/, void* /*shared*/) { return false; }
};

using CopierOfA = Copier<variant::a_type, variant::a_copy_type, variant::a_transposes != 0>;
using CopierOfB = Copier<variant::b_type, variant::b_copy_type, variant::b_transposes != 0>;

}  // namespace

extern "C" __global__ void __launch_bounds__(threads, 4) repack(const __grid_constant__ Parameters parameters) {
  constexpr int shared_bytes =
      CopierOfA::shared_bytes > CopierOfB::shared_bytes ? CopierOfA::shared_bytes : CopierOfB::shared_bytes;
  __shared__ __align__(16) unsigned char shared[shared_bytes];
  take_turn();
  bool loses_bits = false;
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < parameters.a.tiles + parameters.b.tiles; index += gridDim.x) {
    loses_bits |= index < parameters.a.tiles ? CopierOfA::copy_tile(parameters.a, index, shared)
                                             : CopierOfB::copy_tile(parameters.b, index - parameters.a.tiles, shared);
  }
  if (variant::splits != 0 && parameters.skip_flag != nullptr) write_skip_flag(parameters.skip_flag, loses_bits);
}

}  // namespace gemmsmith::detail::cuda::repack
