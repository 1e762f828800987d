// Barriers in shared memory, which count arrivals and bytes. From sm_90 on.
#pragma once

#include "cuda/common/device/shared_memory.cuh"

namespace gemmsmith::detail::cuda {

struct Barrier {
  unsigned address;

  void initialise(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }

  /// For an address from in_block().
  void arrive_remotely() const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// Arrives, and holds the phase open until copies have delivered this many bytes.
  void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  /// Arrives when this thread's asynchronous copies have landed. Unless all that it wrote went that way, it also
  /// releases its ordinary stores.
  template <bool HasOnlyCopied>
  void arrive_after_copies() const {
    if constexpr (HasOnlyCopied) {
      asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
    } else {
      asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(address) : "memory");
      arrive();
    }
  }

  /// Returns once the latest phase of this parity is complete. On a new barrier, parity 1 is.
  void wait(unsigned parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Makes new barriers visible to TMA and to the cluster. Every thread calls this, and later, before it
/// touches a barrier, await_barriers(). The warp that made them may run ahead of its own block.
template <bool HasCluster>
void publish_barriers(bool runs_ahead) {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  if constexpr (HasCluster) {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  } else if (runs_ahead) {  // NOLINT(bugprone-branch-clone): the instructions differ.
    asm volatile("bar.arrive 0, %0;" ::"r"(blockDim.x) : "memory");
  } else {
    asm volatile("bar.sync 0, %0;" ::"r"(blockDim.x) : "memory");
  }
}

template <bool HasCluster>
void await_barriers() {
  if constexpr (HasCluster) asm volatile("barrier.cluster.wait;" ::: "memory");
}

/// Stores into another block of the cluster, whose barrier counts the bytes.
inline void send(unsigned destination, const uint4& words, Barrier barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                   destination),
               "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w), "r"(barrier.address)
               : "memory");
}

}  // namespace gemmsmith::detail::cuda
