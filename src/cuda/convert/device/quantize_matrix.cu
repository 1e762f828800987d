// Quantises a matrix with one scale, which no code can be chosen before. A small matrix waits for it in the registers
// of one cluster. For any other, one launch finds it, and a second walks the matrix backwards, to meet first what is
// still in L2.
//
// variant: from_type, to_type, scale_type, scale_grid
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/quantizing.cuh"
#include "cuda/common/device/shared_memory.cuh"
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
      const unsigned run = (number_ * runs_in_stretch + turn) * blockDim.x + threadIdx.x;
      const unsigned row = run < job_.runs_in_row ? 0 : run / job_.runs_in_row;
      if (run < job_.runs)
        visitor(turn, row * matrix.row_stride + (run - row * job_.runs_in_row) * static_cast<long long>(quantized_run));
    }
  }

  const MatrixQuantizing& job_;
  unsigned number_;
  SourceRun runs_[runs_in_stretch];
};

Quantizer<variant::to_type> quantizer_for(float largest) {
  return Quantizer<variant::to_type>::covering<variant::scale_grid>(largest);
}

void write_scale(const MatrixQuantizing& job, Quantizer<variant::to_type> quantizer) {
  *static_cast<Scale*>(job.to.scales.data) = convert<variant::scale_type, f32>(quantizer.scale);
}

/// The last block to finish writes the scale, and leaves the counters at zero. Magnitudes order as their bits do.
void find_scale(const MatrixQuantizing& job) {
  float largest = 0;
  for (unsigned number = blockIdx.x; number < job.stretches; number += gridDim.x)
    largest = Stretch(job, number).largest(largest);
  largest = largest_in_team(largest, blockDim.x);
  if (threadIdx.x != 0) return;
  if (gridDim.x > 1) {
    atomicMax(job.counters, bits_of_float(largest));
    __threadfence();
    if (atomicInc(job.counters + 1, gridDim.x - 1) != gridDim.x - 1) return;
    __threadfence();
    largest = float_of_bits(atomicExch(job.counters, 0U));
  }
  write_scale(job, quantizer_for(largest));
}

/// Every thread of the cluster must call it with its block's value, after announce_block().
float largest_in_cluster(float largest) {
#if __CUDA_ARCH__ >= 900
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): shared memory is never initialised.
  __shared__ float of_blocks[max_cluster];
  if (gridDim.x == 1) return largest;
  asm volatile("barrier.cluster.wait;" ::: "memory");
  if (threadIdx.x < gridDim.x) {
    asm volatile(
        "st.shared::cluster.f32 [%0], %1;" ::"r"(in_block(threadIdx.x, shared_address(of_blocks + blockIdx.x))),
        "f"(largest)
        : "memory");
  }
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  largest = largest_among<max_cluster>(of_blocks[min(threadIdx.x % max_cluster, gridDim.x - 1)]);
#endif
  return largest;
}

/// A block's shared memory may be written by another only once it is known to have started.
void announce_block() {
#if __CUDA_ARCH__ >= 900
  if (gridDim.x != 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
}

}  // namespace

extern "C" __global__ void __launch_bounds__(max_team) quantize_matrix(const __grid_constant__ MatrixQuantizing job) {
  if (job.pass == does_both) announce_block();
  take_turn();
  if (job.pass == finds_scale) {
    find_scale(job);
    return;
  }
  const Stretch stretch(job, job.stretches - 1 - blockIdx.x);
  if (job.pass == writes_codes) {
    const float scale = widen<variant::scale_type>(*static_cast<const Scale*>(job.to.scales.data));
    stretch.write({scale, 1 / scale});
    return;
  }
  const auto quantizer = quantizer_for(largest_in_cluster(largest_in_team(stretch.largest(0), blockDim.x)));
  stretch.write(quantizer);
  if (blockIdx.x + threadIdx.x == 0) write_scale(job, quantizer);
}

}  // namespace gemmsmith::detail::cuda
