// The Hopper kernel: persistent and warp-specialised. A producer thread fills a pipeline of stages by TMA, and
// consumer warpgroups multiply them by WGMMA and write D.
//
// variant: a_type, b_type, c_type, d_type, accumulator_type, the fields of Shape, least_width and width_step,
// blocks_per_multiprocessor, staged_inputs and staged_outputs (a bit for each auxiliary operand), wgmma_columns,
// uses_mma, has_skip_flag, a_lies_along_k and b_lies_along_k (in global memory), and those of formula.cuh and
// weight_decoder.cuh
#include "cuda/common/device/skip_flag.cuh"
#include "cuda/hopper/device/cluster_reduction.cuh"
#include "cuda/hopper/device/cutter.cuh"
#include "cuda/hopper/device/epilogue.cuh"
#include "cuda/hopper/device/interleaved_gates.cuh"
#include "cuda/hopper/device/producer.cuh"
#include "cuda/hopper/device/workspace_reduction.cuh"
#include MAIN_LOOP

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr bool is_pingpong = variant::is_pingpong != 0;
constexpr bool can_share_tiles = shape.can_share_tiles() && !is_grouped;
constexpr int threads = shape.threads();
constexpr bool reallocates_registers = shape.reallocates_registers;

/// What the producer gets is the rest, and it needs more to gather lines, to find groups or to cut pieces.
constexpr int consumer_registers = variant::main_loop == cutting ? (accumulator_count == 64 ? 168 : 152)
                                   : variant::main_loop == plain && (accumulator_count <= 112 || starts_late) ? 224
                                                                                                              : 232;
/// The warpgroups start with equal shares of the registers, and the new counts must add up to the same.
constexpr int producer_registers = threads == 512 ? 256 - consumer_registers : 3 * 168 - 2 * consumer_registers;

/// Calls `begin` before the first stage is used, and `all_issued` once no further stage is needed.
template <class Begin, class Callback>
void run_main_loop(Accumulators& accumulators, Pipeline& pipeline, const Assignment& assignment, bool a_is_constant,
                   Begin begin, Callback all_issued) {
  if constexpr (variant::main_loop == mixed_input) {
    multiply_weights(accumulators, pipeline, assignment, a_is_constant, begin);
  } else {
    begin();
    multiply(accumulators, pipeline, assignment, all_issued);
  }
}

void consume(const Parameters& parameters, const KernelFormula& formula, Pipeline pipeline, unsigned warp) {
  constexpr int buffers_offset = shape.pool_bytes();
  constexpr int buffer_bytes = shape.staging_bytes();
  constexpr int cache_offset = shape.cache_offset();
  constexpr int cache_bytes = shape.cache_bytes();
  const Schedule& schedule = parameters.schedule;
  const unsigned consumer = warp / 4;
  const unsigned consumer_row = warps_per_tile == 4 ? 0 : consumer * row_blocks * wgmma_rows;
  TileEpilogue epilogue(parameters, formula, block_memory + (buffers_offset + warp * buffer_bytes),
                        reinterpret_cast<float*>(block_memory + cache_offset + consumer * cache_bytes));
  auto scheduler = make_scheduler<true>(parameters, k_slice_of(consumer));
  const unsigned width_choice = width_choice_of(parameters);
  await_pipeline();

  for (unsigned item = 0; scheduler.advance(); ++item) {
    if (is_pingpong && item % 2 != consumer) {
      pipeline.skip(scheduler.k_tiles() * stages_per_k_tile);
      continue;
    }
    const WorkTile tile = scheduler.tile();
    // Rows past a group's end are multiplied too. A block that skipped them would run ahead of those that share its
    // inputs, and each would then fetch them from memory for itself.
    const int first_row = tile.row + static_cast<int>(consumer_row + warp % 4 * warp_rows);
    const Assignment assignment{tile, epilogue.auxiliaries(), consumer_row, first_row, width_choice};
    epilogue.move_to(tile, first_row);
    const auto begin = [&] {
      wait_for_prior_grids();
      epilogue.fetch_inputs();
      // Taking turns also keeps a consumer from looking at a stage a whole phase early, when its parity would mislead.
      if constexpr (is_pingpong) pipeline.turn(consumer).wait((item - 1) / 2 % 2);
    };
    Accumulators accumulators;
    run_main_loop(accumulators, pipeline, assignment, parameters.a_is_constant, begin, [&] {
      if (is_pingpong && lane() == 0) pipeline.turn(consumer ^ 1U).arrive();
    });

    epilogue.share_auxiliaries(consumer);
    if (reduced_parts > 1 && !reduce_in_cluster(accumulators, used_quads(parameters), pipeline, consumer)) continue;
    if (first_row >= tile.row_end || tile.column >= tile.column_end) continue;
    if (can_share_tiles && tile.k_tiles() != schedule.k_tiles) {
      const WarpInTile place{block_in_cluster() * warps_per_tile + warp % warps_per_tile,
                             cluster_size * warps_per_tile};
      const PartialSums memory{parameters.partial_sums, parameters.counters};
      if (!reduce_in_workspace(accumulators, used_quads(parameters), memory, schedule, tile.number, worker_index(),
                               place))
        continue;
    }
    if constexpr (may_rotate) rotate_back(accumulators, parameters, tile);
    if constexpr (variant::is_interleaved != 0) separate_gates(accumulators);
    epilogue.write(accumulators);
    __syncwarp();  // Shows the compiler that the next tile starts converged, so that it keeps to uniform registers.
  }
  epilogue.finish();
}

