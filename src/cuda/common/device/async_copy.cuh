// Copies from global to shared memory that pass through no register, from sm_80 on.
#pragma once

namespace gemmsmith::detail::cuda {

inline void copy_16_bytes(unsigned destination, const void* source) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(destination), "l"(source) : "memory");
}

template <int Bytes>
void copy_if(bool is_wanted, unsigned destination, const void* source) {
#define COPY(cache)                                                                      \
  asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; @wanted cp.async." cache \
               ".shared.global [%0], [%1], %3; }" ::"r"(destination),                    \
               "l"(source), "r"(unsigned{is_wanted}), "n"(Bytes)                         \
               : "memory")
  if constexpr (Bytes == 16) COPY("cg");
  if constexpr (Bytes != 16) COPY("ca");
#undef COPY
}

/// Also brings the rest of the 256 aligned bytes into L2, for later copies.
inline void copy_16_bytes_of_256_if(bool is_wanted, unsigned destination, const void* source) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0; @wanted cp.async.cg.shared.global.L2::256B [%0], [%1], 16; }" ::
          "r"(destination),
      "l"(source), "r"(unsigned{is_wanted})
      : "memory");
}

/// Reads the first `bytes`, and writes zeros for the rest.
inline void copy_16_bytes(unsigned destination, const void* source, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(source), "r"(bytes) : "memory");
}

inline void copy_4_bytes(unsigned destination, const void* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(destination), "l"(source) : "memory");
}

inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until all but this thread's latest `Pending` groups of copies have landed.
template <int Pending>
void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace gemmsmith::detail::cuda
