// The kernel for sm_80 and newer, on mma.sync or on the ordinary units. A block computes one part of k of one tile.
//
// variant: a_type, b_type, c_type, d_type, accumulator_type, unit, weight_bits, the fields of Tile, a_is_k_major,
// b_is_k_major, a_copy_bytes, b_copy_bytes, gated, conjugates_a, conjugates_b, accumulates_in_f16, has_tall_f64_mma,
// reduces_in_cluster, blocks_per_multiprocessor, and those of formula.cuh and weight_decoder.cuh
#include "cuda/common/device/groups.cuh"
#include "cuda/common/device/lead.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/skip_flag.cuh"
#include "cuda/multistage/device/cluster_reduction.cuh"
#include "cuda/multistage/device/epilogue.cuh"
#include "cuda/multistage/device/main_loop.cuh"

namespace gemmsmith::detail::cuda::multistage {
namespace {

/// All the tiles of one part of k come before those of the next, so that blocks that run together share their inputs.
/// A cluster, though, has all the parts of one tile.
WorkTile work_tile(const Parameters& parameters, unsigned item) {
  const StridedProduct& product = parameters.product;
  const Schedule& schedule = parameters.schedule;
  const unsigned parts = parameters.partials.parts;
  const unsigned inner_count = variant::reduces_in_cluster != 0 ? parts : schedule.whole_tiles;
  const unsigned outer = quotient(item, inner_count);
  const unsigned inner = item - outer * inner_count;
  const unsigned part = variant::reduces_in_cluster != 0 ? inner : outer;
  const TilePlace place = schedule.place_of<triangle>(variant::reduces_in_cluster != 0 ? outer : inner);
  const unsigned share = quotient(schedule.k_tiles, parts);
  const unsigned longer_parts = schedule.k_tiles - share * parts;
  const auto first_k = static_cast<int>((part * share + min(part, longer_parts)) * variant::depth);
  const auto row = static_cast<int>(place.row * tile_rows);
  const auto column = static_cast<int>(place.column * tile_columns);
  return {.matrix = place.matrix,
          .part = part,
          .row = row,
          .column = column,
          .first_k = first_k,
          .rows = static_cast<int>(product.m) - row,
          .columns = static_cast<int>(product.n) - column,
          .depth = min(static_cast<int>(product.k) - first_k,
                       static_cast<int>(share + (part < longer_parts ? 1 : 0)) * variant::depth)};
}

/// A grouped product's k is never split. Past its last tile, the result has no rows.
template <bool IsGrouped = is_grouped>
WorkTile find_work(const KernelParameters<Parameters>& all, unsigned item) {
  if constexpr (IsGrouped) {
    const GroupedTile found = find_grouped_tile<tile_rows, tile_columns>(
        all.own.product, all.formula, item,
        [&](unsigned tile, unsigned rows, unsigned columns) { return all.own.schedule.place_in(tile, rows, columns); });
    return {.matrix = found.matrix,
            .part = 0,
            .row = found.row,
            .column = found.column,
            .first_k = found.k_begin,
            .rows = found.row_end - found.row,
            .columns = found.column_end - found.column,
            .depth = found.k_end - found.k_begin};
  } else {
    return work_tile(all.own, item);
  }
}

template <class Chosen>
void accumulate(Chosen& multiplier, const KernelParameters<Parameters>& all, const WorkTile& tile,
                unsigned char* shared) {
#pragma unroll 1
  for (bool is_repeat = false;; is_repeat = true) {
    multiply(multiplier, all.own, all.formula, tile, shared, is_repeat);
    if constexpr (variant::unit == pieces_unit) {
      if (!is_repeat && multiplier.must_repeat()) continue;
    }
    return;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads, variant::blocks_per_multiprocessor)
    multistage_product(const __grid_constant__ KernelParameters<Parameters> all) {
  const Parameters& parameters = all.own;
  extern __shared__ __align__(128) unsigned char shared[];
  prefetch_lead(parameters.lead);
  // Unless it must read memory to do so, a block works out its addresses while the kernel before it ends.
  if (is_grouped || gathers || parameters.product.a.is_pointer_array || parameters.product.b.is_pointer_array ||
      parameters.skip_flag.bytes != nullptr)
    take_turn();
  if (variant::unit == fma_unit && is_skipped(parameters.skip_flag)) return;
#pragma unroll 1
  for (unsigned item = blockIdx.x; item < parameters.schedule.whole_tiles * parameters.partials.parts;
       item += gridDim.x) {
    const WorkTile tile = find_work(all, item);
    if (is_grouped && tile.rows == 0) return;
    if (triangle != 0 && tile.columns <= 0) continue;
    Multiplier multiplier;
    if constexpr (variant::reduces_in_cluster != 0) {
      const ClusterReduction<Multiplier> reduction(all, tile, shared);
      accumulate(multiplier, all, tile, shared);
      reduction.write(multiplier);
      return;
    }
    accumulate(multiplier, all, tile, shared);
    TileEpilogue(all, tile, shared).write(multiplier);
    __syncthreads();  // The subtiles become the stages again.
  }
}

}  // namespace gemmsmith::detail::cuda::multistage
