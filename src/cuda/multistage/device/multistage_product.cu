// The kernel for sm_80 and newer. All threads fill a ring of stages with cp.async, and each warp multiplies its part of
// the tile: by mma.sync, or on the ordinary units.
//
// variant: a_type, b_type, c_type, d_type, sum_type, unit, weight_bits, the fields of Tile, a_is_k_major, b_is_k_major,
// conjugates_a, conjugates_b, sums_in_f16, has_tall_f64_mma, blocks_per_multiprocessor, and those of formula.cuh and
// weight_decoder.cuh
#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/multistage/device/fma_multiplier.cuh"
#include "cuda/multistage/device/loader.cuh"
#include "cuda/multistage/device/mma_multiplier.cuh"
#include "cuda/multistage/device/semaphore.cuh"
#include "cuda/multistage/device/weights.cuh"

namespace gemmsmith::detail::cuda::multistage {
namespace {

template <int Chosen>
auto multiplier_for() {
  if constexpr (Chosen == fma_unit) {
    return FmaMultiplier<Element>();
  } else if constexpr (Chosen == half_mma_unit) {
    return HalfMmaMultiplier<variant::b_type>();
  } else {
    return WordMmaMultiplier<Element>();
  }
}
using Multiplier = decltype(multiplier_for<variant::unit>());

/// What differs if A holds packed weights.
template <bool HasWeights, class Chosen = Multiplier>
struct FirstFactor {
  using LoaderOfA = Loader<true>;
  using Fragments = Chosen::Fragments;

  FirstFactor(const Auxiliaries& /*auxiliaries*/, const StridedProduct& /*product*/, long long /*row*/,
              unsigned /*first_step*/, unsigned /*last_step*/) {}
  void multiply(Chosen& multiplier, const Fragments& fragments, int /*slice*/) const { multiplier.multiply(fragments); }
};

template <class Chosen>
struct FirstFactor<true, Chosen> {
  using LoaderOfA = WeightLoader;
  using Fragments = WeightFragments<Chosen>;

  Fragments::Decoder decoder;

