// Serial split of k: the blocks of one tile pass its sums on through one slot of the workspace, in the order of k.
#pragma once

namespace gemmsmith::detail::cuda::multistage {

/// One word for each tile, zero before and after a launch. Every thread of the block calls each function.
class Semaphore {
 public:
  explicit Semaphore(unsigned* word) : word_(word) {}

  /// The part of k that this block is to sum. Parts are dealt in the order in which blocks ask, so the block that
  /// this one will wait for is already running.
  [[nodiscard]] unsigned take_part() const {
    __shared__ unsigned part;  // NOLINT(bugprone-dynamic-static-initializers): shared memory is never initialised.
    if (threadIdx.x == 0) part = atomicAdd(word_, 1U) % one_done;
    __syncthreads();
    return part;
  }

  /// Returns once the slot holds the sums of all earlier parts.
  void wait_for_turn(unsigned part) const {
    for (unsigned state = 0; threadIdx.x == 0 && state / one_done != part;) {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(state) : "l"(word_) : "memory");
    }
    __syncthreads();
  }

  void pass_on(bool is_last) const {
    __syncthreads();  // Thread 0 releases the whole block's stores.
    if (threadIdx.x != 0) return;
    if (is_last) {
      *word_ = 0;
    } else {
      asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(word_), "n"(one_done) : "memory");
    }
  }

 private:
  static constexpr unsigned one_done = 1U << 16U;

  unsigned* word_;
};

}  // namespace gemmsmith::detail::cuda::multistage
