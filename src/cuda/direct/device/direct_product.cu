// The kernel for products that are bound by memory: vectors, dot products, tiny matrices, and a few outputs with a long
// k. Threads read A and B where they lie, at any strides, and keep small tiles of D in registers.
//
// variant: a_type, b_type, c_type, d_type, accumulator_type, the fields of Shape, formula
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/direct/device/shape.hpp"

namespace gemmsmith::detail::cuda::direct {
namespace {

using Accumulator = Stored<variant::accumulator_type>;
constexpr int count = variant::rows * variant::columns;
using Accumulators = Accumulator[count];

/// A tile's rows of A, or its columns of B. They lie far apart, so that neighbouring tiles touch neighbouring elements,
/// unless one load fetches them all. Those past the edge repeat the last.
template <bool IsA>
class Input {
  static constexpr int type = IsA ? variant::a_type : variant::b_type;
  static constexpr int lines = IsA ? variant::rows : variant::columns;
  static constexpr int loads = IsA ? variant::a_loads : variant::b_loads;
  using Element = Stored<type>;

 public:
  /// The elements of `Depth` values of k.
  template <int Depth>
  struct Fragment {
    static constexpr int width = loads == along_m ? lines : loads == along_k ? Depth : 1;
    using Run = Vector<Element, width>;

    Run runs[lines * Depth / width];

    [[nodiscard]] Element at(int line, int step) const {
      return runs[(line * Depth + step) / width].at((line * Depth + step) % width);
    }
  };

  Input(const StridedProduct& product, unsigned matrix, unsigned tile, unsigned tiles)
      : operand_(IsA ? product.a : product.b),
        extent_(static_cast<unsigned>(IsA ? product.m : product.n)),
        tile_(tile),
        tiles_(tiles) {
    if (product.k == 0) return;
    const auto* const first = operand_.matrix<const Element>(product.batch, matrix);
#pragma unroll
    for (int index = 0; index < (loads == along_m ? 1 : lines); ++index)
      starts_[index] = first + min(line(index), extent_ - 1) * (IsA ? operand_.row_stride : operand_.column_stride);
  }

  /// The row or column of D.
  [[nodiscard]] unsigned line(int index) const {
    return loads == along_m ? tile_ * lines + index : tile_ + index * tiles_;
  }
  [[nodiscard]] bool has(int index) const { return line(index) < extent_; }

  template <int Depth>
  void load(Fragment<Depth>& fragment, long long first_k) const {
    using Run = Fragment<Depth>::Run;
    constexpr int width = Fragment<Depth>::width;
    static_assert(loads != along_m || Depth == 1);
    const long long stride = loads == along_k ? 1 : IsA ? operand_.column_stride : operand_.row_stride;
    if (loads == along_m && !has(lines - 1)) [[unlikely]] {
#pragma unroll
      for (int index = 0; index < width; ++index)
        fragment.runs[0].set(index, starts_[0][first_k * stride + (has(index) ? index : 0)]);
      return;
    }
#pragma unroll
    for (int first = 0; first < lines * Depth; first += width)
      fragment.runs[first / width] = Run::load(starts_[first / Depth] + (first_k + first % Depth) * stride);
  }

  [[nodiscard]] Accumulator value_of(Element element) const {
    return conjugate_if(operand_.conjugate, widened<variant::accumulator_type, type>(element));
  }

