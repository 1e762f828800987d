// The role that keeps the pipeline full: one thread, or with copiers a warp or a warpgroup of which one leads. A block
// has one producer for each of its parts of k.
#pragma once

#include "cuda/common/device/pdl.cuh"
#include "cuda/hopper/device/copiers.cuh"
#include "cuda/hopper/device/loaders.cuh"

namespace gemmsmith::detail::cuda::hopper {

inline constexpr bool maps_a = variant::main_loop != cutting && gather_index<true> < 0 &&
                               (variant::main_loop != mixed_input || is_plain(variant::weight_form));
inline constexpr bool maps_b = variant::main_loop != cutting && gather_index<false> < 0;

inline void prefetch_maps(const Parameters& parameters) {
  const auto prefetch_used = [](const TensorMap(&maps)[2], bool has_exact_edge, int count, int box_rows) {
    if (!has_exact_edge || count >= box_rows) prefetch(maps[0]);
    if (has_exact_edge && count % box_rows != 0) prefetch(maps[1]);
  };
  constexpr int a_box_rows = shape.a().box_rows();
  const int b_box_rows = operand_tile<false>(parameters).box_rows();
  if constexpr (maps_a)
    prefetch_used(parameters.a_maps, variant::a_is_k_major != 0 && !cuts_m, parameters.m, a_box_rows);
  if constexpr (maps_b)
    prefetch_used(parameters.b_maps, variant::b_is_k_major != 0 && !cuts_n, parameters.n, b_box_rows);
}

template <bool IsA>
auto loader_of(const Parameters& parameters, const KernelFormula& formula, const WorkTile& tile) {
  if constexpr (gather_index<IsA> >= 0) {
    return Gatherer<IsA>(parameters, formula, tile);
  } else if constexpr (IsA && !maps_a) {
    return WeightLoader(parameters, formula, tile);
  } else {
    return Loader<IsA>(parameters, formula, tile);
  }
}

/// Memory is idle between two kernels, so the first k-tiles are sent to L2 in that time. Tiles that need the same lines
/// take turns. It is for one thread of a consumer, which has nothing else to do yet.
template <bool Prefetches = !starts_late && variant::main_loop != cutting>
void prefetch_first_tiles(const Parameters& parameters, const KernelFormula& formula, unsigned part) {
  if constexpr (Prefetches) {
    const Schedule& schedule = parameters.schedule;
    DenseScheduler scheduler(parameters, part);
    if (!scheduler.advance()) return;
    const WorkTile tile = scheduler.tile();
    const unsigned first_k_tile = tile.first_k_tile * stages_per_k_tile;
    const unsigned last_k_tile =
        min(tile.last_k_tile * stages_per_k_tile, first_k_tile + parameters.prefetched_k_tiles);
    const auto take_turns = [&](const auto& loader, int turn, unsigned takers) {
#pragma unroll 1
      for (unsigned k_tile = first_k_tile + turn; k_tile < last_k_tile; k_tile += takers) loader.prefetch(k_tile);
    };
    if (!parameters.a_is_constant)
      take_turns(loader_of<true>(parameters, formula, tile),
                 tile.column / (tile_width(parameters) * variant::cluster_n), schedule.tile_columns);
    if (!parameters.b_is_constant)
      take_turns(loader_of<false>(parameters, formula, tile), tile.row / (variant::tile_m * variant::cluster_m),
                 schedule.tile_rows);
  }
}

/// Everything that goes into the stages for one tile.
template <class LoaderOfA, class LoaderOfB>
struct TileLoads {
  LoaderOfA a;
  LoaderOfB b;
  ScaleCopier<true> a_scales;
  ScaleCopier<false> b_scales;
  bool leads;
  int bytes = a.bytes() + b.bytes();

  /// The leader's part.
  void start_bulk(const Pipeline& pipeline, unsigned k_tile, bool expects, bool of_a, bool of_b) const {
    if (!leads) return;
    if (expects) pipeline.full().arrive_expecting(bytes);
    if (gather_index<true> < 0 && of_a) a.load(pipeline, k_tile);
    if (gather_index<false> < 0 && of_b) b.load(pipeline, k_tile);
  }

  /// Every copier's part.
  void start_copies(const Pipeline& pipeline, unsigned k_tile) const {
    if constexpr (copiers != 0) {
      if constexpr (gather_index<true> >= 0) a.load(pipeline, k_tile);
      if constexpr (gather_index<false> >= 0) b.load(pipeline, k_tile);
      a_scales.load(pipeline, k_tile);
      b_scales.load(pipeline, k_tile);
      pipeline.full().arrive_after_copies<ScaleCopier<true>::is_asynchronous && ScaleCopier<false>::is_asynchronous>();
    }
  }
};

/// The first phase needs no empty stage, and a constant operand need not wait for the kernel before.
template <class Loads>
void load_first_pass(const Parameters& parameters, Pipeline& pipeline, const Loads& loads, unsigned first_k_tile,
                     unsigned last_k_tile) {
  const bool starts_early = parameters.a_is_constant || parameters.b_is_constant;
  await_pipeline();
  Pipeline early = pipeline;
#pragma unroll 1
  for (unsigned k_tile = first_k_tile; starts_early && k_tile < last_k_tile; ++k_tile, early.advance())
    loads.start_bulk(early, k_tile, true, parameters.a_is_constant, parameters.b_is_constant);
  wait_for_prior_grids();
#pragma unroll 1
  for (unsigned k_tile = first_k_tile; k_tile < last_k_tile; ++k_tile, pipeline.advance()) {
    loads.start_bulk(pipeline, k_tile, !starts_early, !parameters.a_is_constant, !parameters.b_is_constant);
    loads.start_copies(pipeline, k_tile);
  }
  if (parameters.admits_next_early) launch_dependents();
}

inline void produce(const Parameters& parameters, const KernelFormula& formula, Pipeline pipeline, unsigned part,
                    bool leads) {
  auto scheduler = make_scheduler<copiers != 0>(parameters, part);
  bool is_first = !starts_late;
  while (scheduler.advance()) {
    const WorkTile tile = scheduler.tile();
    const Auxiliaries auxiliaries{formula, parameters.batch, tile.matrix};
    const auto a = loader_of<true>(parameters, formula, tile);
    const auto b = loader_of<false>(parameters, formula, tile);
    const TileLoads<decltype(a), decltype(b)> loads{a, b, {auxiliaries, tile}, {auxiliaries, tile}, leads};
    unsigned k_tile = tile.first_k_tile * stages_per_k_tile;
    const unsigned last_k_tile = tile.last_k_tile * stages_per_k_tile;
    if (is_first) {
      const unsigned first_pass_end = min(last_k_tile, k_tile + pipeline.stages() / variant::k_slices);
      load_first_pass(parameters, pipeline, loads, k_tile, first_pass_end);
      k_tile = first_pass_end;
      is_first = false;
    }
#pragma unroll 1
    for (; k_tile < last_k_tile; ++k_tile, pipeline.advance()) {
      pipeline.wait_until_empty();
      loads.start_bulk(pipeline, k_tile, true, true, true);
      loads.start_copies(pipeline, k_tile);
    }
  }
  launch_dependents();
  if constexpr (copiers != 0) {
    commit_copies();
    wait_for_copies<0>();
  }
  if constexpr (multicast_blocks > 1) {
    // The other blocks still signal this one's barriers, so it must live until they have.
#pragma unroll 1
    for (unsigned stage = 0; stage < pipeline.stages(); ++stage, pipeline.advance()) pipeline.wait_until_empty();
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
