// Quantises groups in one read: a team of threads holds its group in registers while it finds the scale.
//
// variant: from_type, to_type, scale_type, scale_grid, runs (of each thread), max_threads, and spans_rows: whether a
// group has several. A thread's runs then lie one below the other, and else along the row.
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/quantizing.cuh"
#include "cuda/convert/device/source_run.cuh"

namespace gemmsmith::detail::cuda {

extern "C" __global__ void __launch_bounds__(variant::max_threads)
    quantize_by_teams(const __grid_constant__ TeamQuantizing job) {
  constexpr bool spans_rows = variant::spans_rows != 0;
  const unsigned team = 1U << job.team_bits;
  const unsigned member = threadIdx.x & (team - 1);
  const unsigned number = blockIdx.x * (blockDim.x >> job.team_bits) + (threadIdx.x >> job.team_bits);
  const unsigned any_band = number / job.groups_in_band;
  const unsigned group = number - any_band * job.groups_in_band;
  const unsigned matrix = any_band < job.bands ? 0 : any_band / job.bands;
  const unsigned band = any_band - matrix * job.bands;
  const unsigned row = spans_rows ? band * job.group_rows + (member >> job.across_bits) : band;
  const unsigned column =
      group * job.group_columns + (spans_rows ? member & ((1U << job.across_bits) - 1) : member) * quantized_run;
  const unsigned row_end = min((band + 1) * job.group_rows, job.rows);
  const unsigned column_end = number < job.groups ? min((group + 1) * job.group_columns, job.columns) : 0;
  const auto for_each_run = [&](auto* first_row, long long row_stride, auto visitor) {
#pragma unroll
    for (unsigned turn = 0; turn < variant::runs; ++turn) {
      const unsigned down = spans_rows ? turn * (team >> job.across_bits) : 0;
      const unsigned own_column = spans_rows ? column : column + turn * team * quantized_run;
      if (own_column < column_end && (!spans_rows || row + down < row_end))
        visitor(turn, first_row + down * row_stride + own_column);
    }
  };
  const auto* const source = job.from.matrix<const SourceRun::Source>(job.batch, matrix) + row * job.from.row_stride;
  auto* const codes = job.to.codes.matrix<unsigned char>(job.batch, matrix) + row * job.to.codes.row_stride;
  take_turn();

  SourceRun runs[variant::runs];
  for_each_run(source, job.from.row_stride, [&](unsigned turn, const auto* place) { runs[turn].load(place); });
  float largest = 0;
#pragma unroll
  for (int index = 0; index < variant::runs * quantized_run; ++index)
    largest = larger_magnitude(largest, runs[index / quantized_run].at(index % quantized_run));
  const auto quantizer = Quantizer<variant::to_type>::covering<variant::scale_grid>(largest_in_team(largest, team));
  for_each_run(codes, job.to.codes.row_stride, [&](unsigned turn, unsigned char* place) {
    *reinterpret_cast<uint2*>(place) =
        Quantizer<variant::to_type>::encode_run([&](int index) { return quantizer.quotient(runs[turn].at(index)); });
  });
  if (column_end != 0 && member == 0) {
    const Strided& scales = job.to.scales;
    scales.matrix<Stored<variant::scale_type>>(job.batch,
                                               matrix)[band * scales.row_stride + group * scales.column_stride] =
        convert<variant::scale_type, f32>(quantizer.scale);
  }
}

}  // namespace gemmsmith::detail::cuda
