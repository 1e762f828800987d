// Copies a matrix between layouts, or quantises it.
//
// variant: from_type, to_type, from_is_packed, to_is_packed, scale_type and zero_point_type (or -1), scale_grid,
// copied_run, run
#include "cuda/common/device/access.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/convert/device/quantize_groups.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;

constexpr int warp_size = 32;

struct Place {
  long long matrix;
  long long row;
  long long column;
};

/// Each warp takes stretches of `copied_run` times 32 elements of one line.
template <class Visit>
void for_each_stored_place(const ConversionParameters& parameters, Visit visit) {
  const long long lines = parameters.along_rows ? parameters.stored_rows : parameters.stored_columns;
  const long long length = parameters.along_rows ? parameters.stored_columns : parameters.stored_rows;
  const long long stretches = (length + copied_run * warp_size - 1) / (copied_run * warp_size);
  for (long long index = (static_cast<long long>(blockIdx.x) * conversion_threads + threadIdx.x) / warp_size;
       index < parameters.matrices * lines * stretches; index += gridDim.x * (conversion_threads / warp_size)) {
    const long long any_line = quotient(index, stretches);
    const long long matrix = quotient(any_line, lines);
    const long long line = any_line - matrix * lines;
    const long long first = (index - any_line * stretches) * copied_run * warp_size + threadIdx.x % warp_size;
#pragma unroll
    for (int turn = 0; turn < copied_run; ++turn) {
      const long long along = first + turn * warp_size;
      if (along < length) visit(parameters.along_rows ? Place{matrix, line, along} : Place{matrix, along, line});
    }
  }
}

template <int ScaleType, int From = from_type>
Stored<to_type> converted(const ConversionParameters& parameters, const Place& place) {
  const Strided& from = parameters.from;
  const auto code = Elements<from_type>(from, from.batch_offset(parameters.batch, place.matrix))
                        .code(offset_of<from_is_packed != 0>(from, parameters.from_packing, place.row, place.column));
  if constexpr (ScaleType < 0) {
    return convert<to_type, From>(code);
  } else {
    Grid<ScaleType, zero_point_type> grid;
    grid.read(parameters, [&](const Strided& table) {
      return table.batch_offset(parameters.batch, place.matrix) +
             offset_of<false>(table, 0, quotient(place.row, parameters.group_rows),
                              quotient(place.column, parameters.group_columns));
    });
    return grid.code_of(widened<f32, From>(code));
  }
}

template <int ScaleType>
void run_pass(const ConversionParameters& parameters) {
  if constexpr (ScaleType >= 0) {
    if (to_is_packed == 0 || parameters.pass != ConversionPass::copy)
      return quantize_groups<Grid<ScaleType, zero_point_type>>(parameters);
  }
  for_each_stored_place(parameters, [&](const Place& place) {
    const Strided& to = parameters.to;
    const bool is_inside = place.row < parameters.rows && place.column < parameters.columns;
    Elements<to_type>(to, to.batch_offset(parameters.batch, place.matrix))
        .write(offset_of<to_is_packed != 0>(to, parameters.to_packing, place.row, place.column),
               is_inside ? converted<ScaleType>(parameters, place) : Stored<to_type>{});
  });
}

}  // namespace

extern "C" __global__ void __launch_bounds__(conversion_threads)
    convert_matrix(const __grid_constant__ ConversionParameters parameters) {
  take_turn();
  run_pass<scale_type>(parameters);
}

}  // namespace gemmsmith::detail::cuda
