// Quantises groups that lie along the rows, in one read: a team holds its group in registers while it finds the scale.
//
// variant: from_type, to_type, scale_type, scale_grid, runs (of each thread), max_threads
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/quantizing.cuh"
#include "cuda/convert/device/source_run.cuh"

namespace gemmsmith::detail::cuda {

extern "C" __global__ void __launch_bounds__(variant::max_threads)
    quantize_rows(const __grid_constant__ RowQuantizing job) {
  const unsigned team = 1U << job.team_bits;
  const unsigned number = blockIdx.x * (blockDim.x >> job.team_bits) + (threadIdx.x >> job.team_bits);
  const unsigned any_row = number / job.groups_in_row;
  const unsigned group = number - any_row * job.groups_in_row;
  const unsigned matrix = any_row < job.rows ? 0 : any_row / job.rows;
  const long long row = any_row - matrix * job.rows;
  const unsigned first = group * job.group + (threadIdx.x & (team - 1)) * quantized_run;
  const unsigned end = number < job.groups ? min((group + 1) * job.group, job.columns) : 0;
  const auto* const source = job.from.matrix<const SourceRun::Source>(job.batch, matrix) + row * job.from.row_stride;
  auto* const codes = job.to.codes.matrix<unsigned char>(job.batch, matrix) + row * job.to.codes.row_stride;
  take_turn();

  SourceRun runs[variant::runs];
#pragma unroll
  for (unsigned turn = 0; turn < variant::runs; ++turn) {
    if (const unsigned column = first + turn * team * quantized_run; column < end) runs[turn].load(source + column);
  }
  float largest = 0;
#pragma unroll
  for (int index = 0; index < variant::runs * quantized_run; ++index)
    largest = larger_magnitude(largest, runs[index / quantized_run].at(index % quantized_run));
  const auto quantizer = Quantizer<variant::to_type>::covering<variant::scale_grid>(largest_in_team(largest, team));
#pragma unroll
  for (unsigned turn = 0; turn < variant::runs; ++turn) {
    if (const unsigned column = first + turn * team * quantized_run; column < end)
      *reinterpret_cast<uint2*>(codes + column) =
          Quantizer<variant::to_type>::encode_run([&](int index) { return quantizer.quotient(runs[turn].at(index)); });
  }
  if (end != 0 && (threadIdx.x & (team - 1)) == 0) {
    const Strided& scales = job.to.scales;
    scales.matrix<Stored<variant::scale_type>>(job.batch,
                                               matrix)[row * scales.row_stride + group * scales.column_stride] =
        convert<variant::scale_type, f32>(quantizer.scale);
  }
}

}  // namespace gemmsmith::detail::cuda
