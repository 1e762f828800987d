// The copies of a work tile's k-tiles, which take the stages in turn.
#pragma once

#include "cuda/multistage/device/loader.cuh"
#include "cuda/multistage/device/shifted_loader.cuh"
#include "cuda/multistage/device/weights.cuh"

namespace gemmsmith::detail::cuda::multistage {

/// Stages are named by their offsets.
inline int stage_after(int stage) {
  constexpr int stage_bytes = shape.stage_bytes();
  return stage == (variant::stages - 1) * stage_bytes ? 0 : stage + stage_bytes;
}

template <bool IsA>
auto loader_for(const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile) {
  if constexpr (IsA && variant::weight_bits != 0) {
    return WeightLoader(parameters, formula, tile);
  } else if constexpr ((IsA ? shape.a_source : shape.b_source).is_shifted()) {
    return ShiftedLoader<IsA>(parameters, formula, tile);
  } else {
    return Loader<IsA>(parameters, formula, tile);
  }
}

class Copies {
 public:
  Copies(const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile, unsigned char* shared)
      : a_(loader_for<true>(parameters, formula, tile)),
        b_(loader_for<false>(parameters, formula, tile)),
        shared_(shared),
        whole_depth_(needs_zeros_only_past_k(tile, a_, b_) ? variant::depth : 0x7FFFFFFF),
        uncopied_(tile.depth) {}

  void start_next() {
    start_each(shared_address(shared_) + written_, a_, b_);
    finish();
  }

  /// As start_next(), in `Slices` calls. A k-tile that needs zeros is copied in the first.
  template <int Slices>
  void start_slice(int slice) {
    start_slice_of_each(slice, Slices, shared_address(shared_) + written_, a_, b_);
    if (slice == Slices - 1) finish();
  }

  /// Returns when the oldest k-tile under way, if there is one, is ready, and every warp has read the one before.
  void wait(bool is_any_left = true) const {
    wait_for_copies<variant::stages - 2>();
    if (is_any_shifted && is_any_left) {
      __syncwarp();
      align(a_);
      align(b_);
    }
    __syncthreads();
  }

 private:
  template <bool IsA>
  using LoaderOf = decltype(loader_for<IsA>({}, {}, {}));
  static constexpr bool is_any_shifted = shape.a_source.is_shifted() || shape.b_source.is_shifted();

  template <class... Loaders>
  static bool needs_zeros_only_past_k(const WorkTile& tile, const Loaders&... loaders) {
    if constexpr (shape.spreads_copies()) return (loaders.has_whole_copies() && ...);
    return tile.rows >= tile_rows && tile.columns >= tile_columns;
  }

  template <class... Loaders>
  void start_each(unsigned stage, const Loaders&... loaders) const {
    if constexpr (shape.spreads_copies()) {
      start_slice_of_each(0, 1, stage, loaders...);
    } else if constexpr (is_any_shifted) {
      if (uncopied_ > 0) (start_alone(stage, loaders), ...);
    } else if (uncopied_ >= whole_depth_) {
      (loaders.template copy_next<true>(stage), ...);
    } else if (uncopied_ > 0) {
      (loaders.template copy_next<false>(stage), ...);
    }
  }

  template <class... Loaders>
  void start_slice_of_each(int slice, int slices, unsigned stage, const Loaders&... loaders) const {
    const bool is_whole = uncopied_ >= whole_depth_;
    // A loop, since the compiler would turn a branch into predicates, which every k-tile then pays for.
#pragma unroll 1
    // NOLINTNEXTLINE(bugprone-infinite-loop): the instruction ends it.
    for (unsigned turns = slice == 0 && !is_whole && uncopied_ > 0 ? 1 : 0; turns != 0;) {
      (loaders.template copy_next<false>(stage), ...);
      asm volatile("shr.u32 %0, %0, 1;" : "+r"(turns));
    }
    (loaders.copy_slice_if(is_whole, stage, slice, slices), ...);
  }

  void finish() {
    a_.advance();
    b_.advance();
    uncopied_ -= variant::depth;
    commit_copies();
    written_ = stage_after(written_);
  }

  /// Shifted rows and others differ in which panels are whole.
  template <class Chosen>
  static void start_alone(unsigned stage, const Chosen& loader) {
    if (loader.is_whole()) {
      loader.template copy_next<true>(stage);
    } else {
      loader.template copy_next<false>(stage);
    }
  }

  template <class Chosen>
  void align(const Chosen& loader) const {
    if constexpr (requires { loader.align(shared_); }) loader.align(shared_ + stage_after(written_));
  }

  LoaderOf<true> a_;
  LoaderOf<false> b_;
  unsigned char* shared_;
  int whole_depth_;  ///< From so much of k on, a k-tile needs no zeros.
  int uncopied_;
  int written_ = 0;
};

}  // namespace gemmsmith::detail::cuda::multistage
