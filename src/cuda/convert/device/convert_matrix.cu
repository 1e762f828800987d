// Copies a matrix between layouts, or quantises it.
//
// variant: from_type, to_type, from_is_packed, to_is_packed, scale_type and zero_point_type (or -1), threads, run
#include "cuda/convert/device/convert_matrix.hpp"

#include "cuda/common/device/access.cuh"
#include "cuda/common/device/epilogue_math.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using namespace variant;

constexpr int warp_size = 32;
constexpr unsigned whole_warp = ~0U;

/// 64-bit division is slow, and seldom needed.
long long quotient(long long dividend, long long divisor) {
  return ((dividend | divisor) >> 32) == 0 ? static_cast<unsigned>(dividend) / static_cast<unsigned>(divisor)
                                           : dividend / divisor;
}

struct Place {
  long long matrix;
  long long row;
  long long column;

  [[nodiscard]] long long in_table(const ConversionParameters& parameters, const Strided& table) const {
    return table.batch_offset(parameters.batch, matrix) +
           offset_of<false>(table, 0, quotient(row, parameters.group_rows), quotient(column, parameters.group_columns));
  }
};

/// Each warp takes stretches of `run` times 32 elements of one line. All its lanes make every call, even past the
/// line's end.
template <class Visit>
void for_each_place(const ConversionParameters& parameters, Visit visit) {
  const long long lines = parameters.along_rows ? parameters.stored_rows : parameters.stored_columns;
  const long long length = parameters.along_rows ? parameters.stored_columns : parameters.stored_rows;
  const long long stretches = (length + run * warp_size - 1) / (run * warp_size);
  for (long long index = (static_cast<long long>(blockIdx.x) * threads + threadIdx.x) / warp_size;
       index < parameters.matrices * lines * stretches; index += gridDim.x * (threads / warp_size)) {
    const long long any_line = quotient(index, stretches);
    const long long matrix = quotient(any_line, lines);
    const long long line = any_line - matrix * lines;
    const long long first = (index - any_line * stretches) * run * warp_size + threadIdx.x % warp_size;
#pragma unroll
    for (int step = 0; step < run; ++step) {
      const long long along = first + step * warp_size;
      visit(parameters.along_rows ? Place{matrix, line, along} : Place{matrix, along, line});
    }
  }
}

Stored<from_type> source_at(const ConversionParameters& parameters, const Place& place) {
  const Strided& from = parameters.from;
  return Elements<from_type>(from, from.batch_offset(parameters.batch, place.matrix))
      .code(offset_of<from_is_packed != 0>(from, parameters.from_packing, place.row, place.column));
}

bool is_inside(const ConversionParameters& parameters, const Place& place) {
  return place.row < parameters.rows && place.column < parameters.columns;
}

/// A thread's running range, which it merges into memory when it moves on to another group.
struct RunningRange {
  long long group = -1;
  unsigned ends[2] = {};

  void merge_into(unsigned* ranges) const {
    const bool is_shared = __all_sync(whole_warp, group == __shfl_sync(whole_warp, group, 0));
#pragma unroll
    for (int end = 0; end < 2; ++end) {
      unsigned bits = ends[end];
      for (int distance = 1; is_shared && distance < warp_size; distance *= 2) {
        bits = max(bits, __shfl_xor_sync(whole_warp, bits, distance));
      }
      if (bits != 0 && (!is_shared || threadIdx.x % warp_size == 0)) atomicMax(ranges + 2 * group + end, bits);
    }
  }
};

template <int FromType>
void find_ranges(const ConversionParameters& parameters) {
  auto* const ranges = static_cast<unsigned*>(parameters.ranges.data);
  RunningRange running;
  for_each_place(parameters, [&](const Place& place) {
    const bool is_real = is_inside(parameters, place);
    const long long group = is_real ? place.in_table(parameters, parameters.ranges) : running.group;
    if (__any_sync(whole_warp, group != running.group)) {
      running.merge_into(ranges);
      running = {group};
    }
    const unsigned bits = is_real ? bits_of_float(convert<f32, FromType>(source_at(parameters, place))) : 0;
    const unsigned magnitude = (bits & 0x7FFFFFFFU) < 0x7F800000U ? bits & 0x7FFFFFFFU : 0;
    running.ends[0] = max(running.ends[0], bits >> 31U != 0 ? magnitude : 0);
    running.ends[1] = max(running.ends[1], bits >> 31U == 0 ? magnitude : 0);
  });
  running.merge_into(ranges);
}

/// The first element of a group also writes its scale and zero point.
template <int ScaleType, int ZeroPointType>
Stored<to_type> converted(const ConversionParameters& parameters, const Place& place) {
  if constexpr (ScaleType < 0) {
    return convert<to_type, from_type>(source_at(parameters, place));
  } else {
    const float* const range =
        static_cast<float*>(parameters.ranges.data) + 2 * place.in_table(parameters, parameters.ranges);
    const float scale = in_f32::choose_scale(to_type, ScaleType, ZeroPointType < 0 ? 0 : 1, -range[0], range[1]);
    const int zero_point = ZeroPointType < 0 ? 0 : in_f32::choose_zero_point(to_type, scale, -range[0]);
    if (quotient(place.row, parameters.group_rows) * parameters.group_rows == place.row &&
        quotient(place.column, parameters.group_columns) * parameters.group_columns == place.column) {
      Elements<ScaleType>(parameters.scales.data)
          .write(place.in_table(parameters, parameters.scales), convert<ScaleType, f32>(scale));
      if constexpr (ZeroPointType >= 0) {
        Elements<ZeroPointType>(parameters.zero_points.data)
            .write(place.in_table(parameters, parameters.zero_points), static_cast<Stored<ZeroPointType>>(zero_point));
      }
    }
    const float value = convert<f32, from_type>(source_at(parameters, place));
    return static_cast<Stored<to_type>>(in_f32::quantize_value(to_type, value, scale, zero_point));
  }
}

template <int ScaleType>
void run_pass(const ConversionParameters& parameters) {
  if constexpr (ScaleType >= 0) {
    if (parameters.pass == ConversionPass::find_ranges) find_ranges<from_type>(parameters);
    for (long long index = static_cast<long long>(blockIdx.x) * threads + threadIdx.x;
         parameters.pass == ConversionPass::clear_ranges && index < 2 * parameters.range_count;
         index += gridDim.x * threads) {
      static_cast<unsigned*>(parameters.ranges.data)[index] = 0;
    }
  }
  if (parameters.pass != ConversionPass::write) return;
  for_each_place(parameters, [&](const Place& place) {
    if (place.row >= parameters.stored_rows || place.column >= parameters.stored_columns) return;
    const Strided& to = parameters.to;
    Elements<to_type>(to, to.batch_offset(parameters.batch, place.matrix))
        .write(offset_of<to_is_packed != 0>(to, parameters.to_packing, place.row, place.column),
               is_inside(parameters, place) ? converted<ScaleType, zero_point_type>(parameters, place)
                                            : Stored<to_type>{});
  });
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads)
    convert_matrix(const __grid_constant__ ConversionParameters parameters) {
  wait_for_earlier_kernels();
  admit_next_kernel();
  run_pass<scale_type>(parameters);
}

}  // namespace gemmsmith::detail::cuda
