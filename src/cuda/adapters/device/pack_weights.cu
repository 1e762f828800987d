// Copies narrow weights of any layout into that of weight_tiles.hpp. A thread makes one lane's part of a page.
//
// The weights arrive as A, with m lines, and the copy is D.
//
// variant: type, is_packed, threads
#include "cuda/common/device/access.cuh"
#include "cuda/common/device/formula_arguments.hpp"
#include "cuda/common/device/pdl.cuh"
#include "cuda/common/device/weight_tiles.hpp"

namespace gemmsmith::detail::cuda {

extern "C" __global__ void __launch_bounds__(variant::threads)
    pack_weights(const __grid_constant__ AnyLayoutProduct product) {
  using Weights = Elements<variant::type>;
  constexpr int bits = Weights::is_four_bits ? 4 : 8;
  constexpr int page_depth = weight_page_bytes * 8 / bits / weight_tile_lines;
  static_assert(16 * variant::threads == weight_page_bytes);
  const long long pages_along =
      (product.k + weight_tile_depth - 1) / weight_tile_depth * (weight_tile_depth / page_depth);
  const long long tiles_down = (product.m + weight_tile_lines - 1) / weight_tile_lines;
  take_turn();
  for (long long page = blockIdx.x; page < product.matrices * tiles_down * pages_along; page += gridDim.x) {
    const long long band = page / pages_along;
    const Weights weights(product.a, product.a.batch_offset(product.batch, band / tiles_down));
    const long long first_line = band % tiles_down * weight_tile_lines + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    const long long first_step = page % pages_along * page_depth + threadIdx.x % 4 * 2;
    Quad<unsigned> words{};
#pragma unroll
    for (int index = 0; index < page_depth / 2; ++index) {
      // Register `index / 2` of the lane's fragments, and the half of it.
      const int pair = index / 2;
      const long long line = first_line + pair % 2 * 8;
      const long long step = first_step + pair / 2 * 8 + index % 2;
      if (line >= product.m || step >= product.k) continue;
      const unsigned code = weights.code(offset_of<variant::is_packed != 0>(product.a, product.a_packing, line, step));
      words.values[pair * bits / 16] |= code << (pair * bits % 16 + index % 2 * 16);
    }
    static_cast<Quad<unsigned>*>(product.d.data)[page * variant::threads + threadIdx.x] = words;
  }
}

}  // namespace gemmsmith::detail::cuda
