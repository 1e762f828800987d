// Quantises square tiles once or twice in one read. Each copy has scales for the tile's rows, its columns or the whole
// of it, and is contiguous along either dimension. A thread holds a square of 8x8, so it has runs in both directions.
//
// variant: from_type, and for first_ and second_: type (or -1), scale_type, scale_grid, groups, is_transposed
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/quantizing.cuh"
#include "cuda/convert/device/source_run.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;

constexpr int side = quantized_run;
using Square = SourceRun[side];

/// A warp's lanes are four down by eight across, so that their stores fill whole sectors in either direction.
unsigned own_row() { return (threadIdx.x / 64 * 4 + threadIdx.x / 8 % 4) * side; }
unsigned own_column() { return (threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8) * side; }

constexpr bool is_wanted(TileGroups groups) {
  return first_groups == groups || (second_type >= 0 && second_groups == groups);
}

/// The largest finite magnitudes, as bits, which order as integers do.
struct Magnitudes {
  unsigned of_lines[2][quantized_tile];  ///< Indexed by TileGroups.
  unsigned of_tile;

  void take(const Square& square) {
    float of_rows[side] = {};
    float of_columns[side] = {};
    float of_all = 0;
#pragma unroll
    for (int index = 0; index < side * side; ++index) {
      const float magnitude = larger_magnitude(0, square[index / side].at(index % side));
      of_rows[index / side] = fmaxf(of_rows[index / side], magnitude);
      of_columns[index % side] = fmaxf(of_columns[index % side], magnitude);
    }
#pragma unroll
    for (int line = 0; line < side; ++line) {
      of_all = fmaxf(of_all, of_rows[line]);
      if constexpr (is_wanted(each_row))
        merge(of_lines[each_row][own_row() + line], largest_among<8>(of_rows[line]), threadIdx.x % 8 == 0);
      if constexpr (is_wanted(each_column))
        merge(of_lines[each_column][own_column() + line], largest_among<4, 8>(of_columns[line]), threadIdx.x % 32 < 8);
    }
    if constexpr (is_wanted(whole_tile)) merge(of_tile, largest_among<32>(of_all), threadIdx.x % 32 == 0);
  }

  static void merge(unsigned& largest, float magnitude, bool leads) {
    if (leads) atomicMax(&largest, bits_of_float(magnitude));
  }
};

[[maybe_unused]] void store_first(unsigned char* place, uint2 run, unsigned count) {
#pragma unroll 1
  for (unsigned along = 0; along < count; ++along)
    place[along] = static_cast<unsigned char>((along < 4 ? run.x : run.y) >> (along % 4 * 8));
}

struct TileCorner {
  unsigned matrix;
  unsigned row;
  unsigned column;
};

/// With a transposed copy, tiles are taken down bands, so that blocks that run together write long runs of it.
TileCorner corner_of(const TileQuantizing& job, unsigned number) {
  constexpr unsigned band = first_is_transposed != 0 || (second_type >= 0 && second_is_transposed != 0) ? 16 : 1;
  const unsigned any_down = number / job.tiles_across;
  const unsigned top = any_down % job.tiles_down / band * band;
  const unsigned matrix = any_down / job.tiles_down;
  const unsigned in_band = number - (matrix * job.tiles_down + top) * job.tiles_across;
  const unsigned height = band == 1 ? 1 : min(band, job.tiles_down - top);
  return {matrix, (top + in_band % height) * quantized_tile, in_band / height * quantized_tile};
}

template <int To, int ScaleType, int Grid, int Groups, int IsTransposed>
struct Copy {
  Quantizer<To> quantizers[quantized_tile];

