// Reduces the partial sums of a tile whose k was split among workers.
//
// Each warp does so on its own for its part of the tile, through one counter. The warp that arrives last adds up all
// the parts, always in the order of k, so the bits do not depend on who that is. It waits only for warps that have
// already arrived and are storing their accumulators, never for a block that might not be running.
#pragma once

#include "cuda/hopper/device/wgmma.cuh"

namespace gemmsmith::detail::cuda::hopper {

struct PartialSums {
  void* slots;
  unsigned* counters;  ///< Zero before and after every launch.
};

/// This warp, among all those that hold accumulators of one tile.
struct WarpInTile {
  unsigned index;
  unsigned count;
};

/// Counts the warps that have arrived, and those that have stored their accumulators. Every lane calls each function.
struct Counter {
  static constexpr unsigned one_stored = 1U << 16U;

  unsigned* word;

  /// Returns the word as it was before.
  [[nodiscard]] unsigned arrive() const {
    unsigned before = 0;
    asm volatile("{ .reg .pred first; setp.eq.u32 first, %2, 0; @first atom.relaxed.gpu.global.add.u32 %0, [%1], 1; }"
                 : "+r"(before)
                 : "l"(word), "r"(threadIdx.x % 32)
                 : "memory");
    return __shfl_sync(~0U, before, 0);
  }

  void publish() const {
    __syncwarp();  // Lane 0 releases the whole warp's stores.
    asm volatile(
        "{ .reg .pred first; setp.eq.u32 first, %1, 0; @first red.release.gpu.global.add.u32 [%0], %2; }" ::"l"(word),
        "r"(threadIdx.x % 32), "n"(one_stored)
        : "memory");
    __syncwarp();  // Without it the compiler loses track of convergence, and of uniform registers in the main loop.
  }

  void wait_and_reset(unsigned publishers) const {
    unsigned state = 0;
    do {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(state) : "l"(word) : "memory");
    } while (__any_sync(~0U, state / one_stored != publishers));
    *word = 0;
  }
};

inline void store_in_l2(Quad<Accumulator>* place, const Quad<Accumulator>& quad) {
  __stcg(reinterpret_cast<uint4*>(place), reinterpret_cast<const uint4&>(quad));
}

inline Quad<Accumulator> load_from_l2(const Quad<Accumulator>* place) {
  const uint4 words = __ldcg(reinterpret_cast<const uint4*>(place));
  return reinterpret_cast<const Quad<Accumulator>&>(words);
}

/// Quads are stored in runs of four, or each would need a register for its address.
constexpr int run_of(int quad) { return quad / 4 * 4; }

/// Adds the first `Quads` of each part, in order. Small parts are fetched several at a time, to pay the latency of L2
/// once, and so nothing may branch: past the last part, that one is fetched again.
template <int Quads, class PlaceOfPart>
void add_parts(Accumulators& accumulators, int used_quads, unsigned parts, PlaceOfPart place_of) {
  constexpr int most_quads = narrows && variant::blocks_per_multiprocessor == 1 && accumulator_count <= 64 ? 32 : 8;
  constexpr int together = Quads >= most_quads ? 1 : most_quads / Quads;
#pragma unroll 1
  for (unsigned first = 0; first < parts; first += together) {
#pragma unroll
    for (unsigned part = first; part < first + together; ++part) {
      const bool exists = part == first || part < parts;
      const Quad<Accumulator>* const stored = place_of(exists ? part : parts - 1);
#pragma unroll
      for (int quad = 0; quad < Quads; ++quad) {
        const Quad<Accumulator> loaded =
            load_from_l2(stored + (used_or_first(run_of(quad), used_quads) + quad - run_of(quad)) * 32);
#pragma unroll
        for (int within = 0; within < 4; ++within)
          accumulators[4 * quad + within] += exists ? loaded.values[within] : nothing;
      }
    }
  }
}

/// Returns true in the one warp that now holds the complete accumulators. Every lane must call it.
inline bool reduce_in_workspace(Accumulators& accumulators, int used_quads, const PartialSums& memory,
                                const Schedule& schedule, unsigned tile, unsigned worker, WarpInTile warp) {
  constexpr int quads = accumulator_count / 4;
  const SplitWorkers group = schedule.workers_of(tile);
  const unsigned own = worker - group.first;
  const Counter counter{memory.counters + group.first * warp.count + warp.index};
  const auto slot = [&](unsigned position) {
    return static_cast<Quad<Accumulator>*>(memory.slots) +
           (schedule.slot(tile, group, position) * warp.count + warp.index) * quads * 32 + lane();
  };

  const unsigned state = counter.arrive();
  const bool is_last = state % Counter::one_stored == group.count - 1;
  // The first two parts commute, so they can stay in registers. A later one must wait for its turn in memory.
  const bool stays_in_registers = is_last && own < 2;
  if (!stays_in_registers) {
    Quad<Accumulator>* const stored = slot(own);
#pragma unroll
    for (int quad = 0; quad < quads; ++quad) {
      if (!is_used(run_of(quad), used_quads)) continue;
      store_in_l2(stored + quad * 32, {accumulators[4 * quad], accumulators[4 * quad + 1], accumulators[4 * quad + 2],
                                       accumulators[4 * quad + 3]});
    }
#pragma unroll
    for (Accumulator& accumulator : accumulators) accumulator = nothing;
  }
  if (!is_last) {
    counter.publish();
    return false;
  }

  counter.wait_and_reset(group.count - 1);
  const unsigned parts = group.count - (stays_in_registers ? 1 : 0);
  const auto place_of = [&](unsigned part) { return slot(stays_in_registers && part >= own ? part + 1 : part); };
  if (2 * variant::least_width <= variant::tile_n && 2 * used_quads <= quads) {
    add_parts<(quads + 1) / 2>(accumulators, used_quads, parts, place_of);
  } else {
    add_parts<quads>(accumulators, used_quads, parts, place_of);
  }
  return true;
}

}  // namespace gemmsmith::detail::cuda::hopper