/// For a warp that is no consumer's. Only some of its threads have work.
template <bool Cuts = variant::main_loop == cutting>
void join_producer(const KernelParameters<Parameters>& all, const Pipeline& pipeline, unsigned part,
                   bool is_first_warp) {
  if constexpr (Cuts) {
    produce_pieces(all.own, pipeline);
  } else if constexpr (copiers == 0) {
    if (is_first_warp && is_elected()) produce(all.own, all.formula, pipeline, part, true);
  } else if (copiers == 128 || is_first_warp) {
    produce(all.own, all.formula, pipeline, part, is_first_warp && is_elected());
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads, variant::blocks_per_multiprocessor)
    hopper_product(const __grid_constant__ KernelParameters<Parameters> all) {
  const Parameters& parameters = all.own;
  // The shuffle shows the compiler that the whole warp agrees, so that descriptors stay in uniform registers.
  const unsigned warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  constexpr unsigned producer_warp = 4 * variant::consumers;
  const unsigned part = k_slice_of(warp < producer_warp ? warp / 4 : warp);
  const unsigned shared = shared_address(block_memory);
  const Pipeline pipeline(parameters, variant::uses_mma != 0 ? held(shared) : held_in_common(shared), part);

  if (warp == producer_warp) {
    if (is_elected()) pipeline.initialise_barriers();
    __syncwarp();
  }
  if (warp == 1 && parameters.k != 0 && is_elected()) prefetch_maps(parameters);
  if (threadIdx.x == 0 && parameters.d_is_mapped) prefetch(parameters.d_map);
  __syncwarp();
  // A late start gains nothing from a producer that runs ahead.
  publish_barriers<cluster_size != 1>(!starts_late && warp == producer_warp);

  if constexpr (variant::has_skip_flag != 0) {
    wait_for_prior_grids();
    if (is_skipped(parameters.skip_flag)) {
      await_barriers<cluster_size != 1>();
      return;
    }
  }

  if constexpr (starts_late) {
    take_turn();
    if (warp == 0) fill_group_table(parameters, all.formula);
    __syncwarp();
    await_barriers<cluster_size != 1>();
    meet<threads>(of_groups);
  }

  if (warp >= producer_warp) {
    if constexpr (reallocates_registers) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(producer_registers));
    join_producer(all, pipeline, part, warp == producer_warp + part);
  } else {
    if constexpr (reallocates_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(consumer_registers));
    if (warp == 4 * part && is_elected()) prefetch_first_tiles(parameters, all.formula, part);
    __syncwarp();
    consume(parameters, all.formula, pipeline, warp);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
