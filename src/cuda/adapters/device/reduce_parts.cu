// Adds up the parts of a product whose k was split, always in the same order, and writes D.
//
// The parts arrive as A: `a.column_stride` matrices for each one of D, with rows of `a.row_stride` sums.
//
// variant: sum_type, c_type, d_type, threads, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda {

extern "C" __global__ void __launch_bounds__(variant::threads)
    reduce_parts(const __grid_constant__ KernelParameters<StridedProduct> parameters) {
  const StridedProduct& product = parameters.own;
  using Sum = Stored<variant::sum_type>;
  // The workspace is far below 2^32 sums.
  const auto pitch = static_cast<unsigned>(product.a.row_stride);
  const auto part_size = static_cast<unsigned>(product.m) * pitch;
  const auto parts = static_cast<unsigned>(product.a.column_stride);
  // The first use of a parameter is a cache miss, which can pass while the parts are still being summed.
  asm volatile("" ::"l"(product.c.data), "l"(product.d.data), "l"(product.d.column_stride), "d"(product.alpha.real),
               "d"(product.beta.imaginary));
  wait_for_earlier_kernels();
  admit_next_kernel();
  for (unsigned index = blockIdx.x * variant::threads + threadIdx.x; index < product.matrices * part_size;
       index += gridDim.x * variant::threads) {
    const unsigned matrix = index / part_size;
    const unsigned within = index % part_size;
    if (within % pitch >= product.n) continue;
    const Sum* const first = static_cast<const Sum*>(product.a.data) + matrix * parts * part_size + within;
    Sum sum{};
    constexpr unsigned together = 16;  // Loads in flight, which pay the latency of L2 once.
    for (unsigned done = 0; done < parts; done += together) {
      Sum values[together];
#pragma unroll
      for (unsigned part = 0; part < together; ++part)
        values[part] = done + part < parts ? first[(done + part) * part_size] : Sum{};
#pragma unroll
      for (const Sum& value : values) sum = sum + value;
    }
    FormulaOutput<variant::c_type, variant::d_type>(product, parameters.formula, matrix, product.k)
        .write(within / pitch, within % pitch, sum);
  }
}

}  // namespace gemmsmith::detail::cuda
