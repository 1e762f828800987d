// The formula's side operands, as the Hopper kernel reads them for one tile.
#pragma once

#include "cuda/kernels/formula.cuh"
#include "cuda/kernels/hopper/slab.cuh"

namespace gemmsmith::detail::cuda::hopper {

/// One side with an entry for each element may arrive through the store buffers, ahead of the sums.
inline constexpr bool streams_a_side = variant::streamed_side >= 0;

struct TileSides : Sides {
  /// Elements outside D go through the formula too, at the coordinates of its edge, so that no load needs a branch.
  bool is_inside = true;
  Output streamed{};
  long long offsets[side_count + 1] = {};

  template <int Side = 0>
  void find_matrices() {
    if constexpr (Side < side_count) {
      if constexpr (shape_of<Side>.is_batched)
        offsets[Side] = formula.entries[Side].strided.batch_offset(batch, static_cast<unsigned>(matrix));
      find_matrices<Side + 1>();
    }
  }

  /// Starts the entries of vectors and scalars on their way to L1. `row` is the warp's first.
  template <int Side = 0>
  void prefetch(const Parameters& parameters, int row, int column) const {
    if constexpr (Side < side_count) {
      constexpr SideShape side = shape_of<Side>;
      constexpr bool is_over_d = side.role == role_bias || side.role == role_post_op_input || side.role == role_d_scale;
      constexpr bool is_vector = !side.on_host && !side.is_inside_sum && !(side.varies_by_row && side.varies_by_column);
      if constexpr (is_vector && (is_over_d || side.role <= role_b_scale) && !Elements<side.type>::is_four_bits) {
        const int own_row = min(row + lane() / warp_rows % slices * slice_rows + lane() % warp_rows, parameters.m - 1);
        const int own_column = min(column + lane() * variant::tile_n / 32, parameters.n - 1);
        if (is_over_d || parameters.k != 0)
          asm volatile("prefetch.global.L1 [%0];" ::"l"(elements<Side>().base + offset<Side>(own_row, own_column)));
      }
      prefetch<Side + 1>(parameters, row, column);
    }
  }

  template <int Side>
  [[nodiscard]] Elements<shape_of<Side>.type> elements() const {
    if constexpr (shape_of<Side>.is_batched) return {formula.entries[Side].strided, offsets[Side]};
    return Sides::elements<Side>();
  }

  template <int Side, int To>
  [[nodiscard]] Stored<To> read(long long row, long long column) const {
    constexpr int type = shape_of<Side>.type;
    if constexpr (Side == variant::streamed_side && type == f16) {
      return widen<f16>(streamed);
    } else if constexpr (Side == variant::streamed_side) {
      return convert<To, type>(reinterpret_cast<const Stored<type>&>(streamed));
    } else if constexpr (shape_of<Side>.on_host) {
      return Sides::read<Side, To>(row, column);
    } else {
      return elements<Side>().template read<To>(offset<Side>(row, column));
    }
  }

  template <int Side, int From>
  void write(long long row, long long column, Stored<From> value) const {
    if (is_inside) elements<Side>().write(offset<Side>(row, column), to_output<shape_of<Side>.type, From>(value));
  }

  [[nodiscard]] bool counts() const { return is_inside; }
};

}  // namespace gemmsmith::detail::cuda::hopper
