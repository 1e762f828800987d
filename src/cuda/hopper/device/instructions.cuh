// Hopper's named barriers and bulk copies. Shared memory is addressed by its 32-bit offsets throughout.
#pragma once

#include "cuda/common/device/barrier.cuh"
#include "cuda/common/device/lead.cuh"
#include "cuda/common/device/vector.cuh"
#include "cuda/hopper/device/parameters.hpp"

namespace gemmsmith::detail::cuda::hopper {

/// True in one lane of a converged warp. Unlike a test of the lane number, it tells the compiler that only one runs.
inline bool is_elected() {
  unsigned elected = 0;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.u32 %0, 1, 0, one; }" : "=r"(elected));
  return elected != 0;
}

inline uint4 load_shared(unsigned address) {
  uint4 words;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "r"(address)
               : "memory");
  return words;
}

inline unsigned load_shared_word(unsigned address) {
  unsigned word = 0;
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  return word;
}

inline float2 load_shared_pair(unsigned address) {
  float2 pair;
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(pair.x), "=f"(pair.y) : "r"(address) : "memory");
  return pair;
}

inline void store_shared(unsigned address, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

inline void store_shared(unsigned address, unsigned word) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(word) : "memory");
}

inline void store_shared(unsigned address, const uint4& words) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words.x), "r"(words.y), "r"(words.z),
               "r"(words.w)
               : "memory");
}

/// The numbers of the hardware's barriers. Each consumer has its own, from the first on.
enum NamedBarrier : unsigned char {
  of_setup = 0,
  of_consumer = 1,
  of_both_consumers = 5,
  of_groups = 6,
  of_cutters = 7
};

template <int Threads>
void meet(unsigned barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(Threads) : "memory");
}

/// As meet(), and tells every thread whether any gave true.
template <int Threads>
bool meet_and_vote(unsigned barrier, bool vote) {
  unsigned any = 0;
  asm volatile(
      "{ .reg .pred own, any; setp.ne.u32 own, %2, 0; bar.red.or.pred any, %1, %3, own; selp.u32 %0, 1, 0, any; }"
      : "=r"(any)
      : "r"(barrier), "r"(static_cast<unsigned>(vote)), "n"(Threads)
      : "memory");
  return any != 0;
}

/// The coordinates of a box's first element in a tensor map, the contiguous dimension first.
struct Corner {
  int inner;
  int outer;
  unsigned long long distance;  ///< Of the matrix from the start of the map.

  [[nodiscard]] unsigned low() const { return static_cast<unsigned>(distance) / 16; }
  [[nodiscard]] unsigned high() const { return static_cast<unsigned>(distance >> 32U); }
};

/// How long L2 keeps what a load fetches. Data that is read once goes first, and leaves the rest in place.
struct CachePolicy {
  unsigned long long policy = 0;

  explicit CachePolicy(bool is_read_once) {
    unsigned long long brief = 0;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(brief));
    // This is what a load without a policy has. With evict_normal, kernels whose blocks share lines lose up to a fifth.
    asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(policy));
    if (is_read_once) policy = brief;
  }
};

inline void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

/// Copies a box into shared memory, with zeros for what lies outside the tensor. The barrier counts its bytes.
inline void load_box(unsigned destination, const TensorMap& map, const Corner& corner, Barrier barrier,
                     CachePolicy cache_policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], %7;" ::"r"(destination),
      "l"(&map), "r"(barrier.address), "r"(corner.inner), "r"(corner.outer), "r"(corner.low()), "r"(corner.high()),
      "l"(cache_policy.policy)
      : "memory");
}

/// The same, to the same addresses in each block that `blocks` has a bit for.
inline void multicast_box(unsigned destination, const TensorMap& map, const Corner& corner, Barrier barrier,
                          CachePolicy cache_policy, unsigned short blocks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], %7, %8;" ::"r"(destination),
      "l"(&map), "r"(barrier.address), "r"(corner.inner), "r"(corner.outer), "r"(corner.low()), "r"(corner.high()),
      "h"(blocks), "l"(cache_policy.policy)
      : "memory");
}

/// Starts a box on its way to L2. That is where all writes meet, so it is harmless to data that is still to be written.
inline void prefetch_box(const TensorMap& map, const Corner& corner) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(&map), "r"(corner.inner),
               "r"(corner.outer), "r"(corner.low()), "r"(corner.high())
               : "memory");
}

/// Copies contiguous bytes, a multiple of 16.
inline void load_bytes(unsigned destination, const void* source, int bytes, Barrier barrier, CachePolicy cache_policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1], %2, [%3], %4;" ::"r"(destination),
      "l"(source), "r"(bytes), "r"(barrier.address), "l"(cache_policy.policy)
      : "memory");
}

inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Orders this thread's writes to shared memory before what TMA and WGMMA do there.
inline void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

inline void store_box(const TensorMap& map, const Corner& corner, unsigned source) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];" ::"l"(&map),
               "r"(source), "r"(corner.inner), "r"(corner.outer), "r"(corner.low()), "r"(corner.high())
               : "memory");
  commit_stores();
}

/// Waits until all but this thread's latest `Pending` stores have read their shared memory.
template <int Pending>
void wait_for_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

/// Where the byte at `offset` lies in a box whose rows are `RowBytes` long, and swizzled over that span.
template <int RowBytes>
constexpr unsigned swizzled(unsigned offset) {
  return offset ^ ((offset >> 3U) & (RowBytes - 16U));
}

}  // namespace gemmsmith::detail::cuda::hopper
