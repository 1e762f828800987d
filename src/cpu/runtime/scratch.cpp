#include "cpu/runtime/scratch.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include "support/fail.hpp"

namespace gemmsmith::detail::cpu {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20U;
constexpr std::size_t own_scratch_bytes = packing_scratch_bytes + chunk_scratch_bytes;

struct ThreadMemory {
  std::byte* own = nullptr;
  std::byte* shared = nullptr;
  bool has_huge_pages = false;
  bool is_shared_lent = false;
};

constinit thread_local ThreadMemory thread_memory;

void unmap_thread_memory(void* /*own*/) {
  munmap(thread_memory.own, own_scratch_bytes);
  if (thread_memory.shared != nullptr) munmap(thread_memory.shared, shared_scratch_bytes);
  thread_memory = {};
}

/// A key's destructor runs after those of thread_local objects, which may still multiply.
pthread_key_t make_key() {
  pthread_key_t key{};
  if (pthread_key_create(&key, unmap_thread_memory) != 0)
    fail(Status::out_of_memory, "the process has no thread-specific key left");
  return key;
}

/// Aligned to a huge page, or null. One of those holds a packed block without TLB misses, and spreads it evenly over
/// the sets of a physically indexed cache.
std::byte* map_aligned(std::size_t bytes, int advice) {
  void* mapping = mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(mapping) % huge_page;
  std::byte* aligned = static_cast<std::byte*>(mapping) + lead;
  if (lead != 0) munmap(mapping, lead);
  munmap(aligned + bytes, huge_page - lead);
  madvise(aligned, bytes, advice);
  return aligned;
}

}  // namespace

std::byte* thread_scratch() {
  if (thread_memory.own == nullptr) {
    static const pthread_key_t key = make_key();
    thread_memory.own = map_aligned(own_scratch_bytes, MADV_NOHUGEPAGE);
    if (thread_memory.own == nullptr)
      fail(Status::out_of_memory, "matmul: no memory for ", own_scratch_bytes, " bytes of CPU scratch");
    pthread_setspecific(key, thread_memory.own);
  }
  return thread_memory.own;
}

void expect_packed_bytes(std::int64_t bytes) {
  if (bytes < 128 << 10 || thread_memory.has_huge_pages) return;
  thread_memory.has_huge_pages = true;
  // Small pages that are in use stay until the system merges them, which MADV_COLLAPSE asks of Linux 6.1 and newer.
  constexpr int collapse = 25;
  madvise(thread_memory.own, packing_scratch_bytes, MADV_HUGEPAGE);
  madvise(thread_memory.own, huge_page, collapse);
}

SharedScratch::SharedScratch() {
  thread_scratch();  // Its key also unmaps this.
  if (thread_memory.is_shared_lent) return;
  if (thread_memory.shared == nullptr) thread_memory.shared = map_aligned(shared_scratch_bytes, MADV_HUGEPAGE);
  data_ = thread_memory.shared;
  thread_memory.is_shared_lent = data_ != nullptr;
}

SharedScratch::~SharedScratch() {
  if (data_ != nullptr) thread_memory.is_shared_lent = false;
}

void release_thread_scratch() {
  if (thread_memory.own != nullptr) madvise(thread_memory.own, own_scratch_bytes, MADV_DONTNEED);
  if (thread_memory.shared != nullptr && !thread_memory.is_shared_lent)
    madvise(thread_memory.shared, shared_scratch_bytes, MADV_DONTNEED);
}

}  // namespace gemmsmith::detail::cpu
