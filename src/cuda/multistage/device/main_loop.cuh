// The main loop: all threads fill a pipeline of stages with cp.async, and each warp multiplies its part of the tile.
#pragma once

#include "cuda/common/device/formula.cuh"
#include "cuda/common/device/pdl.cuh"
#include "cuda/multistage/device/copies.cuh"
#include "cuda/multistage/device/fma_multiplier.cuh"
#include "cuda/multistage/device/pieces_multiplier.cuh"
#include "cuda/multistage/device/weights.cuh"

namespace gemmsmith::detail::cuda::multistage {

template <int Chosen>
auto multiplier_for() {
  if constexpr (Chosen == fma_unit) {
    return FmaMultiplier<Element>();
  } else if constexpr (Chosen == half_mma_unit) {
    return HalfMmaMultiplier<variant::b_type>();
  } else if constexpr (Chosen == word_mma_unit) {
    return WordMmaMultiplier<Element>();
  } else {
    return PiecesMultiplier<Element>();
  }
}
using Multiplier = decltype(multiplier_for<variant::unit>());

/// The row of D for which a lane holds the sums of its line number `line`, or else the last one.
inline int row_of_line(const WorkTile& tile, int line) {
  return tile.row + min(warp_row() + 8 * line % warp_rows + lane() / 4, tile.rows - 1);
}

/// What differs if A holds packed weights.
template <bool HasWeights, class Chosen = Multiplier>
struct FirstInput {
  using Fragments = Chosen::Fragments;

  FirstInput(const Auxiliaries& /*auxiliaries*/, const StridedProduct& /*product*/, const WorkTile& /*tile*/) {}
  void multiply(Chosen& multiplier, const Fragments& fragments, int /*k_block*/) const {
    multiplier.multiply(fragments);
  }
  void finish(Chosen& /*multiplier*/) const {}
};

template <class Chosen>
struct FirstInput<true, Chosen> {
  using Fragments = WeightFragments<Chosen>;

  Fragments::Decoder decoder;

  FirstInput(const Auxiliaries& auxiliaries, const StridedProduct& product, const WorkTile& tile)
      : decoder(auxiliaries, product.k, [&](int line) { return row_of_line(tile, line); }, tile.first_k_tile()) {
    decoder.prefetch(tile.first_k_tile() + tile.k_tiles());
    decoder.start(tile.first_k_tile(), tile.first_k_tile() + tile.k_tiles());
  }
  void multiply(Chosen& multiplier, Fragments& fragments, int k_block) {
    multiplier.multiply(fragments.decoded(decoder, k_block));
  }
  void finish(Chosen& multiplier) const {
    multiplier.scale_rows([&](int line) { return decoder.factor_of_sums(line); });
  }
};

/// The same for FP8, whose sums are scaled and added in f32 after each k-tile.
template <class Chosen = Multiplier>
struct PromotedInput {
  using Fragments = Chosen::Fragments;

  ScaleLoader<role_a_scale, WideScale, 2 * Chosen::rows, 1, InStage<true>::has_halves ? Chosen::rows : 0> of_a;
  ScaleLoader<role_b_scale, WideScale, 2 * Chosen::columns, 1, InStage<false>::has_halves ? Chosen::columns : 0> of_b;
  unsigned k_tiles_done = 0;

