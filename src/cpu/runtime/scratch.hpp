// The memory that threads keep for packed panels. Only the pages that a product touches become resident.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gemmsmith::detail::cpu {

// A thread's scratch has room for packing, followed by room for the sums of a long k.
inline constexpr std::size_t packing_scratch_bytes = std::size_t{4} << 20U;
inline constexpr std::size_t chunk_scratch_bytes = std::size_t{2} << 20U;
inline constexpr std::size_t shared_scratch_bytes = std::size_t{64} << 20U;

/// The calling thread's scratch, page-aligned. It is mapped on first use, which may throw, and unmapped when the thread
/// ends. Its contents last for one job only.
std::byte* thread_scratch();

/// Called at the start of a job. The first job that packs much moves the thread's scratch to huge pages, so a thread
/// that multiplies only small matrices keeps little.
void expect_packed_bytes(std::int64_t bytes);

/// Lends the shared_scratch_bytes in which a calling thread's helpers pack for each other.
class SharedScratch {
 public:
  SharedScratch();
  ~SharedScratch();
  SharedScratch(const SharedScratch&) = delete;
  SharedScratch& operator=(const SharedScratch&) = delete;

  /// Null if there is no memory, or if it is lent already, as when an executor runs other work while it waits.
  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
};

/// Gives the pages back to the system. The addresses stay valid.
void release_thread_scratch();

}  // namespace gemmsmith::detail::cpu
