// Quantises a matrix with one scale, which no code can be chosen before. So one launch finds it, and a second walks the
// matrix backwards, to meet first what is still in L2.
//
// variant: from_type, to_type, scale_type, scale_grid
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/quantizing.cuh"
#include "cuda/convert/device/source_run.cuh"

namespace gemmsmith::detail::cuda {
namespace {

using Scale = Stored<variant::scale_type>;

/// A thread's runs in one of the stretches that blocks take.
class Stretch {
 public:
  Stretch(const MatrixQuantizing& job, unsigned number) : job_(job), number_(number) {
    for_each_run(job.from, [&](int turn, long long offset) {
      runs_[turn].load(static_cast<const SourceRun::Source*>(job.from.data) + offset);
    });
  }

  [[nodiscard]] float largest(float so_far) const {
#pragma unroll
    for (int index = 0; index < runs_in_stretch * quantized_run; ++index)
      so_far = larger_magnitude(so_far, runs_[index / quantized_run].at(index % quantized_run));
    return so_far;
  }

  void write(Quantizer<variant::to_type> quantizer) const {
    for_each_run(job_.to.codes, [&](int turn, long long offset) {
      *reinterpret_cast<uint2*>(static_cast<unsigned char*>(job_.to.codes.data) + offset) =
          Quantizer<variant::to_type>::encode_run([&](int index) { return quantizer.quotient(runs_[turn].at(index)); });
    });
  }

 private:
  template <class Visitor>
  void for_each_run(const Strided& matrix, Visitor visitor) const {
#pragma unroll
    for (int turn = 0; turn < runs_in_stretch; ++turn) {
      const unsigned run = (number_ * runs_in_stretch + turn) * matrix_quantizing_threads + threadIdx.x;
      const unsigned row = run < job_.runs_in_row ? 0 : run / job_.runs_in_row;
      if (run < job_.runs)
        visitor(turn, row * matrix.row_stride + (run - row * job_.runs_in_row) * static_cast<long long>(quantized_run));
    }
  }

  const MatrixQuantizing& job_;
  unsigned number_;
  SourceRun runs_[runs_in_stretch];
};

/// The last block to finish writes the scale, and leaves the counters at zero. Magnitudes order as their bits do.
void find_scale(const MatrixQuantizing& job) {
  float largest = 0;
  for (unsigned number = blockIdx.x; number < job.stretches; number += gridDim.x)
    largest = Stretch(job, number).largest(largest);
  largest = largest_in_team(largest, matrix_quantizing_threads);
  if (threadIdx.x != 0) return;
  if (gridDim.x > 1) {
    atomicMax(job.counters, bits_of_float(largest));
    __threadfence();
    if (atomicInc(job.counters + 1, gridDim.x - 1) != gridDim.x - 1) return;
    __threadfence();
    largest = float_of_bits(atomicExch(job.counters, 0U));
  }
  *static_cast<Scale*>(job.to.scales.data) =
      convert<variant::scale_type, f32>(Quantizer<variant::to_type>::covering<variant::scale_grid>(largest).scale);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(matrix_quantizing_threads)
    quantize_matrix(const __grid_constant__ MatrixQuantizing job) {
  take_turn();
  if (job.finds_scale) {
    find_scale(job);
    return;
  }
  const Stretch stretch(job, job.stretches - 1 - blockIdx.x);
  const float scale = widen<variant::scale_type>(*static_cast<const Scale*>(job.to.scales.data));
  stretch.write({scale, 1 / scale});
}

}  // namespace gemmsmith::detail::cuda