  /// For one thread to each `line` of the tile.
  void choose_scale(const TileQuantizing& job, const Strided& scales, const TileCorner& corner,
                    const Magnitudes& magnitudes, unsigned line) {
    const unsigned bits = Groups == whole_tile ? magnitudes.of_tile : magnitudes.of_lines[Groups % 2][line];
    quantizers[line] = Quantizer<To>::template covering<Grid>(float_of_bits(bits));
    const long long row = Groups == each_row ? corner.row + line : corner.row / quantized_tile;
    const long long column = Groups == each_column ? corner.column + line : corner.column / quantized_tile;
    if (Groups == whole_tile ? line == 0 : row < job.rows && column < job.columns)
      scales.matrix<Stored<ScaleType>>(job.batch,
                                       corner.matrix)[row * scales.row_stride + column * scales.column_stride] =
          convert<ScaleType, f32>(quantizers[line].scale);
  }

  void write(const TileQuantizing& job, const Strided& codes, const TileCorner& corner, const Square& square) const {
    const unsigned row = corner.row + own_row();
    const unsigned column = corner.column + own_column();
    if (row >= job.rows || column >= job.columns) return;
    Quantizer<To> own[side];
#pragma unroll
    for (int line = 0; line < side; ++line)
      own[line] = quantizers[Groups == whole_tile ? 0 : (Groups == each_row ? own_row() : own_column()) + line];
    auto* const first =
        codes.matrix<unsigned char>(job.batch, corner.matrix) + row * codes.row_stride + column * codes.column_stride;
    const unsigned rows = job.rows - row;
#pragma unroll
    for (int line = 0; line < side; ++line) {
      const uint2 run = Quantizer<To>::encode_run([&](int along) {
        const int down = IsTransposed != 0 ? along : line;
        const int across = IsTransposed != 0 ? line : along;
        return own[Groups == each_row ? down : across].quotient(square[down].at(across));
      });
      unsigned char* const place = first + line * (IsTransposed != 0 ? codes.column_stride : codes.row_stride);
      if (IsTransposed != 0 ? rows >= side : static_cast<unsigned>(line) < rows) {
        *reinterpret_cast<uint2*>(place) = run;
      } else if (IsTransposed != 0) {
        store_first(place, run, rows);
      }
    }
  }
};

}  // namespace

extern "C" __global__ void __launch_bounds__(tile_quantizing_threads,
                                             sizeof(SourceRun) == 16 && first_type != s8 ? 3 : 2)
    quantize_tiles(const __grid_constant__ TileQuantizing job) {
  constexpr bool has_second = second_type >= 0;
  __shared__ Magnitudes magnitudes;
  __shared__ Copy<first_type, first_scale_type, first_scale_grid, first_groups, first_is_transposed> first;
  __shared__ Copy<has_second ? second_type : first_type, second_scale_type, second_scale_grid, second_groups,
                  second_is_transposed>
      second;
  const TileCorner corner = corner_of(job, blockIdx.x);
  magnitudes.of_lines[threadIdx.x / quantized_tile][threadIdx.x % quantized_tile] = 0;
  if (threadIdx.x == 0) magnitudes.of_tile = 0;
  __syncthreads();
  take_turn();

  Square square;
  const auto* const source =
      job.from.matrix<const SourceRun::Source>(job.batch, corner.matrix) + corner.column + own_column();
#pragma unroll
  for (unsigned line = 0; line < side; ++line) {
    const unsigned row = corner.row + own_row() + line;
    if (row < job.rows && corner.column + own_column() < job.columns)
      square[line].load(source + row * job.from.row_stride);
  }
  magnitudes.take(square);
  __syncthreads();
  if (threadIdx.x < quantized_tile) {
    first.choose_scale(job, job.to[0].scales, corner, magnitudes, threadIdx.x);
  } else if (has_second) {
    second.choose_scale(job, job.to[1].scales, corner, magnitudes, threadIdx.x - quantized_tile);
  }
  __syncthreads();
  first.write(job, job.to[0].codes, corner, square);
  if (has_second) second.write(job, job.to[1].codes, corner, square);
}

}  // namespace gemmsmith::detail::cuda