  FirstFactor(const Auxiliaries& auxiliaries, const StridedProduct& product, long long row, unsigned first_step,
              unsigned last_step)
      : decoder(
            auxiliaries, product.k,
            [&](int line) { return min(row + warp_row() + 8 * line + lane() / 4, product.m - 1); }, first_step) {
    decoder.prefetch(last_step);
    decoder.start();
  }
  void multiply(Chosen& multiplier, Fragments& fragments, int slice) {
    multiplier.multiply(fragments.decoded(decoder, slice));
  }
};
using Factor = FirstFactor<variant::weight_bits != 0>;

/// Adds the steps [first_step, last_step) of one tile.
void multiply(Multiplier& multiplier, const StridedProduct& product, const KernelFormula& formula,
              const TilePlace& place, unsigned first_step, unsigned last_step, unsigned char* shared) {
  constexpr int stage_bytes = shape.stage_bytes();
  constexpr int slices = variant::depth / Multiplier::slice_depth;
  static_assert(slices % 2 == 0);
  if (first_step == last_step) return;
  const long long first_k = static_cast<long long>(first_step) * variant::depth;
  Factor::LoaderOfA a(product, place.matrix, static_cast<long long>(place.row) * variant::tile_m, first_k);
  Loader<false> b(product, place.matrix, static_cast<long long>(place.column) * variant::tile_n, first_k);
  const auto after = [](int stage) { return stage == (variant::stages - 1) * stage_bytes ? 0 : stage + stage_bytes; };
  int written = 0;
  int read = 0;
  const bool is_inside =
      (place.row + 1LL) * variant::tile_m <= product.m && (place.column + 1LL) * variant::tile_n <= product.n;
  int whole_panels = is_inside ? static_cast<int>((product.k - first_k) / variant::depth) : 0;
  // Copies run on past the last step. Past k they read nothing.
  const auto copy_next = [&] {
    const unsigned stage = shared_address(shared) + written;
    if (whole_panels-- > 0) {
      a.copy_next<true>(stage);
      b.copy_next<true>(stage);
    } else {
      a.copy_next<false>(stage);
      b.copy_next<false>(stage);
    }
    a.advance();
    b.advance();
    commit_copies();
    written = after(written);
  };
#pragma unroll 1
  for (int stage = 0; stage < variant::stages - 1; ++stage) copy_next();
  Factor factor({formula, product.batch, place.matrix}, product, static_cast<long long>(place.row) * variant::tile_m,
                first_step, last_step);
  wait_for_copies<variant::stages - 2>();
  __syncthreads();

  // Each slice is read while the one before it is multiplied.
  Factor::Fragments fragments[2];
  fragments[0].load(shared, 0);
#pragma unroll 1
  for (unsigned step = first_step; step < last_step; ++step) {
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      if (slice == slices - 1) {
        wait_for_copies<variant::stages - 2>();
        __syncthreads();  // The next stage has landed, and every warp has read this one.
        read = after(read);
      }
      if (slice == 0) copy_next();
      fragments[(slice + 1) % 2].load(shared + read, (slice + 1) % slices * Multiplier::slice_depth);
      factor.multiply(multiplier, fragments[slice % 2], slice);
    }
  }
  wait_for_copies<0>();
  __syncthreads();  // The stages become the slabs.
}

/// Calls `visitor` with the row and column in the tile, and the value, of each of the warp's sums that lies inside D.
/// They pass through shared memory, so that the loop is short and neighbouring lanes follow D's shorter stride.
template <class Visitor>
void for_each_sum(const Multiplier& multiplier, const StridedProduct& product, const TilePlace& place,
                  unsigned char* shared, Visitor visitor) {
  constexpr int pitch = shape.slab_pitch();
  constexpr int slabs = variant::warp_m / slab_rows;
  Sum* const slab = reinterpret_cast<Sum*>(shared) + warp() * slab_rows * pitch;
  const long long rows = product.m - static_cast<long long>(place.row) * variant::tile_m;
  const long long columns = product.n - static_cast<long long>(place.column) * variant::tile_n;
  const bool follows_rows = llabs(product.d.column_stride) <= llabs(product.d.row_stride);
#pragma unroll
  for (int number = 0; number < slabs; ++number) {
    __syncwarp();  // The slab before has been read.
#pragma unroll
    for (int within = 0; within < Multiplier::count / slabs; ++within) {
      const int index = number * (Multiplier::count / slabs) + within;
      slab[(Multiplier::row_of(index) - number * slab_rows) * pitch + Multiplier::column_of(index)] =
          multiplier.sum(index);
    }
    __syncwarp();
#pragma unroll 4
    for (int index = lane(); index < slab_rows * variant::warp_n; index += 32) {
      const int in_slab = follows_rows ? index / variant::warp_n : index % slab_rows;
      const int in_warp = follows_rows ? index % variant::warp_n : index / slab_rows;
      const int row = warp_row() + number * slab_rows + in_slab;
      const int column = warp_column() + in_warp;
      if (row < rows && column < columns) visitor(row, column, slab[in_slab * pitch + in_warp]);
    }
  }
}

void compute_part(const Parameters& parameters, const KernelFormula& formula, unsigned tile, unsigned char* shared) {
  const auto& [product, schedule, parts, partial_sums, counters] = parameters;
  const Semaphore semaphore(counters + tile);
  // The shuffle shows the compiler that the warp agrees, so that the loop counts in uniform registers.
  const unsigned part = __shfl_sync(~0U, parts == 1 ? 0 : semaphore.take_part(), 0);
  Multiplier multiplier;
  multiply(multiplier, product, formula, schedule.place(tile), schedule.steps * part / parts,
           schedule.steps * (part + 1) / parts, shared);

  const TilePlace place = schedule.place(tile);
  FormulaOutput<variant::c_type, variant::d_type> output(product, formula, place.matrix, product.k);
  Sum* const slot = static_cast<Sum*>(partial_sums) + static_cast<long long>(tile) * variant::tile_m * variant::tile_n;
  const bool is_last = part + 1 == parts;
  if (part != 0) semaphore.wait_for_turn(part);
  for_each_sum(multiplier, product, place, shared, [&](int row, int column, Sum sum) {
    Sum& passed = slot[row * variant::tile_n + column];
    if (part != 0) sum = passed + sum;
    if (is_last) {
      output.write(static_cast<long long>(place.row) * variant::tile_m + row,
                   static_cast<long long>(place.column) * variant::tile_n + column, sum);
    } else {
      passed = sum;
    }
  });
  if (parts != 1) semaphore.pass_on(is_last);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads, variant::blocks_per_multiprocessor)
    multistage_product(const __grid_constant__ KernelParameters<Parameters> all) {
  const Parameters& parameters = all.own;
  extern __shared__ __align__(128) unsigned char shared[];
  wait_for_earlier_kernels();
  admit_next_kernel();
  const unsigned tiles = parameters.schedule.whole_tiles;
  for (unsigned item = blockIdx.x; item < tiles * parameters.parts; item += gridDim.x) {
    compute_part(parameters, all.formula, item % tiles, shared);
    __syncthreads();  // The slabs become the stages again.
  }
}

}  // namespace gemmsmith::detail::cuda::multistage