 private:
  const Strided& operand_;
  unsigned extent_;
  unsigned tile_;
  unsigned tiles_;
  const Element* starts_[lines] = {};
};

/// Adds this lane's runs of `Depth` values of k, from `first` on. A run that would pass `end` is left out.
template <int Depth, int Unroll>
void accumulate(Accumulators& accumulators, const Input<true>& a, const Input<false>& b, long long first, long long end,
                unsigned lanes) {
  const unsigned stride = lanes * Depth;
#pragma unroll 1
  for (; first + Depth <= end; first += Unroll * stride) {
    // Every load is under way before the first is used.
    Input<true>::Fragment<Depth> of_a[Unroll] = {};
    Input<false>::Fragment<Depth> of_b[Unroll] = {};
#pragma unroll
    for (int turn = 0; turn < Unroll; ++turn) {
      if (first + turn * stride + Depth > end) continue;
      a.load(of_a[turn], first + turn * stride);
      b.load(of_b[turn], first + turn * stride);
    }
#pragma unroll
    for (int step = 0; step < Unroll * Depth; ++step) {
#pragma unroll
      for (int index = 0; index < count; ++index) {
        accumulators[index] = multiply_add(a.value_of(of_a[step / Depth].at(index / variant::columns, step % Depth)),
                                           b.value_of(of_b[step / Depth].at(index % variant::columns, step % Depth)),
                                           accumulators[index]);
      }
    }
  }
}

/// Leaves an item's sums in its first lane. Every thread of the block must call it.
void reduce_lanes(Accumulators& accumulators, const Parameters& parameters, unsigned lane) {
  extern __shared__ __align__(16) unsigned char shared[];
  const unsigned neighbours = 1U << parameters.neighbour_bits;
  const unsigned span = neighbours << parameters.lane_bits;
#pragma unroll 1
  for (unsigned distance = neighbours; distance < min(span, 32U); distance *= 2) {
#pragma unroll
    for (Accumulator& accumulator : accumulators)
      accumulator = accumulator + from_lane(accumulator, (threadIdx.x % 32) ^ distance);
  }
  if (span <= 32) return;
  const unsigned warp_stride = count * neighbours;
  Accumulator* const own = reinterpret_cast<Accumulator*>(shared) + threadIdx.x / 32 * warp_stride + threadIdx.x % 32;
  if (threadIdx.x % 32 < neighbours) {
#pragma unroll
    for (int index = 0; index < count; ++index) own[index * neighbours] = accumulators[index];
  }
  __syncthreads();
#pragma unroll 1
  for (unsigned warp = 1; lane == 0 && warp < span / 32; ++warp) {
#pragma unroll
    for (int index = 0; index < count; ++index)
      accumulators[index] = accumulators[index] + own[warp * warp_stride + index * neighbours];
  }
  __syncthreads();  // The sums have been read before the next item stores its own.
}

/// Calls `visitor` with the row, the column and the value of each accumulator that lies inside D, and uses them up.
template <bool IsUnrolled, class Visitor>
void for_each_result(Accumulators& accumulators, const Input<true>& a, const Input<false>& b, Visitor visitor) {
  constexpr int copies = IsUnrolled ? count : 1;
#pragma unroll copies
  for (int index = 0; index < count; ++index) {
    const int row = index / variant::columns;
    const int column = index % variant::columns;
    if (a.has(row) && b.has(column)) visitor(a.line(row), b.line(column), accumulators[0]);
    // Registers cannot be indexed at run time.
#pragma unroll
    for (int next = 1; next < count; ++next) accumulators[next - 1] = accumulators[next];
  }
}

void compute_item(const KernelParameters<Parameters>& all, unsigned item, unsigned lane) {
  const Parameters& parameters = all.own;
  const StridedProduct& product = parameters.product;
  const bool exists = item < parameters.items;
  unsigned matrix = exists ? item : 0;
  const unsigned fast = parameters.fast_tiles.take_from(matrix);
  const unsigned slow = parameters.slow_tiles.take_from(matrix);
  const unsigned part = parameters.parts.take_from(matrix);
  const bool rows_are_fast = parameters.rows_are_fast;
  const Input<true> a(product, matrix, rows_are_fast ? fast : slow,
                      rows_are_fast ? parameters.fast_tiles.value : parameters.slow_tiles.value);
  const Input<false> b(product, matrix, rows_are_fast ? slow : fast,
                       rows_are_fast ? parameters.slow_tiles.value : parameters.fast_tiles.value);

  const unsigned lanes = 1U << parameters.lane_bits;
  const long long first = part * parameters.part_length;
  const long long end = exists ? min(first + parameters.part_length, product.k) : 0;
  Accumulators accumulators = {};
  take_turn();
  accumulate<variant::depth, variant::unroll>(accumulators, a, b, first + lane * variant::depth, end, lanes);
  if constexpr (variant::depth > 1)
    accumulate<1, 1>(accumulators, a, b, max(first, end / variant::depth * variant::depth) + lane, end, lanes);
  reduce_lanes(accumulators, parameters, lane);

  if (!exists || lane != 0) return;
  if (parameters.parts.value > 1) {
    for_each_result<true>(accumulators, a, b, [&](unsigned row, unsigned column, Accumulator value) {
      parameters.partials.row<Accumulator>(matrix, part, row)[column] = value;
    });
    return;
  }
  FormulaOutput<variant::c_type, variant::d_type, true> output(product, all.formula, matrix, product.k);
  // A copy of the formula for each element would take long to compile.
  for_each_result<post_op_count == 0 && count <= 16>(
      accumulators, a, b, [&](unsigned row, unsigned column, Accumulator value) { output.write(row, column, value); });
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads, 2)
    direct_product(const __grid_constant__ KernelParameters<Parameters> all) {
  const Parameters& parameters = all.own;
  const unsigned span_bits = parameters.neighbour_bits + parameters.lane_bits;
  const unsigned lane = threadIdx.x % (1U << span_bits) >> parameters.neighbour_bits;
  const unsigned own_item =
      (threadIdx.x >> span_bits << parameters.neighbour_bits) + threadIdx.x % (1U << parameters.neighbour_bits);
  const unsigned block_items = unsigned{threads} >> parameters.lane_bits;
  // Unless it must read memory to do so, a thread works out its addresses while the kernel before it ends.
  if (parameters.product.a.is_pointer_array || parameters.product.b.is_pointer_array) take_turn();
#pragma unroll 1
  for (unsigned first = blockIdx.x * block_items; first < parameters.items; first += gridDim.x * block_items)
    compute_item(all, first + own_item, lane);
}

}  // namespace gemmsmith::detail::cuda::direct