  PromotedInput(const Auxiliaries& auxiliaries, const StridedProduct& product, const WorkTile& tile)
      : of_a(
            auxiliaries, product.k, [&](int line) { return row_of_line(tile, line); }, tile.first_k_tile()),
        of_b(
            auxiliaries, product.k,
            [&](int line) {
              return tile.column +
                     min(warp_column() + line / 2 * 8 % warp_columns + lane() % 4 * 2 + line % 2, tile.columns - 1);
            },
            tile.first_k_tile()) {
    of_a.start();
    of_b.start();
  }
  void multiply(Chosen& multiplier, const Fragments& fragments, int k_block) {
    multiplier.multiply(fragments);
    if ((k_block + 1) * Chosen::block_depth != variant::depth) return;
    of_a.advance(k_tiles_done);
    of_b.advance(k_tiles_done++);
    of_a.fetch_ahead();
    of_b.fetch_ahead();
    multiplier.promote([&](int line) { return of_a.at(line); }, [&](int line) { return of_b.at(line); });
  }
  void finish(Chosen& /*multiplier*/) const {}
};

template <bool IsPromoted>
struct InputFor {
  using Type = FirstInput<variant::weight_bits != 0>;
};
template <>
struct InputFor<true> {
  using Type = PromotedInput<>;
};
using InputA = InputFor<has_fp8>::Type;
inline constexpr int k_blocks = variant::depth / Multiplier::block_depth;

template <class Visitor>
void for_each_stage(const WorkTile& tile, const unsigned char* shared, Copies& copies, Visitor visitor) {
  int read = 0;
#pragma unroll 1
  for (unsigned left = tile.k_tiles(); left != 0; --left, read = stage_after(read)) {
    copies.wait();
    copies.start_next();
    visitor(shared + read);
  }
}

/// Each block of k is read while the one before it is multiplied.
template <class Chosen, int Blocks = k_blocks, bool SpreadsCopies = shape.spreads_copies()>
void read_while_multiplying(Chosen& multiplier, InputA& input, const WorkTile& tile, const unsigned char* shared,
                            Copies& copies) {
  static_assert(Blocks % 2 == 0);
  int read = 0;
  InputA::Fragments fragments[2];
  copies.wait();
  fragments[0].load(shared, 0);
#pragma unroll 1
  for (unsigned left = tile.k_tiles(); left != 0; --left) {
#pragma unroll
    for (int k_block = 0; k_block < Blocks; ++k_block) {
      if (k_block == Blocks - 1) {
        copies.wait(left != 1);
        if (left != 1) read = stage_after(read);  // A stage that nothing fills may not exist.
      }
      if constexpr (SpreadsCopies) {
        if (k_block < Blocks - 1) copies.start_slice<Blocks - 1>(k_block);
      } else if (k_block == 0) {
        copies.start_next();
      }
      fragments[(k_block + 1) % 2].load(shared + read, (k_block + 1) % Blocks * Multiplier::block_depth);
      input.multiply(multiplier, fragments[k_block % 2], k_block);
    }
  }
}

/// Adds a work tile's product to the accumulators. Every thread of the block must call it, and the stages are then
/// free. A repeat uses plain multiply-adds in the place of pieces.
template <class Chosen>
void multiply(Chosen& multiplier, const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile,
              unsigned char* shared, bool is_repeat) {
  if (tile.depth <= 0) {
    take_turn();
    return;
  }
  Copies copies(parameters, formula, tile, shared);
  take_turn();
#pragma unroll 1
  for (int stage = 0; stage < variant::stages - 1; ++stage) copies.start_next();
  InputA input({formula, parameters.product.batch, tile.matrix}, parameters.product, tile);
  if constexpr (variant::unit != pieces_unit) {
    read_while_multiplying<Chosen>(multiplier, input, tile, shared, copies);
  } else if (is_repeat) [[unlikely]] {
    for_each_stage(tile, shared, copies, [&](const unsigned char* stage) { multiplier.multiply_plainly(stage); });
  } else {
    // Pieces leave no registers for a second set of fragments, and take long enough to hide a read.
    for_each_stage(tile, shared, copies, [&](const unsigned char* stage) {
#pragma unroll 1
      for (int k_block = 0; k_block < k_blocks; ++k_block) {
        InputA::Fragments fragments;
        fragments.load(stage, k_block * Multiplier::block_depth);
        input.multiply(multiplier, fragments, k_block);
      }
    });
  }
  input.finish(multiplier);
  __syncthreads();
}

}  // namespace gemmsmith::detail::cuda::multistage
