// The Hopper kernel: persistent and warp-specialised. A producer thread fills a ring of stages by TMA, and
// consumer warpgroups multiply them by WGMMA and write D.
//
// variant: a_type, b_type, c_type, d_type, sum_type, the fields of Shape, blocks_per_multiprocessor,
// streamed_auxiliary, scales_each_column, multiplies_by_warps, and those of formula.cuh and weight_decoder.cuh
#include "cuda/hopper/device/cluster_reduction.cuh"
#include "cuda/hopper/device/epilogue.cuh"
#include "cuda/hopper/device/producer.cuh"
#include "cuda/hopper/device/workspace_reduction.cuh"
#include MAIN_LOOP

namespace gemmsmith::detail::cuda::hopper {
namespace {

constexpr bool is_pingpong = variant::is_pingpong != 0;
constexpr bool can_share_tiles = shape.can_share_tiles();
constexpr int threads = shape.threads();
constexpr bool lends_registers = shape.lends_registers;

constexpr int consumer_registers = variant::method == direct && shape.sums_per_thread() <= 112 ? 224 : 232;

void consume(const Parameters& parameters, const KernelFormula& formula, Ring ring, unsigned char* shared,
             unsigned warp) {
  constexpr int buffers_offset = shape.buffers_offset();
  constexpr int buffer_bytes = variant::store_buffers * shape.slab_bytes();
  constexpr int cache_offset = shape.cache_offset();
  constexpr int cache_bytes = shape.cache_bytes();
  const Schedule& schedule = parameters.schedule;
  const unsigned consumer = warp / 4;
  const unsigned consumer_row = warps_per_tile == 4 ? 0 : consumer * slices * slice_rows;
  TileWriter writer(parameters, formula, shared + buffers_offset + warp * buffer_bytes,
                    reinterpret_cast<float*>(shared + cache_offset + consumer * cache_bytes));
  BlockQueue queue(schedule, part_in_block(consumer));
  await_barriers<cluster_size>();

  Work work{};
  for (unsigned item = 0; queue.next(schedule, work); ++item) {
    const unsigned steps = work.last_step - work.first_step;
    if (is_pingpong && item % 2 != consumer) {
      ring.skip(steps * stages_per_step);
      continue;
    }
    const BlockTile tile(parameters, work.tile);
    const int first_row = tile.row + static_cast<int>(consumer_row + warp % 4 * warp_rows);
    const Assignment assignment{parameters, writer.auxiliaries(), work.first_step, work.last_step, consumer_row,
                                first_row,  tile.column};
    writer.move_to(tile, first_row);
    prefetch_tables(assignment);
    wait_for_earlier_kernels();
    writer.fetch_inputs(tile);

    // Taking turns also keeps a consumer from looking at a stage a whole lap early, when its parity would mislead.
    if constexpr (is_pingpong) ring.turn(consumer).wait((item - 1) / 2 % 2);
    Sums sums;
    multiply(sums, ring, assignment, [&] {
      if (is_pingpong && lane() == 0) ring.turn(consumer ^ 1U).arrive();
    });

    if (joined_parts > 1 && !join_in_cluster(sums, ring, shared, consumer)) continue;
    writer.share_auxiliaries(consumer);
    if (first_row >= parameters.m || tile.column >= parameters.n) continue;
    if (can_share_tiles && steps != schedule.steps) {
      const WarpInTile place{block_in_cluster() * warps_per_tile + warp % warps_per_tile,
                             cluster_size * warps_per_tile};
      const PartialSums memory{parameters.partial_sums, parameters.counters};
      if (!join_partial_sums(sums, memory, schedule, work.tile, worker_index(), place)) continue;
    }
    writer.write(sums);
    __syncwarp();  // Shows the compiler that the next tile starts converged, so that it keeps to uniform registers.
  }
  writer.finish();
}

}  // namespace

extern "C" __global__ void __launch_bounds__(threads, variant::blocks_per_multiprocessor)
    hopper_product(const __grid_constant__ KernelParameters<Parameters> all) {
  extern __shared__ __align__(1024) unsigned char shared[];  // The swizzle repeats every 1024 bytes.
  const Parameters& parameters = all.own;
  // The shuffle shows the compiler that the whole warp agrees, so that descriptors stay in uniform registers.
  const unsigned warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  constexpr unsigned producer_warp = 4 * variant::consumers;
  const unsigned part = part_in_block(warp < producer_warp ? warp / 4 : warp);
  const Ring ring(shared_address(shared), part);

  if (warp == producer_warp) {
    if (lane() == 0 && parameters.k != 0) prefetch_maps(parameters);
    ring.initialise_barriers(threadIdx.x % 32);
    __syncwarp();
  }
  if (threadIdx.x == 0 && parameters.d_is_mapped) prefetch(parameters.d_map);
  publish_barriers<cluster_size>(warp == producer_warp);

  // The three warpgroups start with 168 registers a thread, and the new counts must add up to the same.
  if (warp >= producer_warp) {
    if constexpr (lends_registers)
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(3 * 168 - 2 * consumer_registers));
    if (warp == producer_warp + part && is_elected()) produce(parameters, ring, part);
  } else {
    if constexpr (lends_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(consumer_registers));
    if (warp == 4 * part && is_elected()) prefetch_lead(parameters, part);
    __syncwarp();
    consume(parameters, all.formula, ring, shared, warp);
  }
}

}  // namespace gemmsmith::detail::cuda::hopper
