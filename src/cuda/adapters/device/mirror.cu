// Writes the transpose of one triangle of D over the other.
//
// variant: type
#include "cuda/adapters/device/mirror.hpp"

#include "cuda/common/device/elements.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda::mirror {
namespace {

using Element = Stored<variant::type>;
constexpr int tile = tile_for(sizeof(Element));
constexpr int rows_at_once = threads / tile;

void mirror_tile(const Parameters& parameters, const TilePlace& place) {
  __shared__ Element turned[tile][tile + (sizeof(Element) < 4 ? 4 / sizeof(Element) : 1)];
  const Strided& d = parameters.d;
  auto* const matrix = d.matrix<Element>(parameters.batch, place.matrix);
  const int own_row = static_cast<int>(threadIdx.x) / tile;
  const int own_column = static_cast<int>(threadIdx.x) % tile;
  // Visits this thread's elements of the tile at a corner that lie strictly inside a triangle.
  const auto for_each_element = [&](long long first_row, long long first_column, int triangle, auto visitor) {
    const long long column = first_column + own_column;
    Element* const first = matrix + (first_row + own_row) * d.row_stride + column * d.column_stride;
    const auto rows = static_cast<int>(
        column < parameters.extent ? min(parameters.extent - first_row, static_cast<long long>(tile)) : 0);
    const auto diagonal = static_cast<int>(max(min(first_row - column, 2LL * tile), -2LL * tile));
#pragma unroll
    for (int turn = 0; turn < tile / rows_at_once; ++turn) {
      const int row = own_row + turn * rows_at_once;
      if (row < rows && triangle * (diagonal + row) > 0) visitor(turn, first[turn * rows_at_once * d.row_stride]);
    }
  };
  const long long row = static_cast<long long>(place.row) * tile;
  const long long column = static_cast<long long>(place.column) * tile;

  // Every load is under way before the first store.
  Element values[tile / rows_at_once] = {};
  for_each_element(row, column, parameters.triangle, [&](int turn, const Element& element) { values[turn] = element; });
  __syncthreads();  // The tile before has been read.
#pragma unroll
  for (int turn = 0; turn < tile / rows_at_once; ++turn)
    turned[own_column][own_row + turn * rows_at_once] = values[turn];
  __syncthreads();
  for_each_element(column, row, -parameters.triangle,
                   [&](int turn, Element& element) { element = turned[own_row + turn * rows_at_once][own_column]; });
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads) mirror(const __grid_constant__ Parameters parameters) {
  take_turn();
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < parameters.schedule.whole_tiles; index += gridDim.x)
    mirror_tile(parameters, parameters.schedule.place_in_triangle(index, parameters.triangle));
}

}  // namespace gemmsmith::detail::cuda::mirror
