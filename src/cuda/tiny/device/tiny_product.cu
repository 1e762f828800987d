// The kernel for batches of 16-bit matrices of up to 16x16. A warp takes a whole matrix, and loads the tensor cores'
// fragments an element at a time from where they lie, so A and B need not be contiguous.
//
// variant: type (of A and B), c_type, d_type, threads, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/mma.cuh"
#include "cuda/common/device/pdl.cuh"

namespace gemmsmith::detail::cuda::tiny {
namespace {

constexpr int warps = variant::threads / 32;
constexpr int side = 16;
/// Padded, so that the rows which a warp writes at once lie in different banks.
using StagedSums = float[side][side + 8];
using Element = Stored<variant::type>;

/// Of `side` values of k, a lane has two pairs in each of two rows of A or columns of B.
struct Fragment {
  unsigned pairs[2][2];
};

/// A lane's places in every matrix of A, or of B. Lines past the edge repeat the last.
template <bool IsA>
class Input {
 public:
  explicit Input(const StridedProduct& product)
      : k_stride_(static_cast<int>(IsA ? product.a.column_stride : product.b.row_stride)) {
    const auto line_stride = static_cast<int>(IsA ? product.a.row_stride : product.b.column_stride);
    const int last_line = static_cast<int>(IsA ? product.m : product.n) - 1;
#pragma unroll
    for (int line = 0; line < 2; ++line)
      offsets_[line] = min(8 * line + lane() / 4, last_line) * line_stride + lane() % 4 * k_stride_;
  }

  /// The instruction minds no order of k that both inputs share. In this one, neighbouring lanes read neighbours.
  [[nodiscard]] Fragment load(const Element* matrix, int first_k, int k) const {
    Fragment fragment{};
#pragma unroll
    for (int line = 0; line < 2; ++line) {
      unsigned elements[4] = {};
#pragma unroll
      for (int step = 0; step < 4; ++step) {
        const Element* const place = matrix + (offsets_[line] + (first_k + 4 * step) * k_stride_);
        asm volatile("{ .reg .pred inside; setp.lt.s32 inside, %2, %3; @inside ld.global.u16 %0, [%1]; }"
                     : "+r"(elements[step])
                     : "l"(place), "r"(lane() % 4 + 4 * step), "r"(k - first_k)
                     : "memory");
      }
      fragment.pairs[line][0] = __byte_perm(elements[0], elements[1], 0x5410);
      fragment.pairs[line][1] = __byte_perm(elements[2], elements[3], 0x5410);
    }
    return fragment;
  }

 private:
  int k_stride_;
  int offsets_[2];
};

void multiply(const StridedProduct& product, const Input<true>& a, const Input<false>& b, unsigned matrix,
              StagedSums& staged) {
  float sums[2][4] = {};
  if (const auto k = static_cast<int>(product.k); k != 0) {
    const auto* const matrix_of_a = product.a.matrix<const Element>(product.batch, matrix);
    const auto* const matrix_of_b = product.b.matrix<const Element>(product.batch, matrix);
#pragma unroll 1
    for (int first_k = 0; first_k < k; first_k += side) {
      const Fragment rows = a.load(matrix_of_a, first_k, k);
      const Fragment columns = b.load(matrix_of_b, first_k, k);
      const unsigned of_a[4] = {rows.pairs[0][0], rows.pairs[1][0], rows.pairs[0][1], rows.pairs[1][1]};
#pragma unroll
      for (int half = 0; half < 2; ++half) multiply_halves<variant::type>(sums[half], of_a, columns.pairs[half]);
    }
  }
#pragma unroll
  for (int quarter = 0; quarter < 4; ++quarter) {
    const float* const pair = &sums[quarter / 2][2 * (quarter % 2)];
    float& place = staged[8 * (quarter % 2) + lane() / 4][8 * (quarter / 2) + 2 * (lane() % 4)];
    reinterpret_cast<float2&>(place) = {pair[0], pair[1]};
  }
}

/// Writes as many whole rows of D at a time as a warp has lanes for, so that a store touches few sectors.
class Writer {
 public:
  explicit Writer(const KernelParameters<StridedProduct>& all) : all_(all) {}

  void write(unsigned matrix, const StagedSums& staged) const {
    FormulaOutput<variant::c_type, variant::d_type, true> output(all_.own, all_.formula, matrix, all_.own.k);
    if (first_row_ >= rows_) return;
#pragma unroll 1
    for (unsigned row = first_row_; row < static_cast<unsigned>(all_.own.m); row += rows_)
      output.write(row, column_, staged[row][column_]);
  }

 private:
  const KernelParameters<StridedProduct>& all_;
  unsigned n_ = static_cast<unsigned>(all_.own.n);
  unsigned rows_ = 32 / n_;
  unsigned first_row_ = threadIdx.x % 32 / n_;
  unsigned column_ = threadIdx.x % 32 % n_;
};

}  // namespace

extern "C" __global__ void __launch_bounds__(variant::threads)
    tiny_product(const __grid_constant__ KernelParameters<StridedProduct> all) {
  __shared__ __align__(8) StagedSums of_warps[warps];
  // The shuffle shows the compiler that the whole warp has one matrix.
  const unsigned warp = from_lane(threadIdx.x / 32, 0);
  const Input<true> a(all.own);
  const Input<false> b(all.own);
  const Writer writer(all);
  take_turn();
#pragma unroll 1
  for (unsigned matrix = blockIdx.x * warps + warp; matrix < static_cast<unsigned>(all.own.matrices);
       matrix += gridDim.x * warps) {
    multiply(all.own, a, b, matrix, of_warps[warp]);
    __syncwarp();
    writer.write(matrix, of_warps[warp]);
    __syncwarp();
  }
}

}  // namespace gemmsmith::detail::cuda::tiny
